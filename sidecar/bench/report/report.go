// Package report turns a benchmark's samples into tables and a chart.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Samples are one figure's values, a round each. Less is always better.
type Samples []float64

// Median returns the middle value.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// String gives the median and, for several rounds, half their range as a share of it.
func (s Samples) String() string {
	median := s.Median()
	if len(s) == 1 || median == 0 {
		return number(median)
	}
	return fmt.Sprintf("%s ±%.0f%%", number(median), 50*(slices.Max(s)-slices.Min(s))/median)
}

// A Goal is what a row should reach. The zero value is none.
type Goal struct {
	Ratio  float64 // the least that the peer's figure may be, as a multiple of ours
	AtMost float64 // the most that our figure may be
}

// A Row is one of our figures beside a peer's from the same run.
type Row struct {
	Case, Measure, Peer string
	Ours, Theirs        Samples
	Goal                Goal
	// Bar names the row's bar in the chart, if it has one. Of the rows that share
	// a bar, the least flattering is drawn.
	Bar string
}

// Ratio is the peer's figure over ours: above 1, we are ahead.
func (r Row) Ratio() float64 { return r.Theirs.Median() / r.Ours.Median() }

// Missed reports whether the row falls short of its goal.
func (r Row) Missed() bool {
	return r.Ratio() < r.Goal.Ratio || r.Goal.AtMost > 0 && r.Ours.Median() > r.Goal.AtMost
}

// How a goal's cell ends.
const (
	metMark    = ", met"
	missedMark = ", **missed**"
)

func (r Row) verdict() string {
	outcome := metMark
	if r.Missed() {
		outcome = missedMark
	}
	switch {
	case r.Goal.Ratio > 0:
		return fmt.Sprintf("≥ %.2gx%s", r.Goal.Ratio, outcome)
	case r.Goal.AtMost > 0:
		return fmt.Sprintf("≤ %g%s", r.Goal.AtMost, outcome)
	}
	return ""
}

// Table lays rows out as Markdown that also reads well in a terminal.
func Table(rows []Row) string {
	lines := [][]string{{"Case", "Measure", "Outrigger", "Peer", "Peer's", "Ratio", "Goal"}}
	rightAligned := []bool{false, false, true, false, true, true, false}
	for i, row := range rows {
		line := []string{row.Case, row.Measure, row.Ours.String(), row.Peer, row.Theirs.String(), number(row.Ratio()) + "x", row.verdict()}
		if i > 0 && rows[i-1].Case == row.Case {
			line[0] = ""
		}
		lines = append(lines, line)
	}
	widths := make([]int, len(lines[0]))
	rule := make([]string, len(widths))
	for column := range widths {
		for _, line := range lines {
			widths[column] = max(widths[column], utf8.RuneCountInString(line[column]))
		}
		rule[column] = strings.Repeat("-", widths[column])
		if rightAligned[column] {
			rule[column] = rule[column][1:] + ":"
		} else {
			widths[column] *= -1 // fmt's way to pad on the right
		}
	}
	var table strings.Builder
	for _, line := range slices.Insert(lines, 1, rule) {
		for column, cell := range line {
			fmt.Fprintf(&table, "| %*s ", widths[column], cell)
		}
		table.WriteString("|\n")
	}
	return table.String()
}

// number rounds to three significant digits, and groups thousands.
func number(value float64) string {
	if value < 999.5 || math.IsInf(value, 0) || math.IsNaN(value) {
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
	unit := math.Pow(10, math.Floor(math.Log10(value))-2)
	digits := strconv.FormatFloat(math.Round(value/unit)*unit, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
