package parity_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"outrigger/sidecar/internal/testkit/chtest"
)

// jsonRows returns a query's rows as JSON text, with nothing rounded or left out.
func jsonRows(db *chtest.DB, query string) []string {
	return slices.Collect(strings.Lines(db.Query(query+
		" SETTINGS asterisk_include_materialized_columns = 1, output_format_json_quote_denormals = 1 FORMAT JSONEachRow") + "\n"))
}

// differ describes how two sets of rows differ, in any order, or returns "".
func differ(ours, theirs []string) string {
	onlyOurs, onlyTheirs := without(ours, theirs), without(theirs, ours)
	if len(onlyOurs)+len(onlyTheirs) == 0 {
		return ""
	}
	summary := fmt.Sprintf("%d rows are only ours and %d only the Collector's", len(onlyOurs), len(onlyTheirs))
	if len(onlyOurs) == 0 || len(onlyTheirs) == 0 {
		return fmt.Sprintf("%s, such as %.2000s", summary, append(onlyOurs, onlyTheirs...)[0])
	}
	var nearest []string
	for _, candidate := range onlyTheirs {
		if columns := differingColumns(onlyOurs[0], candidate); nearest == nil || len(columns) < len(nearest) {
			nearest = columns
		}
	}
	return summary + "; the first differs from its nearest in" + strings.Join(nearest, "")
}

// without removes each of others from rows once.
func without(rows, others []string) (rest []string) {
	counts := map[string]int{}
	for _, row := range others {
		counts[row]++
	}
	for _, row := range rows {
		if counts[row]--; counts[row] < 0 {
			rest = append(rest, row)
		}
	}
	return rest
}

func differingColumns(ourRow, theirRow string) (columns []string) {
	var ours, theirs map[string]json.RawMessage
	if json.Unmarshal([]byte(ourRow), &ours) != nil || json.Unmarshal([]byte(theirRow), &theirs) != nil {
		return []string{"\n  ours:   " + ourRow + "  theirs: " + theirRow}
	}
	for name, value := range theirs {
		if !bytes.Equal(ours[name], value) {
			columns = append(columns, fmt.Sprintf("\n%s\n  ours:   %.1500s\n  theirs: %.1500s", name, ours[name], value))
		}
	}
	return columns
}

func TestDifferSeesValuesAndRepeatsButNotOrder(t *testing.T) {
	a, b := `{"x":1,"y":"a"}`, `{"x":1,"y":"b"}`
	if got := differ([]string{a, b}, []string{b, a}); got != "" {
		t.Error(got)
	}
	if differ([]string{a, a}, []string{a}) == "" {
		t.Error("a doubled row passed")
	}
	if got := differ([]string{a}, []string{b}); !strings.Contains(got, "\ny\n") || strings.Contains(got, "\nx\n") {
		t.Error(got)
	}
}
