package config

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readManual(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestManualListsEachSettingWithItsDefaultAndScope(t *testing.T) {
	scopes := map[Scope]string{ProcessScope: "", DestinationScope: "tenant", TenantScope: "tenant, inherited", TableScope: "tenant, table, inherited"}
	var want, got []string
	for _, setting := range Settings {
		want = append(want, setting.Name+"|"+setting.Default+"|"+scopes[setting.Scope])
	}
	// A default in backticks is literal; any other is an explanation.
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|(?: `([^`]+)` |[^|]*)\\|([^|]*)\\|[^|]+\\|$").FindAllStringSubmatch(readManual(t), -1) {
		got = append(got, row[1]+"|"+row[2]+"|"+strings.TrimSpace(row[3]))
	}
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("the manual has\n%s\n\nthe code has\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestManualExamplesLoad(t *testing.T) {
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readManual(t), -1)
	if len(examples) == 0 {
		t.Fatal("the manual has no example")
	}
	for _, example := range examples {
		mustLoadText(t, example[1], nil)
	}
}
