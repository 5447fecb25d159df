package mapping

import (
	"math"
	"slices"
	"time"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/value"
)

// moment reads a time. An absent one is the start of 1970.
func (b *binding) moment(v reader.Value, zone *time.Location) time.Time {
	switch v.Kind {
	case reader.Absent:
		return time.Unix(0, 0)
	case reader.Time:
		return time.Unix(int64(v.Number/1e9), int64(v.Number%1e9))
	}
	written, err := value.ParseTime(b.shortText(v), value.NoOrder)
	b.check(err)
	moment, err := written.In(zone)
	b.check(err)
	return moment
}

func (b *binding) rejectTime(first, last int64) {
	b.check(value.Span{First: first, Last: last}.Outside())
}

// lastSafeSecond is the latest time that the table's expressions don't wrap: they go through DateTime.
func (b *binding) lastSafeSecond() int64 {
	table := b.compiler.schema
	last := min(value.LastKeptSecond(table, b.name), value.LastSecond)
	inComputed := slices.ContainsFunc(table.Computed, func(e schema.Expression) bool { return value.Mentions(table, e.SQL, b.name) })
	if inComputed || value.Mentions(table, table.PartitionKey, b.name) {
		return min(last, math.MaxUint32)
	}
	return last
}

func (b *binding) timeWord(typ *column.Type, kind reader.Kind) word {
	b.need(kind, reader.Time, reader.Text)
	zone := b.compiler.zone(typ.Zone)
	last := min(b.lastSafeSecond(), value.SpanOf(typ).Last)
	// Nanoseconds past 63 bits are a negative time that has wrapped, whatever the type could hold.
	lastNanos := uint64(min(last, math.MaxInt64/1_000_000_000-1))*1e9 + 999_999_999
	tick := uint64(math.Pow10(9 - typ.Digits))
	return func(v reader.Value) uint64 {
		if v.Kind == reader.Time {
			switch {
			case v.Number > lastNanos:
				b.rejectTime(0, int64(lastNanos/1e9))
			case tick == 1:
				return v.Number
			case tick == 1e9:
				return v.Number / 1e9
			}
			return v.Number / tick
		}
		moment := b.moment(v, zone)
		if moment.Unix() < 0 || moment.Unix() > last {
			b.rejectTime(0, last)
		}
		return uint64(value.Ticks(moment, typ.Digits))
	}
}

// dateWord gives the day in the server's time zone, as toDate would.
func (b *binding) dateWord(typ *column.Type, kind reader.Kind) word {
	b.need(kind, reader.Time, reader.Text)
	zone := b.compiler.zone("")
	span := value.SpanOf(typ)
	first, last := span.First/value.DaySeconds, span.Last/value.DaySeconds
	if sqltext.Mentions(b.compiler.schema.TTL, b.name) {
		last = b.lastSafeSecond() / value.DaySeconds
	}
	return func(v reader.Value) uint64 {
		if v.Kind == reader.Absent {
			return 0
		}
		day := value.DayOf(b.moment(v, zone).In(zone))
		if v.Kind == reader.Time {
			day = max(day, 0) // west of Greenwich, 1970 began on the day before
		}
		if day < first || day > last || v.Kind == reader.Time && v.Number > math.MaxInt64 {
			b.rejectTime(first*value.DaySeconds, last*value.DaySeconds)
		}
		return uint64(day)
	}
}
