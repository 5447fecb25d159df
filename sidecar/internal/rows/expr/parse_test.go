package expr

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp/reader"
)

func TestAKeyHasSeveralSpellings(t *testing.T) {
	want, err := ParseSource(protocol.Logs, `resource.attributes["k8s.pod.name"]`)
	if err != nil || want.Op != AttributeOp || want.Text != "k8s.pod.name" || want.Level() != reader.Resource {
		t.Fatalf("got %+v, %v", want, err)
	}
	for _, text := range []string{` resource.attributes [ 'k8s.pod.name' ] `, "resource.attributes[k8s.pod.name]", "resource.attributes.k8s.pod.name"} {
		if got, err := ParseSource(protocol.Logs, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gave %+v, %v", text, got, err)
		}
	}
}

func TestAWrongSourceIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"span.startTimeUnixNano":                    `the nearest is "span.start_time"`,
		"span.status":                               `the nearest is "span.status.code"`,
		"service.name":                              `written resource.attributes["service.name"]`,
		"span.http.route":                           `written span.attributes["http.route"]`,
		"span.attributes.http.*":                    "starting_with()",
		"span.attributes.a||span.name":              "first()",
		"coalesce(span.name)":                       "first, hex",
		"traceId":                                   `the nearest is "span.trace_id"`,
		"log.trace_id":                              `the nearest is "span.trace_id"`,
		"uuid":                                      `the nearest is "uuid()"`,
		"constant.project":                          `the nearest is "constants.project"`,
		"resource.atributes.service.name":           `the nearest is "resource.attributes.service.name"`,
		`span.attrs["a"]`:                           `the nearest is span.attributes["a"]`,
		"frist(span.name)":                          `the nearest is "first"`,
		"span.attributes[“a”]":                      "straight quotes",
		`span.attributes["a]`:                       `closing "`,
		"first(span.name":                           "closing bracket",
		"span.name span.kind":                       "unexpected",
		"hex(span.name)":                            "cannot take text",
		"first(span.events.name, span.links.flags)": "different lists",
		"first(span.attributes)":                    "merge()",
		"prefix(span.attributes)":                   "a text and a set",
		strings.Repeat("json(", 200):                "nested",
	} {
		if _, err := ParseSource(protocol.Traces, text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}

func TestTheManualListsEveryField(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/mappings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, signal := range protocol.Signals {
		catalog := reader.CatalogOf(signal)
		for _, name := range catalog.Names() {
			dot := strings.IndexByte(name, '.')
			if catalog.Field(name).Level == reader.Element {
				dot = strings.LastIndexByte(name, '.')
			}
			_, rest, _ := strings.Cut(string(manual), "| `"+name[:dot+1]+"` |")
			if line, _, _ := strings.Cut(rest, "\n"); !strings.Contains(line, "`"+name[dot+1:]+"`") {
				t.Errorf("docs/mappings.md lacks %s", name)
			}
		}
	}
}
