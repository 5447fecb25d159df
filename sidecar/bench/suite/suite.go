// Package suite holds the benchmark's cases. Each sets Outrigger and its peers
// the same work, in turns, and checks that the work was done.
package suite

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"outrigger/sidecar/bench/report"
	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

// A Section is a group of cases that makes one table.
type Section struct {
	Name  string // what ONLY selects it by
	Title string
	cases func(*Suite)
}

// Sections lists every section in the order of a run.
var Sections = []Section{
	{"insert", "`insert` beside the Collector", insertSection},
	{"host", "What `insert` costs its host", hostSection},
	{"decode", "`decode` and `rows` beside inline code and a worker pool", decodeSection},
	{"parts", "What ClickHouse pays", partsSection},
	{"insertRows", "`insertRows` beside @clickhouse/client", insertRowsSection},
	{"queue", "Queued calls beside stored ones and the Collector", queueSection},
	{"waiting", "Workers that await `insertRows`, beside direct inserts", waitingSection},
	{"matrix", "`insert` on other data, encodings, tables and loads", matrixSection},
	{"scale", "Larger payloads and more threads", scaleSection},
}

// A Suite runs sections.
type Suite struct {
	// Quick cuts the load and runs one round: enough to see that all works, too little to quote.
	Quick bool
	// Profile adds rounds to each case, and saves its sidecar's CPU profile of them.
	Profile bool
	// Selects says whether to run the case of this name.
	Selects func(name string) bool
	// Progress gets a line per case, and each failure.
	Progress io.Writer
	// Failed counts the cases that did not complete.
	Failed int

	rows   []report.Row
	server *chtest.Server
}

// Run runs a section. A case that fails is counted, and the others still run.
func (s *Suite) Run(section Section) []report.Row {
	owner := &trial{}
	defer owner.end()
	s.rows, s.server = nil, chtest.Start(owner, chtest.Options{Direct: true})
	section.cases(s)
	return s.rows
}

// A trial is one case under way. It is the chtest.T of all that the case starts.
type trial struct {
	suite         *Suite
	name          string
	rounds        int
	server        *chtest.Server
	cleanups      []func()
	profilingPort int // of the case's first sidecar
}

type failure string

func (*trial) Helper() {}

func (*trial) Fatalf(format string, args ...any) { panic(failure(fmt.Sprintf(format, args...))) }

func (t *trial) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

// try runs a case. Its databases are dropped when it ends, so that the next inherits no merges.
func (s *Suite) try(name string, run func(*trial)) {
	if !s.Selects(name) {
		return
	}
	t := &trial{suite: s, name: name, rounds: 3, server: s.server}
	if s.Quick {
		t.rounds = 1
	}
	start := time.Now()
	fmt.Fprintf(s.Progress, "%s ... ", name)
	defer func() {
		t.end()
		switch reason := recover().(type) {
		case nil:
			fmt.Fprintf(s.Progress, "%.1f s\n", time.Since(start).Seconds())
		case failure:
			s.Failed++
			fmt.Fprintf(s.Progress, "FAILED: %s\n", reason)
		default:
			panic(reason)
		}
	}()
	run(t)
}

// scaled returns an amount of work, or in a quick run a tenth of it.
func (t *trial) scaled(amount int) int {
	if t.suite.Quick {
		return max(1, amount/10)
	}
	return amount
}

// path returns the path of a file in the checkout.
func (t *trial) path(elements ...string) string {
	root, err := proc.Root()
	rig.Check(t, err)
	return filepath.Join(root, filepath.Join(elements...))
}

// figures are one round's results, by measure.
type figures map[measure]float64

// A contestant is one way to do a case's work.
type contestant struct {
	name    string
	round   func() figures // does the work once, and checks it
	samples map[measure]report.Samples
}

// race gives the contestants their rounds in turns, so that a slow spell of the
// machine falls on all of them. The first is the one that is profiled.
func (t *trial) race(contestants ...*contestant) {
	for _, c := range contestants {
		c.samples = map[measure]report.Samples{}
	}
	for range t.rounds {
		for _, c := range contestants {
			for measure, value := range c.round() {
				c.samples[measure] = append(c.samples[measure], value)
			}
		}
	}
	if t.profilingPort != 0 {
		t.profile(contestants[0])
	}
}

// compare adds a row, which the caller may give a goal or a bar before it adds the next.
func (t *trial) compare(m measure, ours, peer *contestant) *report.Row {
	if len(ours.samples[m]) == 0 || len(peer.samples[m]) == 0 {
		t.Fatalf("%s or %s did not measure %s", ours.name, peer.name, m)
	}
	t.suite.rows = append(t.suite.rows, report.Row{
		Case: t.name, Measure: string(m), Peer: peer.name, Ours: ours.samples[m], Theirs: peer.samples[m],
	})
	return &t.suite.rows[len(t.suite.rows)-1]
}
