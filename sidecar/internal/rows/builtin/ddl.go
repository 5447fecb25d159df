package builtin

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// dedupWindow is the number of parts whose tokens a new table remembers, as a replicated one does.
const dedupWindow = 10000

// DDL implements mapping.Definition.
func (b *creation) DDL(table, version string) []string {
	statements := []string{define(b.key, b.json, since(version, 26, 2)).create(table, b.ttl)}
	if b.key != "traces" {
		return statements
	}
	lookup, security := table+"_trace_id_ts", ""
	if since(version, 24, 2) {
		// With its definer's rights, the view also works for a user who may only insert.
		security = "DEFINER = CURRENT_USER SQL SECURITY DEFINER\n"
	}
	return append(statements, traceLookup().create(lookup, b.ttl), fmt.Sprintf(
		"CREATE MATERIALIZED VIEW IF NOT EXISTS %s TO %s\n%s"+
			"AS SELECT TraceId, min(Timestamp) AS Start, max(Timestamp) AS End\nFROM %s\nWHERE TraceId != ''\nGROUP BY TraceId",
		quoteTable(lookup+"_mv"), quoteTable(lookup), security, quoteTable(table)))
}

func since(version string, year, month int) bool {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return true
	}
	return major > year || major == year && minor >= month
}

func (d definition) create(name string, ttl time.Duration) string {
	var lines []string
	for _, c := range d.columns {
		line := sqltext.QuoteName(c.Column) + " " + c.typ
		if c.materialized != "" {
			line += " MATERIALIZED " + c.materialized
		}
		if c.typ != "UInt8" {
			line += " CODEC(" + cmp.Or(c.codec, "ZSTD(3)") + ")"
		}
		lines = append(lines, line)
	}
	for _, x := range d.indexes {
		lines = append(lines, fmt.Sprintf("INDEX %s %s TYPE %s", x.name, x.expression, x.method))
	}
	clauses := []string{"ENGINE = MergeTree", "PARTITION BY " + d.partitionKey()}
	if d.primaryKey != "" {
		clauses = append(clauses, "PRIMARY KEY ("+d.primaryKey+")")
	}
	clauses = append(clauses, "ORDER BY ("+d.orderBy+")")
	if ttl > 0 {
		clauses = append(clauses, "TTL "+d.ttl(ttl))
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n    %s\n)\n%s\n"+
		"SETTINGS index_granularity = 8192, ttl_only_drop_parts = 1, non_replicated_deduplication_window = %d",
		quoteTable(name), strings.Join(lines, ",\n    "), strings.Join(clauses, "\n"), dedupWindow)
}

func (d definition) partitionKey() string { return "toDate(" + d.time + ")" }

func (d definition) ttl(age time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case age <= 0:
		return ""
	case age%day == 0:
		return fmt.Sprintf("toDateTime(%s) + toIntervalDay(%d)", d.time, int64(age/day))
	default:
		return fmt.Sprintf("toDateTime(%s) + toIntervalSecond(%d)", d.time, int64(age/time.Second))
	}
}

func quoteTable(name string) string { return sqltext.ParseTableName(name).String() }
