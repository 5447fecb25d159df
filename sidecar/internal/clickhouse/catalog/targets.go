package catalog

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// A view's target with a limit below leastTargetBytes is meant to be Wide. To size batches for it would
// flood every table on the way with parts.
const leastTargetBytes = 64 << 10

// through returns the route past a view.
func (by route) through(view *definition) route {
	source := by.source.name
	fullName := regexp.MustCompile(spellings(source.Database) + `\.` + spellings(source.Table))
	query := fullName.ReplaceAllLiteralString(view.query(), sqltext.QuoteName(source.Table))
	by.views = append(slices.Clip(by.views), schema.View{Select: query, Source: source.Table})
	by.view = view.name
	by.aggregated = by.aggregated || strings.Contains(query, " GROUP BY ")
	return by
}

// spellings returns a pattern for a name with or without its quotes.
func spellings(name string) string {
	return `(?:\b` + regexp.QuoteMeta(name) + `\b|` + regexp.QuoteMeta(sqltext.QuoteName(name)) + `)`
}

// into returns the route as it reaches a table, which is then what its last view fills.
func (by route) into(d *definition) route {
	if len(by.views) > 0 && d.engine != "MaterializedView" {
		by.views = slices.Clone(by.views)
		by.views[len(by.views)-1].Columns = d.columns
	}
	return by
}

// addViewTarget has batches sized for a MergeTree table that views fill, unless that would do harm or no good.
func (w *walk) addViewTarget(ctx context.Context, d *definition, by route) (err error) {
	table := w.found.Schema
	// A sample has more groups for each row than its batch has, so it overstates an aggregate. A table that
	// keeps rows should not get smaller parts for that.
	if by.aggregated && !table.KeepsNoRows {
		return nil
	}
	wideBytes, wideRows, alwaysCompact := d.partLimits(w.server)
	if alwaysCompact || (wideBytes < leastTargetBytes && wideRows <= 1) {
		return nil
	}
	target := schema.ViewTarget{Views: by.views, WideBytes: wideBytes, WideRows: wideRows}
	target.Computed, err = w.catalog.typed(ctx, d.computed(), d.columns)
	table.ViewTargets = append(table.ViewTargets, target)
	return err
}

// addHiddenTarget stands in for a view, or a view's target, that the server does not show.
func (w *walk) addHiddenTarget(by route) {
	table := w.found.Schema
	if table.KeepsNoRows && !by.direct {
		table.ViewTargets = append(table.ViewTargets, schema.ViewTarget{WideBytes: w.server[wideBytesSetting], WideRows: w.server[wideRowsSetting]})
	}
}

// takeLimitsOfTargets is for a Null table, which makes no parts of its own.
func (w *walk) takeLimitsOfTargets() {
	table := w.found.Schema
	stores := slices.DeleteFunc(slices.Clone(w.found.Stores), func(s Store) bool { return s.WindowSetting == "" })
	switch {
	case len(table.ViewTargets) > 0:
		tightest := slices.MinFunc(table.ViewTargets, func(a, b schema.ViewTarget) int { return cmp.Compare(a.WideBytes, b.WideBytes) })
		table.WideBytes = tightest.WideBytes
		table.WideRows = tightest.WideRows
	case len(stores) > 0 && !slices.ContainsFunc(stores, func(s Store) bool { return !s.AlwaysCompact }):
		table.WideBytes = schema.UsualWideBytes
		table.WideRows = 0
		table.AlwaysCompact = true
	case len(stores) > 0:
		// They are meant to be Wide.
		table.WideBytes = 0
		table.WideRows = 0
	}
}
