package catalog

import (
	"context"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// whyHidden has the server say whether the table, its database or a grant is missing.
func (c *Catalog) whyHidden(ctx context.Context, name string) error {
	if name != "" {
		if _, err := c.client.Query(ctx, clickhouse.Query{SQL: "DESCRIBE TABLE " + sqltext.ParseTableName(name).String()}); err != nil {
			return err
		}
	}
	missing := clickhouse.SetupError("the table %q does not exist", name)
	missing.Code = int(proto.ErrUnknownTable)
	return missing
}

// serverSettings returns the values that hold for a table which does not set its own.
func (c *Catalog) serverSettings(ctx context.Context, version string) (map[string]int, error) {
	// The defaults of servers too old to tell a user without grants.
	values := map[string]int{wideBytesSetting: schema.UsualWideBytes, replicatedWindowSetting: 1000, SecondsSetting: 3600}
	names := []string{wideBytesSetting, wideRowsSetting, plainWindowSetting, replicatedWindowSetting, SecondsSetting}
	if !clickhouse.IsBefore(version, "25.10") {
		names = append(names, wideLevelSetting)
	}
	names = sqltext.Each(names, sqltext.QuoteText)
	selects := sqltext.Each(names, func(name string) string {
		return "SELECT " + name + ", toString(getMergeTreeSetting(" + name + "))"
	})
	rows, err := c.client.QueryCached(ctx, clickhouse.Query{SQL: strings.Join(selects, " UNION ALL ")})
	if clickhouse.IsRefusal(err) {
		rows, err = c.client.QueryCached(ctx, clickhouse.Query{
			SQL: "SELECT name, value FROM system.merge_tree_settings WHERE name IN (" + strings.Join(names, ",") + ")",
		})
	}
	if clickhouse.IsRefusal(err) {
		return values, nil
	}
	for _, row := range rows {
		values[row[0]] = parseSize(row[1])
	}
	return values, err
}

// typed asks for the types of expressions, over made-up columns because the table may not be read.
func (c *Catalog) typed(ctx context.Context, expressions []string, columns []schema.Column) ([]schema.Expression, error) {
	if len(expressions) == 0 {
		return nil, nil
	}
	inputs := []string{"0 AS __unused"}
	used, _ := sqltext.Words(strings.Join(expressions, ", "))
	for _, column := range columns {
		if slices.Contains(used, column.Name) {
			inputs = append(inputs, "materialize("+sqltext.ZeroOf(column.Type)+") AS "+sqltext.QuoteName(column.Name))
		}
	}
	sql := "DESCRIBE (SELECT " + strings.Join(expressions, ", ") + " FROM (SELECT " + strings.Join(inputs, ", ") + "))"
	rows, err := c.client.QueryCached(ctx, clickhouse.Query{SQL: sql})
	if err != nil && !clickhouse.IsRefusal(err) {
		return nil, err
	}
	result := make([]schema.Expression, len(expressions))
	for i, expression := range expressions {
		// An expression that this user may not analyse must not stop its inserts. Its size is then
		// found by measuring, as that of any text.
		result[i] = schema.Expression{SQL: expression, Type: "String"}
		if len(rows) == len(expressions) {
			result[i].Type = rows[i][1]
		}
	}
	return result, nil
}
