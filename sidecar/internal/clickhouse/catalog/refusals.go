package catalog

import (
	"regexp"
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

var (
	plainEngine = regexp.MustCompile(`^(Replicated|Shared)?(Replacing)?MergeTree$`)
	plainIndex  = regexp.MustCompile(` TYPE (minmax|set|bloom_filter|ngrambf_v1|tokenbf_v1|text)\b`)
	// harmlessFunction takes any value of the types that it accepts.
	harmlessFunction = regexp.MustCompile(`^(lower|upper|length|mapKeys|mapValues|arrayElement|tuple|now|now64|(city|sip|xx)Hash\d+|toInterval\w+)$`)
	// timeFunction is harmless on times, but may be given a text to parse.
	timeFunction = regexp.MustCompile(`^to(Date|DateTime|UnixTimestamp|YYYYMM|YYYYMMDD|Monday|StartOf\w+)$`)
)

// takesParsedRows reports whether the table is expected to take each row that parses and meets its
// constraints. In doubt it says no, which costs only the server's memory.
func (d *definition) takesParsedRows() bool {
	if !plainEngine.MatchString(d.engine) || d.hasDeletionMark() {
		return false
	}
	if slices.ContainsFunc(sqltext.FirstList(d.create), canRefuse) {
		return false
	}
	ttl, _, _ := sqltext.Cut(d.clause("TTL"), " SETTINGS ")
	expressions := append(d.computed(), d.partitionKey, ttl)
	for _, c := range d.columns {
		expressions = append(expressions, c.DefaultExpression)
	}
	return !slices.ContainsFunc(expressions, d.canFail)
}

// hasDeletionMark reports whether a ReplacingMergeTree names a second column, which must be 0 or 1.
func (d *definition) hasDeletionMark() bool {
	engine, _, _ := sqltext.Cut(d.engineFull, " ")
	_, arguments := sqltext.Call(engine)
	columns := slices.DeleteFunc(arguments, func(argument string) bool { return strings.HasPrefix(argument, "'") })
	return len(columns) > 1
}

// canRefuse looks at one column, index or projection, for what computed leaves out.
func canRefuse(element string) bool {
	shape := sqltext.Outline(element)
	if strings.HasPrefix(shape, "INDEX ") {
		return !plainIndex.MatchString(shape) || strings.Contains(element, "processor")
	}
	return strings.HasPrefix(shape, "PROJECTION ") || strings.Contains(shape, " TTL ")
}

func (d *definition) canFail(sql string) bool {
	operators := sqltext.ReplaceWords(sql, func(string) string { return "" })
	if strings.ContainsAny(operators, "%/*") {
		return true
	}
	names, functions := sqltext.Words(sql)
	onTimes := !slices.ContainsFunc(names, func(name string) bool {
		c := d.column(name)
		return c != nil && !isTime(column.Parse(c.Type))
	})
	return slices.ContainsFunc(functions, func(function string) bool {
		return !harmlessFunction.MatchString(function) && (!onTimes || !timeFunction.MatchString(function))
	})
}

func isTime(t *column.Type) bool { return t.Class == column.Date || t.Class == column.DateTime }
