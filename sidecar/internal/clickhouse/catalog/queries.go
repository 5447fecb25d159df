package catalog

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// define reads a table's definition in one query. It returns nil if the server shows no such table.
func (c *Catalog) define(ctx context.Context, name sqltext.TableName) (*definition, error) {
	database := "currentDatabase()"
	if name.Database != "" {
		database = sqltext.QuoteText(name.Database)
	}
	sql := fmt.Sprintf(`SELECT '0', database, toString(uuid), engine, engine_full, create_table_query, partition_key, sorting_key,
	timezone(), arrayStringConcat(arrayMap((d, t) -> concat(d, '\0', t), dependencies_database, dependencies_table), '\0'), version()
FROM system.tables WHERE database = %[1]s AND name = %[2]s
UNION ALL SELECT toString(position), name, type, default_kind, default_expression, '', '', '', '', '', ''
FROM system.columns WHERE database = %[1]s AND table = %[2]s`, database, sqltext.QuoteText(name.Table))
	rows, err := c.client.Query(ctx, clickhouse.Query{SQL: sql})
	if err != nil {
		return nil, err
	}
	position := func(row []string) int {
		n, _ := strconv.Atoi(row[0])
		return n
	}
	slices.SortFunc(rows, func(a, b []string) int { return position(a) - position(b) })
	if len(rows) < 2 || position(rows[0]) != 0 {
		return nil, nil
	}
	head := rows[0]
	d := &definition{
		name: name.In(head[1]), uuid: head[2], engine: head[3], engineFull: head[4], create: head[5],
		partitionKey: head[6], sortingKey: head[7], timeZone: head[8], version: head[10],
	}
	if d.partitionKey == "tuple()" {
		d.partitionKey = ""
	}
	for view := range slices.Chunk(strings.Split(head[9], "\x00"), 2) {
		if len(view) == 2 {
			d.views = append(d.views, sqltext.TableName{Database: view[0], Table: view[1]})
		}
	}
	slices.SortFunc(d.views, func(a, b sqltext.TableName) int { return strings.Compare(a.String(), b.String()) })
	for _, row := range rows[1:] {
		d.columns = append(d.columns, schema.Column{Name: row[1], Type: row[2], DefaultKind: row[3], DefaultExpression: row[4]})
	}
	return d, nil
}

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
