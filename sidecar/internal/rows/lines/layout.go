package lines

import (
	"outrigger/sidecar/internal/rows"
)

// rowBytes stands for what a row takes in ClickHouse's memory however short its text is.
const rowBytes = 32

var newline = []byte{'\n'}

// A Layout is a table with the columns of the calls that may share an insert.
type Layout struct {
	target rows.Target
	opener byte
}

// NewLayout returns the layout of rows that are objects or, with columns, arrays.
func NewLayout(table string, columns []string) *Layout {
	layout := &Layout{rows.Target{Table: table, Format: rows.JSONEachRow, Columns: columns}, '{'}
	if len(columns) > 0 {
		layout.target.Format, layout.opener = rows.JSONCompactEachRow, '['
	}
	return layout
}

// Target implements rows.Layout.
func (l *Layout) Target() rows.Target { return l.target }

// NewSizer implements rows.Layout.
func (l *Layout) NewSizer() rows.Sizer { return &sizer{} }

// Exact implements rows.Layout. The length of the text is only a guess at a row's size.
func (l *Layout) Exact() bool { return false }

// Encode implements rows.Layout.
func (l *Layout) Encode(w *rows.Writer, ranges []rows.Range) error {
	for _, r := range ranges {
		segment := r.Segment.(*Lines)
		for row := r.From; row < r.To; row++ {
			w.Append(segment.row(row))
			w.Append(newline)
		}
	}
	return nil
}

type sizer struct{ bytes int }

func (s *sizer) Add(r rows.Range, limit int) int {
	segment := r.Segment.(*Lines)
	for row := r.From; row < r.To; row++ {
		grown := s.bytes + len(segment.row(row)) + rowBytes
		if grown > limit && s.bytes > 0 {
			return row - r.From
		}
		s.bytes = grown
	}
	return r.To - r.From
}

func (s *sizer) Bytes() int { return s.bytes }
