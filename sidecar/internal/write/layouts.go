package write

import (
	"fmt"
	"maps"
	"sync"
	"weak"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows/lines"
)

// layouts has one layout of a table's schema for each set of settings that JSON rows are using. A layout
// lives as long as any rows do, so the pieces of a call always meet in the same open batch.
type layouts struct {
	table *schema.Schema
	// inherited are the settings that apply where a call has none.
	inherited map[string]string

	mu    sync.Mutex
	known map[string]weak.Pointer[lines.Layout]
	// last keeps the one in use from being compiled again after each collection.
	last *lines.Layout
	// sweepAt is the size at which the dead entries are next removed.
	sweepAt int
}

// Layout returns the one layout of all JSON rows with these settings. The tables must be those of a single table's target.
func (ts *Tables) Layout(settings map[string]string) (layout *lines.Layout, err error) {
	var key string
	if len(settings) > 0 {
		key = fmt.Sprintf("%q", settings)
	}
	l := ts.layouts
	l.mu.Lock()
	defer l.mu.Unlock()
	if layout := l.known[key].Value(); layout != nil {
		return layout, nil
	}
	if len(l.known) >= l.sweepAt {
		maps.DeleteFunc(l.known, func(_ string, layout weak.Pointer[lines.Layout]) bool { return layout.Value() == nil })
		l.sweepAt = 2*len(l.known) + 16
	}
	all := maps.Clone(l.inherited)
	maps.Copy(all, settings)
	l.last, err = lines.NewLayout(l.table, all)
	if err == nil {
		l.known[key] = weak.Make(l.last)
	}
	return l.last, err
}

func (t *Target) newLayouts(table *schema.Schema) *layouts {
	inherited := map[string]string{}
	maps.Copy(inherited, t.destination.server.Settings())
	maps.Copy(inherited, t.destination.tenant.InsertSettings.For(table.Name, nil))
	return &layouts{table: table, inherited: inherited, known: map[string]weak.Pointer[lines.Layout]{}}
}

func (t *Target) noteColumns() {
	if t.tables == nil || t.tables.layouts == nil {
		return
	}
	for _, live := range t.tables.layouts.table.Columns {
		t.columns[live.Name] = live.DefaultKind != "ALIAS" && live.DefaultKind != "MATERIALIZED"
	}
}

// HadColumn reports whether rows could give a column of that name when the table was read earlier.
func (t *Target) HadColumn(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.columns[name]
}
