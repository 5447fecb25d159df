package derive

import (
	"time"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/value"
)

// A Part is a member of the partition key that can be computed from one column that is sent. Leaving out
// the others joins some partitions in a batch, and never parts one.
type Part struct {
	Column string
	// Period numbers the periods into which the part puts the column's times, on the clocks of Zone or else the
	// server's. It is nil if the part is the column's value itself.
	Period func(time.Time) int64
	Zone   string
}

// Mix adds a part's value to the number that stands for a partition.
func Mix(sum, part uint64) uint64 { return (sum^sum>>29)*0x9e3779b97f4a7c15 + part }

// Parts returns those of the table's partition key.
func (t *Table) Parts() []Part { return t.appendParts(nil, t.Schema.PartitionKey) }

func (t *Table) appendParts(parts []Part, sql string) []Part {
	name, args := sqltext.Call(sql)
	live := t.Schema.Column(sqltext.Name(name))
	switch {
	case name == "" || name == "tuple":
		for _, arg := range args {
			parts = t.appendParts(parts, arg)
		}
	case len(args) > 0:
		if part, ok := t.periodPart(name, args); ok {
			parts = append(parts, part)
		}
	case live == nil:
	case t.Sent(live.Name) != nil:
		parts = appendColumn(parts, live.Name, column.Parse(live.Type).Plain())
	case !sqltext.Mentions(live.DefaultExpression, live.Name) && column.Parse(live.Type).Class != column.DateTime:
		parts = t.appendParts(parts, live.DefaultExpression)
	}
	return parts
}

func appendColumn(parts []Part, name string, typ *column.Type) []Part {
	switch {
	case typ.Class == column.Date:
		return append(parts, Part{Column: name, Period: value.DayOf})
	case typ.Elements == nil && typ.Class != column.JSON && typ.Class != column.Other:
		return append(parts, Part{Column: name})
	}
	return parts
}

func (t *Table) periodPart(function string, args []string) (part Part, ok bool) {
	part.Period = calendar(function)
	part.Column, part.Zone = t.TimeBehind(args[0])
	zone, named := sqltext.Literal(args[len(args)-1])
	if named {
		part.Zone = zone
	}
	// Any other argument, such as a week's mode, may move the periods' bounds.
	isPlain := len(args) == 1 || (named && len(args) == 2)
	return part, part.Period != nil && part.Column != "" && isPlain
}

// calendar returns the function that numbers the periods into which a ClickHouse function puts
// times, or nil.
func calendar(function string) func(time.Time) int64 {
	switch function {
	case "toStartOfHour":
		return func(t time.Time) int64 { return value.DayOf(t)*24 + int64(t.Hour()) }
	case "toDate", "toDate32", "toYYYYMMDD", "toStartOfDay":
		return value.DayOf
	case "toMonday":
		return func(t time.Time) int64 { return (value.DayOf(t) + 3) / 7 }
	case "toStartOfWeek":
		return func(t time.Time) int64 { return (value.DayOf(t) + 4) / 7 }
	case "toYYYYMM", "toStartOfMonth":
		return func(t time.Time) int64 { return int64(t.Year()*12) + int64(t.Month()) }
	case "toStartOfQuarter":
		return func(t time.Time) int64 { return int64(t.Year()*4) + int64(t.Month()-1)/3 }
	case "toYear", "toStartOfYear":
		return func(t time.Time) int64 { return int64(t.Year()) }
	default:
		return nil
	}
}

// TimeBehind returns the time column that is sent and that an expression merely converts, or "", and the
// expression's zone.
func (t *Table) TimeBehind(sql string) (sent, zone string) {
	name, args := sqltext.Call(sql)
	if (name == "toDateTime" || name == "toDateTime64" || name == "toDate") && len(args) > 0 {
		sent, zone = t.TimeBehind(args[0])
		if named, ok := sqltext.Literal(args[len(args)-1]); ok {
			zone = named
		}
		return sent, zone
	}
	live := t.Schema.Column(sqltext.Name(name))
	if live == nil || args != nil {
		return "", ""
	}
	typ := column.Parse(live.Type).Plain()
	switch {
	case typ.Class != column.DateTime && typ.Class != column.Date:
		return "", ""
	case t.Sent(live.Name) != nil:
		return live.Name, typ.Zone
	case live.DefaultExpression == "":
		return "", ""
	}
	sent, zone = t.TimeBehind(live.DefaultExpression)
	if typ.Class == column.Date {
		return sent, zone
	}
	return sent, typ.Zone
}
