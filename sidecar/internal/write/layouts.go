package write

import (
	"fmt"
	"maps"
	"sync"
	"weak"

	"outrigger/sidecar/internal/rows/lines"
)

// layouts has one layout for each set of columns that JSON rows are using. A layout
// lives as long as any rows do, so the pieces of a call always meet in the same open batch.
type layouts struct {
	mu    sync.Mutex
	known map[string]weak.Pointer[lines.Layout]
	// sweepAt is the size at which the dead entries are next removed.
	sweepAt int
}

// Layout returns the one layout of all JSON rows with these columns.
func (t *Target) Layout(columns []string) *lines.Layout {
	var key string
	if len(columns) > 0 {
		key = fmt.Sprintf("%q", columns)
	}
	l := &t.layouts
	l.mu.Lock()
	defer l.mu.Unlock()
	if layout := l.known[key].Value(); layout != nil {
		return layout
	}
	if l.known == nil {
		l.known = map[string]weak.Pointer[lines.Layout]{}
	}
	if len(l.known) >= l.sweepAt {
		maps.DeleteFunc(l.known, func(_ string, layout weak.Pointer[lines.Layout]) bool { return layout.Value() == nil })
		l.sweepAt = 2*len(l.known) + 16
	}
	layout := lines.NewLayout(t.options.Table, columns)
	l.known[key] = weak.Make(layout)
	return layout
}
