package config

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A pod has a config file and a state directory, which outlast its sidecars.
type pod struct {
	t     *testing.T
	flags map[string]string
	live  *Live
}

func newPod(t *testing.T) *pod {
	return &pod{t: t, flags: map[string]string{"config": filepath.Join(t.TempDir(), "c.yaml"), "state-dir": t.TempDir()}}
}

func (p *pod) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *pod) start(text string) Config {
	p.t.Helper()
	p.check(os.WriteFile(p.flags["config"], []byte(text), 0o600))
	live, config, err := Start(p.flags)
	p.check(err)
	p.check(live.Keep(config.StateDir))
	p.live = live
	return config
}

func (p *pod) copyPath() string { return filepath.Join(p.flags["state-dir"], copyName) }

func wantTenants(t *testing.T, config Config, fault string, names ...string) {
	t.Helper()
	if got := slices.Sorted(maps.Keys(config.Tenants)); !slices.Equal(got, names) {
		t.Errorf("the tenants are %q, want %q", got, names)
	}
	if (config.Fault == nil) != (fault == "") {
		t.Fatalf("the fault is %v, want %q", config.Fault, fault)
	}
	if fault != "" && (!strings.Contains(config.Fault.Error(), fault) || strings.Contains(config.Fault.Error(), "hunter2")) {
		t.Errorf("the fault is %v, want %q", config.Fault, fault)
	}
}

const twoTenants = "clickhouse: http://main:8123\ntenants:\n  eu: {clickhouse: 'http://eu:8123'}\n"

func TestTheCopyGivesTheSameSettingsAfterARestart(t *testing.T) {
	example, err := os.ReadFile("../../../docs/examples/multi-tenant.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{string(example), "{}", `
maxRows: 1,000
clickhouse: clickhouse://me@main:9000/otel
password-file: /main
tables: {"null": {max-wait: 1s}, plain: }
builtin: &builtin {ttl: 30d, json: , drop: [user.email, "a key", 'true', http.*], tables: {logs: lines}}
mappings: {table: own, signal: traces, columns: {"<<": span.name, n: [span.attributes.n, 7], s: '"text"'}}
tenants:
  eu: &eu {clickhouse: "https://eu:8443/otel", builtin: {<<: *builtin, ttl: 1d}, mappings: []}
  us: {<<: *eu, clickhouse: "https://us:8443/otel", builtin: {}}
`} {
		p := newPod(t)
		want := p.start(text)
		for range 2 {
			got := p.start("tenants: [")
			wantTenants(t, got, "c.yaml: line 1", slices.Sorted(maps.Keys(want.Tenants))...)
			got.Fault = nil
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		}
	}
}

func TestTheCopyHasNoPassword(t *testing.T) {
	p := newPod(t)
	const text = `
# was: http://me:hunter2@old
clickhouse: http://me:hunter2@main
builtin:
  drop: [user.email] # hunter2
tenants:
  a: &a {Clickhouse: "http://a?password=hunter2"}
  b: {<<: *a, Clickhouse: "http://b"}
  c: {clickhouse: "http://me:hunter2@c?password="}
`
	wantTenants(t, p.start(text), "", "", "a", "b", "c")
	kept, err := os.ReadFile(p.copyPath())
	if err != nil || strings.Contains(string(kept), "hunter2") {
		t.Fatalf("%v: %s", err, kept)
	}
	wantTenants(t, p.live.Update(Content{text: "?"}), "c.yaml", "", "a", "b", "c")
	wantTenants(t, p.start("?"), "has a password", "b", "c")
	p.flags["clickhouse"] = "http://me:hunter2@flag"
	wantTenants(t, p.start("?"), `tenant "a"`, "", "b", "c")
	wantTenants(t, p.live.Update(Content{text: text}), "", "", "a", "b", "c")
}

func TestWithoutAGoodFileThereIsNoTenant(t *testing.T) {
	for text, fault := range map[string]string{
		"builtin: {drop: [a": "line 1", "max-wiat: 1s": "max-wiat", "tenants: {eu: {clickhouse: 'me:hunter2@h'}}": `c.yaml: tenant "eu": clickhouse: `,
	} {
		p := newPod(t)
		p.flags["clickhouse"] = "http://flag"
		wantTenants(t, p.start(text), fault)
		wantTenants(t, p.live.Update(Content{text: twoTenants}), "", "", "eu")
	}
	_, config, err := Start(map[string]string{"config": "/no/such.yaml", "state-dir": t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	wantTenants(t, config, "no such file")
}

func TestABadURLInAFlagCostsOnlyTheDefaultTenant(t *testing.T) {
	p := newPod(t)
	p.start(twoTenants)
	p.flags["clickhouse"] = "postgres://me:hunter2@h"
	wantTenants(t, p.start(twoTenants), "clickhouse: the ClickHouse URL must", "eu")
	wantTenants(t, p.live.Update(Content{text: "{}"}), "clickhouse: ")
}

func TestAnEmptyFileNeverReplacesSettings(t *testing.T) {
	p := newPod(t)
	wantTenants(t, p.start(""), "", "")
	wantTenants(t, p.start("# nothing yet"), "", "")
	p.start(twoTenants)
	for _, empty := range []string{"", "\n", "# a heading\n---\n"} {
		wantTenants(t, p.live.Update(Content{text: empty}), "write {}", "", "eu")
		wantTenants(t, p.start(empty), "write {}", "", "eu")
	}
	wantTenants(t, p.start("{}"), "", "")
}

func TestADamagedOrForeignCopyIsNotUsed(t *testing.T) {
	for name, spoil := range map[string]func(*pod){
		"cut short":       func(p *pod) { p.check(os.Truncate(p.copyPath(), 40)) },
		"of another file": func(p *pod) { p.flags["config"] += ".other" },
		"from before a run without a file": func(p *pod) {
			live, config, err := Start(map[string]string{"state-dir": p.flags["state-dir"]})
			p.check(err)
			p.check(live.Keep(config.StateDir))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t)
			p.start(twoTenants)
			spoil(p)
			wantTenants(t, p.start("?"), "line 1")
		})
	}
}

func TestTheProcessKeepsWhatCanBeReadOfAFaultyFile(t *testing.T) {
	p := newPod(t)
	dir := p.flags["state-dir"]
	delete(p.flags, "state-dir")
	p.flags["max-rows"] = "7"
	for _, text := range []string{
		"socket: /s\ntenants: [\n  grace: 1s\nstateDir: " + dir + "\nthreads: 0\nmemory: 1\nmax-rows: 8\nmetrics: :94",
		`{"socket": "/s", "state-dir": "` + dir + `", "threads": 0, "memory": 1, "what": 1}`,
	} {
		got := p.start(text)
		if got.Fault == nil || got.Socket != "/s" || got.StateDir != dir || got.Threads == nil || got.MaxRows != 7 ||
			got.MemoryBytes != 0 || got.Metrics != "" || got.Grace != Default().Grace {
			t.Errorf("got %+v", got)
		}
	}
}
