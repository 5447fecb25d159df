package catalog

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// A definition is a table or view as system.tables and system.columns show it.
type definition struct {
	name                               sqltext.TableName
	uuid, engine, engineFull, create   string
	partitionKey, sortingKey, timeZone string
	// version is the server's.
	version string
	columns []schema.Column
	views   []sqltext.TableName
}

func (d *definition) isMergeTree() bool { return strings.HasSuffix(d.engine, "MergeTree") }

func (d *definition) isReplicated() bool {
	return strings.HasPrefix(d.engine, "Replicated") || strings.HasPrefix(d.engine, "Shared")
}

func (d *definition) column(name string) *schema.Column { return schema.FindColumn(d.columns, name) }

// engineArguments returns at least count arguments of the engine, empty where it has fewer.
func (d *definition) engineArguments(count int) []string {
	return append(sqltext.FirstList(d.engineFull), make([]string, count)...)
}

// shards returns what a Distributed table writes to.
func (d *definition) shards() (cluster string, local sqltext.TableName, key string) {
	arguments := d.engineArguments(4)
	local = sqltext.TableName{Database: sqltext.Unquote(arguments[1]), Table: sqltext.Unquote(arguments[2])}
	return sqltext.Unquote(arguments[0]), local.In(d.name.Database), arguments[3]
}

// destination returns the table behind a Buffer or an Alias. Its Table is empty if there is none.
func (d *definition) destination() sqltext.TableName {
	arguments := sqltext.Each(d.engineArguments(2), sqltext.Unquote)
	if d.engine == "Alias" && arguments[1] == "" {
		return sqltext.ParseTableName(arguments[0]).In(d.name.Database)
	}
	return sqltext.TableName{Database: arguments[0], Table: arguments[1]}.In(d.name.Database)
}

var viewTarget = regexp.MustCompile(`^CREATE MATERIALIZED VIEW [\w.]+ (?:UUID \w+ )?TO ([\w.]+)`)

// target returns the table that a materialized view writes to.
func (d *definition) target() sqltext.TableName {
	if at := viewTarget.FindStringSubmatchIndex(sqltext.Outline(d.create)); at != nil {
		return sqltext.ParseTableName(d.create[at[2]:at[3]]).In(d.name.Database)
	}
	if strings.Trim(d.uuid, "0-") == "" {
		return sqltext.TableName{Database: d.name.Database, Table: ".inner." + d.name.Table}
	}
	return sqltext.TableName{Database: d.name.Database, Table: ".inner_id." + d.uuid}
}

// inserterGrant returns what an inserter needs to feed this view from a source, or "" for nothing.
func (d *definition) inserterGrant(source *definition) string {
	head, query, _ := sqltext.Cut(d.create, " AS ")
	if source == nil || strings.Contains(sqltext.Outline(head), " SQL SECURITY ") {
		return ""
	}
	used, _ := sqltext.Words(query)
	var read []string
	for _, column := range source.columns {
		if slices.Contains(used, column.Name) {
			read = append(read, sqltext.QuoteName(column.Name))
		}
	}
	if read == nil || strings.Contains(query, "SELECT *") {
		return "SELECT ON " + source.name.String()
	}
	return "SELECT(" + strings.Join(read, ", ") + ") ON " + source.name.String()
}

// clause returns what follows a keyword in the engine's clauses, where a column may have its name too.
func (d *definition) clause(keyword string) string {
	shape := sqltext.Outline(d.engineFull)
	for offset := 0; ; {
		at := strings.Index(shape[offset:], " "+keyword+" ")
		if at < 0 {
			return ""
		}
		before := shape[:offset+at]
		offset += at + 1 + len(keyword)
		if !strings.HasSuffix(before, " BY") && !strings.HasSuffix(before, " KEY") {
			return d.engineFull[offset+1:]
		}
	}
}

// setting returns a number from the table's SETTINGS, or else from the server's.
func (d *definition) setting(name string, server map[string]int) int {
	for _, assignment := range sqltext.List(d.clause("SETTINGS")) {
		if key, value, _ := sqltext.Cut(assignment, " = "); key == name {
			return parseSize(sqltext.Unquote(value))
		}
	}
	return server[name]
}

// partLimits returns what makes an inserted part Wide, as in a Schema.
func (d *definition) partLimits(server map[string]int) (wideBytes, wideRows int, alwaysCompact bool) {
	// An engine that merges rows does so on insert too, and the part is then of level 1.
	level := 1
	if slices.Contains([]string{"MergeTree", "ReplicatedMergeTree", "SharedMergeTree"}, d.engine) {
		level = 0
	}
	wideBytes = d.setting(wideBytesSetting, server)
	if level < d.setting(wideLevelSetting, server) {
		return max(wideBytes, schema.UsualWideBytes), 0, true
	}
	return wideBytes, d.setting(wideRowsSetting, server), false
}

// parseSize reads an unsigned setting, which may have a suffix such as M or Mi. It caps the huge
// values that people write for "never", so that they can be computed with.
func parseSize(text string) int {
	digits := strings.TrimRight(text, "kKMGTi")
	size, _ := strconv.ParseFloat(digits, 64)
	if suffix := strings.ToUpper(text[len(digits):]); suffix != "" {
		base := 1000.0
		if strings.HasSuffix(suffix, "I") {
			base = 1024
		}
		size *= math.Pow(base, float64(strings.IndexByte("KMGT", suffix[0])+1))
	}
	return int(min(size, 1<<48))
}

// deletionRule returns the table's TTL without the rules that move, recompress or aggregate rows.
func (d *definition) deletionRule() string {
	clause, _, _ := sqltext.Cut(d.clause("TTL"), " SETTINGS ")
	var rules []string
	grouping := false
	for _, rule := range sqltext.List(clause) {
		shape := sqltext.Outline(rule)
		switch {
		case strings.Contains(shape, " GROUP BY "):
			grouping = true
		case strings.Contains(shape, " TO DISK "), strings.Contains(shape, " TO VOLUME "), strings.Contains(shape, " RECOMPRESS "):
		// The keys and assignments of a GROUP BY are divided by commas too.
		case !grouping || strings.Contains(shape, " + toInterval"):
			rules = append(rules, rule)
		}
	}
	return strings.Join(rules, ", ")
}

var skipIndex = regexp.MustCompile(`^INDEX \w+ ?(.+) TYPE `)

// computed returns the distinct sort and skip-index expressions that are not stored columns.
func (d *definition) computed() []string {
	keys := sqltext.List(d.sortingKey)
	for _, element := range sqltext.FirstList(d.create) {
		if at := skipIndex.FindStringSubmatchIndex(sqltext.Outline(element)); at != nil {
			keys = append(keys, tupleMembers(element[at[2]:at[3]])...)
		}
	}
	var expressions []string
	for _, key := range keys {
		key = strings.TrimSuffix(key, " DESC")
		if column := d.column(sqltext.Unquote(key)); column != nil && column.DefaultKind == "ALIAS" {
			key = column.DefaultExpression
		}
		if d.column(sqltext.Unquote(key)) == nil && !slices.Contains(expressions, key) {
			expressions = append(expressions, key)
		}
	}
	return expressions
}

func tupleMembers(sql string) []string {
	if name, members := sqltext.Call(sql); name == "" || name == "tuple" {
		return members
	}
	return []string{sql}
}
