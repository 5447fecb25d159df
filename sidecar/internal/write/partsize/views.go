package partsize

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// unmeasuredGrowth is how much a view of a Null table is taken to add, if the server will not run it for us.
const unmeasuredGrowth = 4

var errHidden = errors.New("the server does not show the view")

// measureTargets returns the size that stands for the fullest of the parts that a sample makes.
func measureTargets(ctx context.Context, client *clickhouse.Client, table *schema.Schema, source *sampleSource, own part) int {
	limit := float64(largestBatch(table))
	fill := float64(own.bytes) / limit
	if table.KeepsNoRows {
		// Its own rows make no part, but still need a bound where the views keep little of them.
		fill = float64(own.bytes) / max(limit, schema.UsualWideBytes)
	}
	for _, target := range table.ViewTargets {
		made, err := measureTarget(ctx, client, table, source, target)
		if err != nil {
			made = guessPart(table, own, target)
		}
		fill = max(fill, made.fillOf(target))
	}
	return max(int(fill*limit), 1)
}

// fillOf is the part's share of the limit that it would reach last, since it is Compact below either.
func (p part) fillOf(target schema.ViewTarget) float64 {
	byBytes := float64(p.bytes) / float64(max(target.WideBytes, 1))
	switch {
	case target.WideRows > 1:
		return min(byBytes, float64(p.rows)/float64(target.WideRows))
	case target.WideBytes == 0:
		return 0
	}
	return byBytes
}

// guessPart errs towards small batches, except that a table's own parts are not cut for a mere guess.
func guessPart(table *schema.Schema, own part, target schema.ViewTarget) part {
	emptyRow := 0
	if len(target.Views) > 0 {
		for _, live := range target.Views[len(target.Views)-1].Columns {
			bytes, _ := column.Parse(live.Type).EmptyBytes()
			emptyRow += bytes
		}
	}
	guess := part{bytes: max(own.bytes, own.rows*emptyRow), rows: own.rows}
	if table.KeepsNoRows {
		guess.bytes *= unmeasuredGrowth
	}
	return guess
}

// measureTarget runs the sample through the views that lead to a target.
func measureTarget(ctx context.Context, client *clickhouse.Client, table *schema.Schema, source *sampleSource, target schema.ViewTarget) (part, error) {
	if len(target.Views) == 0 {
		return part{}, errHidden
	}
	for _, view := range target.Views {
		outputs, err := outputsOf(ctx, client, view, table)
		if err != nil {
			return part{}, err
		}
		source = source.through(view, table, outputs)
		table = &schema.Schema{Columns: view.Columns}
	}
	table.Computed = target.Computed
	return measurePart(ctx, client, table, source)
}

// outputsOf returns the names of the columns that a view selects, or why this user cannot run it. The
// answers are remembered, so that a view which needs a grant does not cost a failed query for each batch.
func outputsOf(ctx context.Context, client *clickhouse.Client, view schema.View, table *schema.Schema) ([]string, error) {
	zeros := sqltext.Each(table.Columns, func(live schema.Column) string {
		return "materialize(" + cast(sqltext.ZeroOf(live.Type), column.Parse(live.Type)) + ") AS " + sqltext.QuoteName(live.Name)
	})
	noRows := "SELECT " + strings.Join(zeros, ", ") + " WHERE 0"
	// DESCRIBE alone would pass without the grant to read a joined table.
	_, err := client.QueryCached(ctx, clickhouse.Query{SQL: selectFrom(view, "''", noRows) + " LIMIT 0", Settings: measureSettings})
	if err != nil {
		return nil, err
	}
	described, err := client.QueryCached(ctx, clickhouse.Query{SQL: "DESCRIBE (" + selectFrom(view, "*", noRows) + ")", Settings: measureSettings})
	return sqltext.Each(described, func(row []string) string { return row[0] }), err
}

// through returns the source of the table that a view fills, given that of the table which it reads.
func (s *sampleSource) through(view schema.View, table *schema.Schema, outputs []string) *sampleSource {
	next := &sampleSource{data: s.data, values: map[string]string{}}
	selected := []string{"0 AS __unread"}
	for i, name := range outputs {
		if schema.FindColumn(view.Columns, name) != nil {
			next.values[name] = fmt.Sprint("__value", i)
			selected = append(selected, sqltext.QuoteName(name)+" AS "+next.values[name])
		}
	}
	everyColumn := func(schema.Column) bool { return true }
	input := "SELECT * EXCEPT (__unread) FROM (" + s.rowsOf(table, everyColumn) + ")"
	next.query = selectFrom(view, strings.Join(selected, ", "), input)
	return next
}

// selectFrom selects from a view's result, with a query standing in for the table that the view reads.
func selectFrom(view schema.View, list, input string) string {
	return "WITH " + sqltext.QuoteName(view.Source) + " AS (" + input + ") SELECT " + list + " FROM (" + view.Select + ")"
}
