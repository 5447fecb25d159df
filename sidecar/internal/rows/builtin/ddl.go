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

// A Server is what the definitions depend on.
type Server struct {
	// Version is empty for the newest.
	Version string
	// ReplicatesAll means that it makes a replicated table of any MergeTree, as ClickHouse Cloud does.
	ReplicatesAll bool
}

// An Object is a table or a view.
type Object struct {
	Name   sqltext.TableName
	IsView bool
	// UUID is empty for the server to choose one.
	UUID string
	// Definition is all that follows the name in its statement.
	Definition string
}

// Create returns the object's statement. The cluster may be empty.
func (o Object) Create(cluster string) string {
	kind := "TABLE"
	if o.IsView {
		kind = "MATERIALIZED VIEW"
	}
	name := o.Name.String()
	if o.UUID != "" {
		name += " UUID " + sqltext.QuoteText(o.UUID)
	}
	return "CREATE " + kind + " IF NOT EXISTS " + name + onCluster(cluster) + " " + o.Definition
}

// DDL implements mapping.Definition.
func (b *Creation) DDL(table, version string) []string {
	objects := b.Objects(sqltext.ParseTableName(table), Server{Version: version})
	return sqltext.Each(objects, func(o Object) string { return o.Create(b.Cluster) })
}

// Objects returns the table, and then those that go with it, each after the ones that it needs.
func (b *Creation) Objects(table sqltext.TableName, server Server) []Object {
	objects := []Object{{Name: table, Definition: b.spell(define(b.key, b.json, since(server.Version, 26, 2)), server)}}
	if b.key != "traces" {
		return objects
	}
	lookup := sqltext.TableName{Database: table.Database, Table: table.Table + "_trace_id_ts"}
	view := sqltext.TableName{Database: table.Database, Table: lookup.Table + "_mv"}
	var security string
	if since(server.Version, 24, 2) {
		// With its definer's rights, the view also works for a user who may only insert.
		security = "DEFINER = CURRENT_USER SQL SECURITY DEFINER\n"
	}
	return append(objects,
		Object{Name: lookup, Definition: b.spell(traceLookup(), server)},
		Object{Name: view, IsView: true, Definition: fmt.Sprintf(
			"TO %s\n%sAS SELECT TraceId, min(Timestamp) AS Start, max(Timestamp) AS End\nFROM %s\nWHERE TraceId != ''\nGROUP BY TraceId",
			lookup, security, table)})
}

func since(version string, year, month int) bool {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil {
		return true
	}
	return major > year || major == year && minor >= month
}

// spell returns a table's Definition.
func (b *Creation) spell(d definition, server Server) string {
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
	clauses := []string{"ENGINE = " + b.Engine.String(), "PARTITION BY " + d.partitionKey()}
	if d.primaryKey != "" {
		clauses = append(clauses, "PRIMARY KEY ("+d.primaryKey+")")
	}
	clauses = append(clauses, "ORDER BY ("+d.orderBy+")")
	if b.ttl > 0 {
		clauses = append(clauses, "TTL "+d.ttl(b.ttl))
	}
	settings := "SETTINGS index_granularity = 8192, ttl_only_drop_parts = 1"
	if !b.Engine.IsReplicated() && !server.ReplicatesAll {
		settings += fmt.Sprintf(", non_replicated_deduplication_window = %d", dedupWindow)
	}
	return fmt.Sprintf("(\n    %s\n)\n%s\n%s", strings.Join(lines, ",\n    "), strings.Join(clauses, "\n"), settings)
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
