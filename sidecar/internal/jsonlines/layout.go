package jsonlines

import (
	"outrigger/sidecar/internal/frozen"
	"outrigger/sidecar/internal/segment"
)

// rowBytes stands for what a row takes in ClickHouse's memory however short its text is.
const rowBytes = 32

var newline = []byte{'\n'}

// A Layout is a table with the columns and settings of the handoffs that may share an insert.
type Layout struct {
	target frozen.Target
	opener byte
}

// NewLayout returns the layout of rows that are objects or, with columns, arrays.
func NewLayout(table string, columns []string, settings map[string]string) *Layout {
	layout := &Layout{frozen.Target{Table: table, Format: frozen.JSONEachRow, Columns: columns, Settings: settings}, '{'}
	if len(columns) > 0 {
		layout.target.Format, layout.opener = frozen.JSONCompactEachRow, '['
	}
	return layout
}

// Target implements segment.Layout.
func (l *Layout) Target() frozen.Target { return l.target }

// NewSizer implements segment.Layout.
func (l *Layout) NewSizer() segment.Sizer { return &sizer{} }

// Exact implements segment.Layout. The length of the text is only a guess at a row's size.
func (l *Layout) Exact() bool { return false }

// Encode implements segment.Layout.
func (l *Layout) Encode(w *frozen.Writer, slices []segment.Slice) error {
	for _, slice := range slices {
		lines := slice.Segment.(*Lines)
		for row := slice.From; row < slice.To; row++ {
			w.Append(lines.row(row))
			w.Append(newline)
		}
	}
	return nil
}

type sizer struct{ bytes int }

func (s *sizer) Add(slice segment.Slice, limit int) int {
	lines := slice.Segment.(*Lines)
	for row := slice.From; row < slice.To; row++ {
		grown := s.bytes + len(lines.row(row)) + rowBytes
		if grown > limit && s.bytes > 0 {
			return row - slice.From
		}
		s.bytes = grown
	}
	return slice.To - slice.From
}

func (s *sizer) Bytes() int { return s.bytes }
