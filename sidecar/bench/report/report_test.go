package report

import (
	"encoding/xml"
	"strings"
	"testing"
)

var rows = []Row{
	{Case: "spans", Measure: "ns", Peer: "A & B", Ours: Samples{1100, 900, 1000}, Theirs: Samples{12_345}, Goal: Goal{Ratio: 8}, Bar: "insert"},
	{Case: "spans", Measure: "ms", Peer: "C", Ours: Samples{6}, Theirs: Samples{9}, Goal: Goal{AtMost: 5}, Bar: "insert"},
}

func TestTableShowsSpreadRatioAndVerdict(t *testing.T) {
	want := `| Case  | Measure |  Outrigger | Peer  | Peer's | Ratio | Goal            |
| ----- | ------- | ---------: | ----- | -----: | ----: | --------------- |
| spans | ns      | 1,000 ±10% | A & B | 12,300 | 12.3x | ≥ 8x, met       |
|       | ms      |          6 | C     |      9 |  1.5x | ≤ 5, **missed** |
`
	if got := Table(rows); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestChartDrawsTheLeastFlatteringRow(t *testing.T) {
	if chart := Chart(rows); !strings.Contains(chart, "(1.5x)") || strings.Contains(chart, "(12.3x)") {
		t.Error(chart)
	}
	if err := xml.Unmarshal([]byte(Chart(rows[:1])), new(struct{})); err != nil {
		t.Error(err)
	}
}
