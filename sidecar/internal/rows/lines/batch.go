package lines

import (
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/block"
)

// A segment is a block's, and the columns that its rows gave.
type segment struct {
	*block.Segment
	layout *Layout
	given  columnSet
}

func (s *segment) Layout() rows.Layout { return s.layout }

// A columnSet has a bit for each column of a layout.
type columnSet []uint64

func newColumnSet(columns int) columnSet { return make(columnSet, (columns+63)/64) }

func (s columnSet) add(index int)      { s[index/64] |= 1 << (index % 64) }
func (s columnSet) has(index int) bool { return s[index/64]>>(index%64)&1 != 0 }

func inBlock(r rows.Range) rows.Range {
	r.Segment = r.Segment.(*segment).Segment
	return r
}

type sizer struct{ rows.Sizer }

// NewSizer implements rows.Layout.
func (l *Layout) NewSizer() rows.Sizer { return sizer{l.block.NewSizer()} }

func (s sizer) Add(r rows.Range, limit int) int { return s.Sizer.Add(inBlock(r), limit) }

// A form is how some rows are sent. The columns that none of them gave are left to the server.
type form struct {
	columns []*columnPlan
	asText  bool
}

func (l *Layout) formOf(ranges []rows.Range) (f form) {
	given := newColumnSet(len(l.columns))
	for _, r := range ranges {
		for i, word := range r.Segment.(*segment).given {
			given[i] |= word
		}
	}
	for _, c := range l.columns {
		some, all := given.has(c.index), true
		if some && c.given != nil {
			some, all = countGiven(c, ranges)
		}
		if some {
			f.columns = append(f.columns, c)
			f.asText = f.asText || c.opaque || !all
		}
	}
	// A block needs a column.
	f.asText = f.asText || len(f.columns) == 0
	return f
}

func countGiven(c *columnPlan, ranges []rows.Range) (some, all bool) {
	all = true
	for _, r := range ranges {
		s := r.Segment.(*segment)
		for row := r.From; row < r.To; row++ {
			isGiven := s.flag(c.given, row)
			some = some || isGiven
			all = all && isGiven
		}
	}
	return some, all
}

func (s *segment) flag(node *block.Node, i int) bool {
	stored, _ := s.Value(node, i)
	return stored[0] != 0
}

// Target implements rows.Layout.
func (l *Layout) Target(ranges []rows.Range) rows.Target {
	f := l.formOf(ranges)
	target := rows.Target{Table: l.Table(), Format: rows.Native, Settings: l.blockSettings}
	if f.asText {
		target.Format = rows.JSONEachRow
		target.Settings = l.textSettings
	}
	for _, c := range f.columns {
		target.Columns = append(target.Columns, c.live.Name)
		target.Types = append(target.Types, c.live.Type)
	}
	return target
}

// Encode implements rows.Layout.
func (l *Layout) Encode(w *rows.Writer, ranges []rows.Range) error {
	f := l.formOf(ranges)
	if f.asText {
		writeText(w, f.columns, ranges)
		return nil
	}
	columns := make([]*block.Column, len(f.columns))
	for i, c := range f.columns {
		columns[i] = c.block
	}
	inner := make([]rows.Range, len(ranges))
	for i, r := range ranges {
		inner[i] = inBlock(r)
	}
	block.EncodeColumns(w, columns, inner)
	return nil
}
