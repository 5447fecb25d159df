package catalog

import (
	"regexp"
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

var (
	volatileFunction = regexp.MustCompile(
		`(?i)^(rand|generate|now|today|yesterday|current_?(date|timestamp)|curdate|localtime|UTC_?timestamp|rowNumberIn|blockNumber|hostName|serverUUID)`)
	// bareClock is a function that needs no brackets. A column of the same name hides it.
	bareClock = regexp.MustCompile(`(?i)^(now|today|current_date|current_timestamp|curdate|localtime|localtimestamp)$`)
	// choosingFunction is an aggregate that picks one row's value, which may then decide a partition.
	choosingFunction = regexp.MustCompile(`(?i)^(min|max|any|arg|first_value|last_value)`)
)

// A volatility reports whether a column can have another value when the same rows come again.
type volatility func(column string) bool

func steady(string) bool { return false }

func calls(sql string, function *regexp.Regexp) bool {
	_, functions := sqltext.Words(sql)
	return slices.ContainsFunc(functions, function.MatchString)
}

// isVolatile reports whether an expression can give another value when the same rows come again: by
// itself, through the default of a column, or through a column that is inserted so.
func (d *definition) isVolatile(sql string, inserted volatility) bool {
	seen := map[string]bool{}
	for pending := []string{sql}; len(pending) > 0; pending = pending[1:] {
		if calls(pending[0], volatileFunction) {
			return true
		}
		names, _ := sqltext.Words(pending[0])
		for _, name := range names {
			column := d.column(name)
			if column == nil && bareClock.MatchString(name) {
				return true
			}
			if column == nil || seen[name] {
				continue
			}
			if inserted(name) {
				return true
			}
			seen[name] = true
			pending = append(pending, column.DefaultExpression)
		}
	}
	return false
}

// query returns the SELECT of a view.
func (d *definition) query() string {
	_, query, _ := sqltext.Cut(d.create, " AS ")
	return query
}

// selected returns the volatility of the columns that a view selects, from that of its source's.
func (d *definition) selected(source volatility) volatility {
	with, rest, _ := sqltext.Cut(d.query(), "SELECT ")
	list, from, _ := sqltext.Cut(strings.TrimPrefix(rest, "DISTINCT "), " FROM ")
	// A filter on the time changes no row's partition.
	if !strings.Contains(sqltext.Outline(from), " UNION ") {
		from, _, _ = sqltext.Cut(from, " WHERE ")
	}
	if _, changed, found := sqltext.Cut(list, " REPLACE "); found {
		with += " " + changed
	}
	if isVolatileSQL(with+" "+from, source) {
		// Which columns these values reach is not worked out.
		return func(string) bool { return true }
	}

	aliases := map[string]string{}
	for _, item := range sqltext.List(list) {
		if expression, alias, found := sqltext.Cut(item, " AS "); found {
			aliases[sqltext.Unquote(alias)] = expression
		}
	}
	return func(column string) bool { return isVolatileAlias(column, aliases, source, 0) }
}

func isVolatileSQL(sql string, columns volatility) bool {
	names, _ := sqltext.Words(sql)
	return calls(sql, volatileFunction) || slices.ContainsFunc(names, columns)
}

// isVolatileAlias follows aliases. Within its own expression, an alias means the source's column.
func isVolatileAlias(name string, aliases map[string]string, source volatility, depth int) bool {
	expression, isAlias := aliases[name]
	if !isAlias || depth > len(aliases) {
		return source(name)
	}
	return isVolatileSQL(expression, func(used string) bool {
		if used == name {
			return source(name)
		}
		return isVolatileAlias(used, aliases, source, depth+1)
	})
}
