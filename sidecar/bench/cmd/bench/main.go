// Command bench measures Outrigger beside its peers. `make bench` builds what it needs and runs it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v3/cpu"

	"outrigger/sidecar/bench/report"
	"outrigger/sidecar/bench/suite"
	"outrigger/sidecar/internal/testkit/proc"
)

// resultsHeading starts the part of docs/benchmarks.md that a run replaces.
const resultsHeading = "\n## Results\n"

type options struct {
	only, cases             string
	quick, profile, publish bool
}

func main() {
	var o options
	flag.StringVar(&o.only, "only", "", "the sections to run, with commas between (default: all)")
	flag.StringVar(&o.cases, "case", "", "run only the cases whose names match this regular expression")
	flag.BoolVar(&o.quick, "quick", false, "one short round of each case: a trial, not a measurement")
	flag.BoolVar(&o.profile, "profile", false, "also save each case's CPU profile of the sidecar in .cache/")
	flag.BoolVar(&o.publish, "publish", false, "write the results and the chart to docs/ instead of .cache/")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.quick && o.publish {
		return errors.New("a quick run is too short to publish")
	}
	if o.cases != "" && o.publish {
		return errors.New("only whole sections are published: choose them with ONLY, and leave CASE out")
	}
	sections, err := selectSections(o.only)
	if err != nil {
		return err
	}
	pattern, err := regexp.Compile(o.cases)
	if err != nil {
		return err
	}
	runner := suite.Suite{Quick: o.quick, Profile: o.profile, Selects: pattern.MatchString, Progress: os.Stderr}
	start := time.Now()
	var all []report.Row
	tables := report.Tables{}
	for _, section := range sections {
		if rows := runner.Run(section); len(rows) > 0 {
			tables[section.Title] = report.Table(rows)
			fmt.Printf("\n### %s\n\n%s\n", section.Title, tables[section.Title])
			all = append(all, rows...)
		}
	}
	if len(all) == 0 {
		return errors.New("no case gave a result")
	}
	fmt.Printf("%s The run took %s.\n", summarize(tables), time.Since(start).Round(time.Second))
	o.publish = o.publish && runner.Failed == 0
	if err := save(tables, report.Chart(all), o); err != nil {
		return err
	}
	if runner.Failed > 0 {
		return fmt.Errorf("%d cases failed", runner.Failed)
	}
	return nil
}

func selectSections(only string) (sections []suite.Section, err error) {
	if only == "" {
		return suite.Sections, nil
	}
	var names []string
	for _, section := range suite.Sections {
		names = append(names, section.Name)
	}
	for name := range strings.SplitSeq(only, ",") {
		i := slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, strings.TrimSpace(name)) })
		if i < 0 {
			return nil, fmt.Errorf("there is no section %q; choose from %s", name, strings.Join(names, ", "))
		}
		sections = append(sections, suite.Sections[i])
	}
	return sections, nil
}

func summarize(tables report.Tables) string {
	met, missed := tables.Goals()
	model := runtime.GOARCH
	if cpus, _ := cpu.Info(); len(cpus) > 0 {
		model = cpus[0].ModelName
	}
	node, _ := exec.Command("node", "--version").Output()
	return fmt.Sprintf("On %d CPUs (%s), %s, %s and Node.js %s, Outrigger met %d of its %d goals.",
		runtime.NumCPU(), model, runtime.GOOS, runtime.Version(), strings.TrimSpace(string(node)), met, met+missed)
}

// save writes the manual's page with these tables, and its chart. Publishing only some sections
// keeps the others' tables, and the chart, which needs them all.
func save(tables report.Tables, chart string, o options) error {
	root, err := proc.Root()
	if err != nil {
		return err
	}
	page, err := os.ReadFile(filepath.Join(root, "docs", "benchmarks.md"))
	if err != nil {
		return err
	}
	method, published, _ := strings.Cut(string(page), resultsHeading)
	stem := filepath.Join(".cache", "benchmarks")
	if o.publish {
		stem = filepath.Join("docs", "benchmarks")
	}
	if o.publish && o.only != "" {
		tables.KeepOthers(published)
	} else if err := os.WriteFile(filepath.Join(root, stem+".svg"), []byte(chart), 0o644); err != nil {
		return err
	}
	var titles []string
	for _, section := range suite.Sections {
		titles = append(titles, section.Title)
	}
	results := "\n" + summarize(tables) + "\n\n![Outrigger beside its peers](benchmarks.svg)\n" + tables.Markdown(titles)
	fmt.Printf("The results are in %s.md.\n", stem)
	return os.WriteFile(filepath.Join(root, stem+".md"), []byte(method+resultsHeading+results), 0o644)
}
