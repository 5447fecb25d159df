package mapping

import (
	"math"
	"slices"
	"strings"
	"time"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/otlp/reader"
)

const (
	daySeconds = 24 * 60 * 60
	// lastSecond is the end of 2299, where Date32 and DateTime64 end.
	lastSecond = 10413791999
	// lastExpiringSecond, the end of 2095, leaves a TTL ten years before DateTime wraps to 1970,
	// which would delete the row at once.
	lastExpiringSecond = 3976214399
)

// timeLayouts are the ways to write a time as text. Those without an offset are in the column's zone.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly}

// moment reads a time. An absent one is the start of 1970.
func (b *binding) moment(v reader.Value, zone *time.Location) time.Time {
	switch v.Kind {
	case reader.Absent:
		return time.Unix(0, 0)
	case reader.Time:
		return time.Unix(int64(v.Number/1e9), int64(v.Number%1e9))
	}
	text := strings.Replace(b.shortText(v), " ", "T", 1)
	for _, layout := range timeLayouts {
		if moment, err := time.ParseInLocation(layout, text, zone); err == nil {
			return moment
		}
	}
	b.reject("it is not a time such as 2030-01-31 or 2030-01-31T12:00:00Z")
	return time.Time{}
}

func (b *binding) rejectTime(first, last int64) {
	b.reject("the time is outside %s to %s",
		time.Unix(first, 0).UTC().Format(time.DateOnly), time.Unix(last, 0).UTC().Format(time.DateOnly))
}

// lastSafeSecond is the latest time that the table's expressions don't wrap: they go through DateTime.
func (b *binding) lastSafeSecond() int64 {
	names := []string{b.name}
	for _, live := range b.compiler.schema.Columns {
		if sqltext.Mentions(live.DefaultExpression, b.name) {
			names = append(names, live.Name)
		}
	}
	mentions := func(sql string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return sqltext.Mentions(sql, name) })
	}
	switch {
	case mentions(b.compiler.schema.TTL) && strings.Contains(b.compiler.schema.TTL, "+"):
		return lastExpiringSecond
	case mentions(b.compiler.schema.TTL) || mentions(b.compiler.schema.PartitionKey) ||
		slices.ContainsFunc(b.compiler.schema.Computed, func(e schema.Expression) bool { return mentions(e.SQL) }):
		return math.MaxUint32
	default:
		return lastSecond
	}
}

func (b *binding) timeWord(typ *column.Type, kind reader.Kind) word {
	b.need(kind, reader.Time, reader.Text)
	zone, last := b.compiler.zone(typ.Zone), b.lastSafeSecond()
	if typ.Width == 4 {
		last = min(last, math.MaxUint32)
	}
	// Nanoseconds past 63 bits are a negative time that has wrapped, whatever the type could hold.
	lastNanos := uint64(min(last, math.MaxInt64/1_000_000_000-1))*1e9 + 999_999_999
	if typ.Digits == 9 {
		last = int64(lastNanos / 1e9)
	}
	perSecond, tick := uint64(math.Pow10(typ.Digits)), uint64(math.Pow10(9-typ.Digits))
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
		return uint64(moment.Unix())*perSecond + uint64(moment.Nanosecond())/tick
	}
}

// dateWord gives the day in the server's time zone, as toDate would.
func (b *binding) dateWord(typ *column.Type, kind reader.Kind) word {
	b.need(kind, reader.Time, reader.Text)
	zone := b.compiler.zone("")
	first := int64(0)
	last := int64(math.MaxUint16)
	if typ.Width == 4 {
		first, last = time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC).Unix()/daySeconds, lastSecond/daySeconds
	}
	if sqltext.Mentions(b.compiler.schema.TTL, b.name) {
		last = b.lastSafeSecond() / daySeconds
	}
	return func(v reader.Value) uint64 {
		if v.Kind == reader.Absent {
			return 0
		}
		day := dayOf(b.moment(v, zone).In(zone))
		if v.Kind == reader.Time {
			day = max(day, 0) // west of Greenwich, 1970 began on the day before
		}
		if day < first || day > last || v.Kind == reader.Time && v.Number > math.MaxInt64 {
			b.rejectTime(first*daySeconds, last*daySeconds)
		}
		return uint64(day)
	}
}

// dayOf counts the days from 1970 to a time's own date.
func dayOf(moment time.Time) int64 {
	year, month, day := moment.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / daySeconds
}
