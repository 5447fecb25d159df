package catalog

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// maxTablesAtOnce bounds the tables of one query.
const maxTablesAtOnce = 200

// A lookup is one caller's wait for a table's definition.
type lookup struct {
	table string
	done  chan struct{}
	rows  [][]string
	err   error
}

// define reads a table's definition. It returns nil if the server shows no such table.
//
// A query of the system tables costs the server more than a small insert, and hardly more for many tables
// than for one. So those who ask while one runs share the next.
func (c *Catalog) define(ctx context.Context, name sqltext.TableName) (*definition, error) {
	mine := &lookup{table: name.Table, done: make(chan struct{})}
	c.mu.Lock()
	waiting, isServed := c.lookups[name.Database]
	c.lookups[name.Database] = append(waiting, mine)
	c.mu.Unlock()
	if !isServed {
		// One caller's impatience must not fail the others. The query has a time limit of its own.
		go c.serveLookups(context.WithoutCancel(ctx), name.Database)
	}
	select {
	case <-mine.done:
		return definitionOf(name, mine.rows), mine.err
	case <-ctx.Done():
		return nil, c.client.GivenUp(ctx)
	}
}

func (c *Catalog) serveLookups(ctx context.Context, database string) {
	for {
		c.mu.Lock()
		waiting := c.lookups[database]
		count := min(len(waiting), maxTablesAtOnce)
		c.lookups[database] = waiting[count:]
		if count == 0 {
			delete(c.lookups, database)
		}
		c.mu.Unlock()
		if count == 0 {
			return
		}
		c.lookUp(ctx, database, waiting[:count])
	}
}

func (c *Catalog) lookUp(ctx context.Context, database string, lookups []*lookup) {
	rows, err := c.client.Query(ctx, clickhouse.Query{SQL: definitionsQuery(database, lookups)})
	if clickhouse.IsRefusal(err) && !clickhouse.IsBadLogin(err) && !clickhouse.IsMissingDatabase(err) && len(lookups) > 1 {
		// One broken table must not fail the others.
		c.lookUp(ctx, database, lookups[:len(lookups)/2])
		c.lookUp(ctx, database, lookups[len(lookups)/2:])
		return
	}
	byTable := map[string][][]string{}
	for _, row := range rows {
		table := row[len(row)-1]
		byTable[table] = append(byTable[table], row)
	}
	for _, each := range lookups {
		each.rows = slices.Clone(byTable[each.table])
		each.err = err
		close(each.done)
	}
}

// definitionsQuery gives a row for each table and for each of its columns, which ends in the table's name.
func definitionsQuery(database string, lookups []*lookup) string {
	quoted := "currentDatabase()"
	if database != "" {
		quoted = sqltext.QuoteText(database)
	}
	tables := sqltext.Each(lookups, func(l *lookup) string { return sqltext.QuoteText(l.table) })
	condition := "IN (" + strings.Join(tables, ", ") + ")"
	if len(tables) == 1 {
		condition = "= " + tables[0]
	}
	return fmt.Sprintf(`SELECT '0', database, toString(uuid), engine, engine_full, create_table_query, partition_key, sorting_key,
	timezone(), arrayStringConcat(arrayMap((d, t) -> concat(d, '\0', t), dependencies_database, dependencies_table), '\0'), version(), name
FROM system.tables WHERE database = %[1]s AND name %[2]s
UNION ALL SELECT toString(position), name, type, default_kind, default_expression, '', '', '', '', '', '', table
FROM system.columns WHERE database = %[1]s AND table %[2]s`, quoted, condition)
}

func definitionOf(name sqltext.TableName, rows [][]string) *definition {
	position := func(row []string) int {
		n, _ := strconv.Atoi(row[0])
		return n
	}
	slices.SortFunc(rows, func(a, b []string) int { return position(a) - position(b) })
	if len(rows) < 2 || position(rows[0]) != 0 {
		return nil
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
	return d
}
