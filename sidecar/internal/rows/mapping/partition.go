package mapping

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/expr"
)

// A partitionPart is a member of the partition key that we can compute. Leaving out the others
// joins some partitions in a batch, and never parts one.
type partitionPart struct {
	// constant is set if the part is the same for a whole call.
	constant bool
	value    func(*worker, *period) uint64
}

// A period remembers the value of a part for the times near the last one.
type period struct {
	quarterHour int64 // plus 1
	value       uint64
}

func (w *worker) partitionOf(t *tableState) int64 {
	if !t.hasRows {
		t.constantPart = 0
		for i, part := range t.plan.partition {
			if part.constant {
				t.constantPart = mix(t.constantPart, part.value(w, &t.periods[i]))
			}
		}
	}
	partition := t.constantPart
	for i := range t.plan.partition {
		if part := &t.plan.partition[i]; !part.constant {
			partition = mix(partition, part.value(w, &t.periods[i]))
		}
	}
	return int64(partition)
}

func mix(sum, part uint64) uint64 { return (sum^sum>>29)*0x9e3779b97f4a7c15 + part }

// calendar returns the function that numbers the periods into which a ClickHouse function puts
// times, or nil.
func calendar(function string) func(time.Time) int64 {
	switch function {
	case "toStartOfHour":
		return func(t time.Time) int64 { return dayOf(t)*24 + int64(t.Hour()) }
	case "toDate", "toDate32", "toYYYYMMDD", "toStartOfDay":
		return dayOf
	case "toMonday":
		return func(t time.Time) int64 { return (dayOf(t) + 3) / 7 }
	case "toStartOfWeek":
		return func(t time.Time) int64 { return (dayOf(t) + 4) / 7 }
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

func (c *compiler) compilePartition(sql string) {
	name, args := sqltext.Call(sql)
	if name == "" || name == "tuple" {
		for _, arg := range args {
			c.compilePartition(arg)
		}
		return
	}
	if b := c.filled[sqltext.Name(name)]; b != nil && args == nil {
		c.addBarePart(b)
	} else if live := c.schema.Column(sqltext.Name(name)); live != nil && args == nil && !sqltext.Mentions(live.DefaultExpression, live.Name) {
		if column.Parse(live.Type).Class != column.DateTime {
			c.compilePartition(live.DefaultExpression)
		}
	} else if number := calendar(name); number != nil && len(args) > 0 {
		if b, zone := c.timeBehind(args[0]); b != nil {
			if named, ok := sqltext.Literal(args[len(args)-1]); ok {
				zone = named
			} else if len(args) > 1 {
				return
			}
			c.addTimePart(b, c.zone(zone), number)
		}
	}
}

// timeBehind returns the time column that an expression merely converts, and the expression's zone.
func (c *compiler) timeBehind(sql string) (b *binding, zone string) {
	name, args := sqltext.Call(sql)
	if (name == "toDateTime" || name == "toDateTime64" || name == "toDate") && len(args) > 0 {
		b, zone = c.timeBehind(args[0])
		if named, ok := sqltext.Literal(args[len(args)-1]); ok {
			zone = named
		}
		return b, zone
	}
	live := c.schema.Column(sqltext.Name(name))
	if live == nil || args != nil {
		return nil, ""
	}
	typ := column.Parse(live.Type).Plain()
	if typ.Class != column.DateTime && typ.Class != column.Date {
		return nil, ""
	}
	b = c.filled[live.Name]
	if b == nil && live.DefaultExpression != "" {
		b, zone = c.timeBehind(live.DefaultExpression)
		if typ.Class == column.Date {
			return b, zone
		}
	}
	return b, typ.Zone
}

func (c *compiler) addPart(b *binding, value func(*worker, *period) uint64) {
	c.load(b.source)
	c.table.partition = append(c.table.partition, partitionPart{constant: b.source.Level() == reader.Call, value: value})
}

func (c *compiler) addBarePart(b *binding) {
	typ := b.typ.Plain()
	switch {
	case typ.Class == column.Date:
		c.addTimePart(b, c.zone(""), dayOf)
	case typ.Elements == nil && typ.Class != column.JSON && b.source.Op != expr.UUIDOp:
		get := b.getter(b.source, false)
		encode := b.cell(typ, b.source.Kind)
		if typ.Class == column.FixedString {
			encode = b.cell(&column.Type{Class: column.String}, b.source.Kind)
		}
		c.addPart(b, func(w *worker, _ *period) uint64 {
			if v := get(w); v.Kind != reader.Absent || typ.Class != column.Enum {
				return xxhash.Sum64(encode(w, v))
			}
			return 0
		})
	}
}

func (c *compiler) addTimePart(b *binding, zone *time.Location, number func(time.Time) int64) {
	get, ownZone := b.getter(b.source, false), c.zone(b.typ.Plain().Zone)
	c.addPart(b, func(w *worker, last *period) uint64 {
		// Every zone's offset is a multiple of a quarter of an hour.
		v := get(w)
		quarterHour := int64(v.Number/(15*60*1e9)) + 1
		if v.Kind != reader.Time {
			return uint64(number(b.moment(v, ownZone).In(zone)))
		}
		if quarterHour != last.quarterHour {
			*last = period{quarterHour, uint64(number(b.moment(v, ownZone).In(zone)))}
		}
		return last.value
	})
}
