package config

import (
	"maps"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestInsertSettingsAreInheritedByName(t *testing.T) {
	const text = `
settings: {a: top, b: top, c: top, d: top, e: top, unset: }
tables:
  events: {settings: {c: top's table, d: top's table, e: top's table}}
tenants:
  eu:
    clickhouse: clickhouse://eu
    settings: {b: tenant, c: tenant}
    tables:
      events: {settings: {d: own table, e: own table, empty: ""}}
`
	file, err := parseFile("", Content{text: text})
	if err != nil {
		t.Fatal(err)
	}
	kept, err := yaml.Marshal(file.publicNode())
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{text, string(kept)} {
		tenants := mustLoadText(t, text, nil).Tenants
		got := tenants["eu"].InsertSettings.For("events", map[string]string{"e": "call"})
		if want := map[string]string{"a": "top", "b": "tenant", "c": "top's table", "d": "own table", "e": "call", "empty": ""}; !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		got = tenants[""].InsertSettings.For("other", nil)
		if want := map[string]string{"a": "top", "b": "top", "c": "top", "d": "top", "e": "top"}; !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestAnUnsafeInsertSettingIsAFaultOfTheFile(t *testing.T) {
	for text, want := range map[string]string{
		"max-wait: 1s\nsettings: {insert_deduplicate: 0}":             `line 2: the setting "insert_deduplicate" is refused`,
		"tables: {t: {settings: {insert_deduplication_token: same}}}": "use dedupToken",
		"settings: {insert-quorum: 2}":                                "letters, digits and underscores",
		"settings: {insert_quorum: [2]}":                              "expected a single value for insert_quorum",
		"settings: insert_quorum=2":                                   `"key: value"`,
	} {
		if _, err := loadText(t, text, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
