package reader

import (
	"slices"
	"strings"
	"testing"

	"outrigger/sidecar/internal/otlp/schema"
)

// A newer OTLP version could part messages that the walk reads alike.
func TestMessagesThatShareAWalkAgreeInTheirNumbers(t *testing.T) {
	numbers := map[string][]int{}
	for _, m := range schema.Messages() {
		for _, field := range m.Fields {
			numbers[m.Name] = append(numbers[m.Name], int(field.Number))
		}
	}
	wantFirst := func(messages string, want ...int) {
		t.Helper()
		for name := range strings.FieldsSeq(messages) {
			if got := numbers[name]; len(got) < len(want) || !slices.Equal(got[:len(want)], want) {
				t.Errorf("%s has the fields %v, want %v first", name, got, want)
			}
		}
	}
	wantFirst("TracesData LogsData MetricsData ProfilesData", requestResources)
	wantFirst("ResourceSpans ResourceLogs ResourceMetrics ResourceProfiles ScopeSpans ScopeLogs ScopeMetrics ScopeProfiles",
		envelopeHead, envelopeChildren, envelopeSchemaURL)
	wantFirst("Gauge Summary", dataPoints)
	wantFirst("Sum Histogram ExponentialHistogram", dataPoints, dataTemporality)
	wantFirst("ArrayValue KeyValueList", nestedValues)
}
