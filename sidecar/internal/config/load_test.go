package config

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"outrigger/sidecar/internal/clickhouse"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, variablePrefix) {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

func loadText(t *testing.T, text string, flags map[string]string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "outrigger.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	all := map[string]string{"config": path}
	maps.Copy(all, flags)
	config, err := Load(all)
	config.File = ""
	return config, err
}

func mustLoadText(t *testing.T, text string, flags map[string]string) Config {
	t.Helper()
	config, err := loadText(t, text, flags)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestDefaults(t *testing.T) {
	got := Default()
	want := Config{
		Socket: "/run/outrigger/outrigger.sock", StateDir: "/run/outrigger/outrigger.sock.state", LogLevel: "info", Grace: 25 * time.Second,
		MaxPayloadBytes: 64 << 20, MaxRows: 2_000_000, MaxOutputBytes: 1 << 30, MaxConnections: 256, MaxTables: 1024,
		KeyWindow: time.Hour, MaxKeys: 3_200_000, MaxSpoolBytes: 1 << 30, RetryFor: 10 * time.Minute, IdleAfter: time.Minute,
		Tenants: map[string]Tenant{"": {
			ClickHouse: clickhouse.Options{StreamedInserts: true}, MaxInserts: 4, CreateTables: true, MemoryShare: 1,
			Batching: Batching{MaxWait: 5 * time.Second}, Tables: map[string]Batching{}, Mappings: got.Tenants[""].Mappings,
		}},
	}
	if !reflect.DeepEqual(got, want) || len(want.Tenants[""].Mappings) != 8 {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	for _, empty := range []string{"", "\n", "# nothing yet\n", "---\n", "{}", "threads:\ntenants:\nmemory: ''\n"} {
		if got := mustLoadText(t, empty, nil); !reflect.DeepEqual(got, want) {
			t.Errorf("the file %q changed a default", empty)
		}
	}
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	t.Setenv("OUTRIGGER_MAX_ROWS", "2")
	t.Setenv("OUTRIGGER_MAX_KEYS", "2\n")
	t.Setenv("OUTRIGGER_MAX_TABLES", "")
	t.Setenv("OUTRIGGER_THREADS", "0")
	got := mustLoadText(t, "max-rows: 1\nmax-keys: 1\nmax-tables: 1\nthreads: 8", map[string]string{"max-rows": "3"})
	if got.MaxRows != 3 || got.MaxKeys != 2 || got.MaxTables != 1 || got.Threads == nil || *got.Threads != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestEachSettingWorksInAllThreeWaysAndSetsItsOwnField(t *testing.T) {
	byKind := map[string]string{"N": "7", "SIZE": "77MiB", "TIME": "7s", "SHARE": "0.7", "LEVEL": "error", "ADDR": ":7"}
	for _, setting := range Settings {
		if setting.Name == fileSetting {
			continue
		}
		t.Run(setting.Name, func(t *testing.T) {
			value := map[string]string{"true": "false", "false": "true"}[setting.Default] + byKind[setting.Kind]
			if value == "" {
				value = "other"
			}
			base := "metrics: ':1'\ncert-file: c\nkey-file: k\n"
			byFlag := mustLoadText(t, base, map[string]string{setting.Name: value})
			if reflect.DeepEqual(byFlag, mustLoadText(t, base, nil)) {
				t.Error("the flag changes nothing")
			}
			others := regexp.MustCompile(`(?m)^`+setting.Name+`:.*\n`).ReplaceAllString(base, "")
			if !reflect.DeepEqual(byFlag, mustLoadText(t, others+setting.Name+": '"+value+"'", nil)) {
				t.Error("the key differs from the flag")
			}
			t.Setenv(setting.Variable(), value)
			if !reflect.DeepEqual(byFlag, mustLoadText(t, base, nil)) {
				t.Error("the variable differs from the flag")
			}
		})
	}
}

func TestFileAsPeopleWriteIt(t *testing.T) {
	const clean = "max-wait: 2s\nmemory: 256MiB\ncreate-tables: false\nmax-rows: 1500000\ntables:\n  événements:\n    batch-bytes: 1MiB\n"
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustLoadText(t, clean, nil)
	for name, text := range map[string]string{
		"CRLF and a BOM": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":         string(wide),
		"markers":        "%YAML 1.1\n---\n" + clean + "...\n---\n",
		"underscores":    strings.ReplaceAll(clean, "-", "_"),
		"other spellings": "maxWait: 2 seconds\nMemory: 256 Mi\nCREATE_TABLES: No\nmax rows: 1,500,000\n" +
			"tables: {événements: {batchBytes: 1048576}}",
		"JSON": `{"max-wait":"2000ms","memory":268435456,"create-tables":false,"max-rows":1.5e6,"tables":{"événements":{"batch-bytes":"1mib"}}}`,
	} {
		if got, err := loadText(t, text, nil); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got.Tenants[""].Tables, err)
		}
	}
}

func TestSizesAndTimes(t *testing.T) {
	for text, want := range map[string]int{
		"256MiB": 256 << 20, "256Mi": 256 << 20, "1G": 1e9, "1 GB": 1e9, "1.5GiB": 3 << 29, "512k": 512_000, "1,024 KiB": 1 << 20,
		"1_000_000": 1e6, "1e9": 1e9, "10B": 10,
		"1,5GiB": -1, "-1": -1, "MiB": -1, "12 parsecs": -1, "1.2.3M": -1, "NaN": -1, "99EiB": -1,
	} {
		if got, err := parseSize(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("parseSize(%q) = %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]time.Duration{
		"500ms": 500 * time.Millisecond, "1h 30m": 90 * time.Minute, "10 min": 10 * time.Minute, "1.5 Hours": 90 * time.Minute,
		"2d": 48 * time.Hour, "0": 0, "5S": 5 * time.Second, "250MS": 250 * time.Millisecond,
		"5": -1, "soon": -1, "1,5s": -1, "1M": -1, "1 5s": -1, "999999999d": -1,
	} {
		if got, err := parseDuration(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("parseDuration(%q) = %s, %v", text, got, err)
		}
	}
}

func TestTenantsInheritBatchingButNoAddress(t *testing.T) {
	got := mustLoadText(t, `
clickhouse: clickhouse://main/otel
password-file: /main
ca-file: /ca
batch-bytes: 2MiB
tables:
  audit: {max-wait: 100ms}
tenants:
  eu: &eu
    clickhouse: https://eu/otel
    memory-share: 25%
    batch-bytes: 4MiB
    tables:
      audit: {batch-bytes: 1MiB}
      clicks: {max-wait: 9s}
  US_East:
    <<: *eu
    clickhouse: https://us/otel
`, map[string]string{"max-wait": "3s"})

	eu := Tenant{
		ClickHouse: clickhouse.Options{URL: "https://eu/otel", StreamedInserts: true}, MaxInserts: 4, CreateTables: true, MemoryShare: 0.25,
		Batching: Batching{4 << 20, 3 * time.Second}, Mappings: got.Tenants[""].Mappings,
		Tables: map[string]Batching{"audit": {1 << 20, 100 * time.Millisecond}, "clicks": {4 << 20, 9 * time.Second}},
	}
	us := eu
	us.ClickHouse.URL = "https://us/otel"
	if !reflect.DeepEqual(got.Tenants["eu"], eu) || !reflect.DeepEqual(got.Tenants["US_East"], us) {
		t.Errorf("got %+v", got.Tenants)
	}
	if main := got.Tenants[""]; main.MemoryShare != 0.5 || !maps.Equal(main.Tables, map[string]Batching{"audit": {2 << 20, 100 * time.Millisecond}}) {
		t.Errorf("the default tenant has a share of %v and the tables %v", main.MemoryShare, main.Tables)
	}
}

func TestFaultsAreNamedWithoutPasswords(t *testing.T) {
	for text, want := range map[string]string{
		"threads: 1\nmax-wiat: 2s":                            `outrigger.yaml: line 2: unknown key "max-wiat"; the nearest is "max-wait"`,
		"clickhouse_url: http://u:hunter2@h":                  `unknown key "clickhouse_url"; the nearest is "clickhouse"`,
		"password: hunter2":                                   `the nearest is "password-file"`,
		"\nmax_wait: 5":                                       `line 2: max-wait: bad value "5": use a time with its unit`,
		"memory: 256":                                         `that is 256 bytes, and the least is 64 MiB`,
		"threads: -1":                                         `threads: bad value "-1"`,
		"threads: 1.5":                                        `threads: bad value "1.5"`,
		"memory-share: 50":                                    `above 0 and up to 1`,
		"metrics: 9464":                                       `use HOST:PORT`,
		"metrics: http://u:hunter2@h":                         `metrics: bad value (a URL, not shown)`,
		"socket: /" + strings.Repeat("x", 200):                `the path has 201 bytes`,
		"max-wait: 1s\nmax_wait: 2s":                          `line 2: max-wait is already set on line 1`,
		"tables:\n  a:\n  a:":                                 `line 3: "a" is already set on line 2`,
		"tables:\n  a: {threads: 2}":                          `line 2: threads cannot be set here`,
		"clickhouse:\n  url: http://u:hunter2@h":              `line 2: expected a single value for clickhouse`,
		"clickhouse=http://u:hunter2@h":                       `line 1: expected lines of the form "key: value"`,
		"http://u:hunter2@h: 1":                               `unknown key (a URL, not shown)`,
		"threads: 1\n---\nthreads: 2":                         `a second document`,
		"tables:\n\ta: 1":                                     `line 2 is indented with a tab`,
		"threads:\u00a01\nmemory: 1G":                         `line 1 has a no-break space`,
		"tenants: {eu: {max-wait: 1s}}":                       `tenant "eu": it needs its own clickhouse`,
		"tenants: {default: {clickhouse: 'http://h'}}":        `the default tenant is set at the top level`,
		"tenants:\n  a: &a\n    <<: *a":                       `merged into itself`,
		"tenants:\n  a:\n    clickhouse: x\n    max-wait: -1": `line 4: max-wait: bad value`,
		"key-file: k":                                         `key-file needs a cert-file`,
		"profiling: true":                                     `set metrics too`,
	} {
		_, err := loadText(t, text, nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}

	t.Setenv("OUTRIGGER_GRACE", "long")
	for want, flags := range map[string]map[string]string{
		`OUTRIGGER_GRACE: bad value "long"`:        nil,
		`--grace: bad value "short"`:               {"grace": "short"},
		"/no/such.yaml: no such file or directory": {"config": "/no/such.yaml"},
	} {
		if _, err := Load(flags); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOtherVariablesDoNotStopStartUp(t *testing.T) {
	for _, name := range []string{"PORT", "SERVICE_HOST", "METRICS_PORT_9464_TCP_ADDR", "CLICKHOUSE_SERVICE_PORT_HTTP", "DISABLED", "THREAD"} {
		t.Setenv(variablePrefix+name, "tcp://10.0.0.1:9464")
	}
	if got, err := Load(nil); err != nil || !reflect.DeepEqual(got, Default()) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got := StrayVariables(); !maps.Equal(got, map[string]string{"OUTRIGGER_THREAD": "OUTRIGGER_THREADS"}) {
		t.Errorf("stray variables = %v", got)
	}
}
