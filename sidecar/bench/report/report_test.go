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

func TestNewTablesReplaceOnlyTheirOwn(t *testing.T) {
	titles := []string{"First", "Second", "Third"}
	metrics := Table([]Row{{Case: "gzip, metrics", Ours: Samples{1}, Theirs: Samples{1}}})
	published := "A summary.\n" + Tables{"First": Table(rows), "Third": Table(rows)}.Markdown(titles)

	tables := Tables{"Second": metrics, "Third": Table(rows[:1])}
	tables.KeepOthers(published)
	want := "\n### First\n\n" + Table(rows) + "\n### Second\n\n" + metrics + "\n### Third\n\n" + Table(rows[:1])
	if got := tables.Markdown(titles); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if met, missed := tables.Goals(); met != 2 || missed != 1 {
		t.Errorf("%d goals met and %d missed, want 2 and 1", met, missed)
	}
}
