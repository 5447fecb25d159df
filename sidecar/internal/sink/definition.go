package sink

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"outrigger/sidecar/internal/table"
)

// A definition is a table or view as system.tables and system.columns show it.
type definition struct {
	name                               tableName
	uuid, engine, engineFull, create   string
	partitionKey, sortingKey, timeZone string
	columns                            []table.Column
	views                              []tableName
}

func (d *definition) isMergeTree() bool { return strings.HasSuffix(d.engine, "MergeTree") }

func (d *definition) isReplicated() bool {
	return strings.HasPrefix(d.engine, "Replicated") || strings.HasPrefix(d.engine, "Shared")
}

func (d *definition) column(name string) (table.Column, bool) { return findColumn(d.columns, name) }

func findColumn(columns []table.Column, name string) (table.Column, bool) {
	if at := slices.IndexFunc(columns, func(c table.Column) bool { return c.Name == name }); at >= 0 {
		return columns[at], true
	}
	return table.Column{}, false
}

// engineArguments returns at least count arguments of the engine, empty where it has fewer.
func (d *definition) engineArguments(count int) []string {
	_, arguments, _ := splitCall(d.engineFull)
	return append(arguments, make([]string, count)...)
}

// shards returns what a Distributed table writes to.
func (d *definition) shards() (cluster string, local tableName, key string) {
	arguments := d.engineArguments(4)
	return unquote(arguments[0]), tableName{unquote(arguments[1]), unquote(arguments[2])}.in(d.name.database), arguments[3]
}

var viewTarget = regexp.MustCompile(`^CREATE MATERIALIZED VIEW [\w.]+ (?:UUID \w+ )?TO ([\w.]+)`)

// target returns the table that a materialized view writes to.
func (d *definition) target() tableName {
	if at := viewTarget.FindStringSubmatchIndex(outline(d.create)); at != nil {
		return parseTableName(d.create[at[2]:at[3]]).in(d.name.database)
	}
	if strings.Trim(d.uuid, "0-") == "" {
		return tableName{d.name.database, ".inner." + d.name.table}
	}
	return tableName{d.name.database, ".inner_id." + d.uuid}
}

// inserterGrant returns what an inserter needs to feed this view from a source, or "" for nothing.
func (d *definition) inserterGrant(source *definition) string {
	head, query, _ := cut(d.create, " AS ")
	if source == nil || strings.Contains(outline(head), " SQL SECURITY ") {
		return ""
	}
	used, _ := mentions(query)
	var read []string
	for _, column := range source.columns {
		if slices.Contains(used, column.Name) {
			read = append(read, QuoteName(column.Name))
		}
	}
	if read == nil || strings.Contains(query, "SELECT *") {
		return "SELECT ON " + source.name.String()
	}
	return "SELECT(" + strings.Join(read, ", ") + ") ON " + source.name.String()
}

// clause returns what follows a keyword in the engine's clauses, where a column may have its name too.
func (d *definition) clause(keyword string) string {
	shape := outline(d.engineFull)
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
	for _, assignment := range splitList(d.clause("SETTINGS")) {
		if key, value, _ := cut(assignment, " = "); key == name {
			return parseSize(unquote(value))
		}
	}
	return server[name]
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
	clause, _, _ := cut(d.clause("TTL"), " SETTINGS ")
	var rules []string
	grouping := false
	for _, rule := range splitList(clause) {
		shape := outline(rule)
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
	keys := splitList(d.sortingKey)
	_, elements, _ := splitCall(d.create)
	for _, element := range elements {
		if at := skipIndex.FindStringSubmatchIndex(outline(element)); at != nil {
			keys = append(keys, tupleMembers(element[at[2]:at[3]])...)
		}
	}
	var expressions []string
	for _, key := range keys {
		key = strings.TrimSuffix(key, " DESC")
		if column, ok := d.column(unquote(key)); ok && column.DefaultKind == "ALIAS" {
			key = column.DefaultExpression
		}
		if _, stored := d.column(unquote(key)); !stored && !slices.Contains(expressions, key) {
			expressions = append(expressions, key)
		}
	}
	return expressions
}

// perPart returns the sort, index, TTL and projection expressions in one text.
func (d *definition) perPart() string {
	ttl, _, _ := cut(d.clause("TTL"), " SETTINGS ")
	expressions := append(d.computed(), ttl)
	_, elements, _ := splitCall(d.create)
	for _, element := range elements {
		if _, ttl, _ = cut(element, " TTL "); strings.HasPrefix(element, "PROJECTION ") {
			expressions = append(expressions, element)
		}
		expressions = append(expressions, ttl)
	}
	return strings.TrimSpace(strings.Join(expressions, " "))
}

func tupleMembers(sql string) []string {
	if head, members, tail := splitCall(sql); (head == "" || head == "tuple") && tail == "" {
		return members
	}
	return []string{sql}
}

var volatileFunction = regexp.MustCompile(
	`(?i)^(rand|generate|now|today|yesterday|current_?(date|timestamp)|UTC_?timestamp|rowNumberIn|blockNumber|hostName|serverUUID)`)

// isVolatile reports whether an expression can give another value when the same rows come again,
// by itself or through the default of a column.
func (d *definition) isVolatile(sql string) bool {
	seen := map[string]bool{}
	for pending := []string{sql}; len(pending) > 0; pending = pending[1:] {
		names, functions := mentions(pending[0])
		if slices.ContainsFunc(functions, volatileFunction.MatchString) {
			return true
		}
		for _, name := range names {
			if column, ok := d.column(name); ok && !seen[name] {
				seen[name] = true
				pending = append(pending, column.DefaultExpression)
			}
		}
	}
	return false
}
