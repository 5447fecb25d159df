package value

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// DaySeconds is the length of a day in Unix time.
const DaySeconds = 24 * 60 * 60

// In Unix seconds.
const (
	// FirstSecond is the start of 1900, where Date32 begins.
	FirstSecond = -2208988800
	// LastSecond is the end of 2299, where it ends.
	LastSecond = 10413791999
	// The years 0 and 9999 bound a DateTime64.
	firstWideSecond, lastWideSecond = -62167219200, 253402300799
	// lastExpiringSecond, the end of 2095, leaves a TTL ten years before DateTime wraps to 1970,
	// which would delete the row at once.
	lastExpiringSecond = 3976214399
)

// What can be wrong with a time.
var (
	ErrNoTime        = errors.New("it is not a time such as 2030-01-31 or 2030-01-31T12:00:00Z")
	ErrNoSuchTime    = errors.New("the calendar has no such day or time")
	ErrSkippedTime   = errors.New("the clocks of the column's time zone skip that time")
	ErrDayOrMonth    = errors.New("it does not say whether the day or the month comes first; write 2030-01-31, or set date_time_input_format")
	ErrDayInTwoZones = errors.New("its day in UTC is not the day that it names; give the day alone")
)

// A Span is the times that a column takes, in Unix seconds.
type Span struct{ First, Last int64 }

// Outside returns the error for a time that is not within the span.
func (s Span) Outside() error {
	day := func(second int64) string { return time.Unix(second, 0).UTC().Format(time.DateOnly) }
	return fmt.Errorf("the time is outside %s to %s", day(s.First), day(s.Last))
}

// SpanOf returns the times that a Date or DateTime type holds.
func SpanOf(typ *column.Type) Span {
	switch {
	case typ.Class == column.Date && typ.Width == 2:
		return Span{0, (math.MaxUint16+1)*DaySeconds - 1}
	case typ.Class == column.Date:
		return Span{FirstSecond, LastSecond}
	case typ.Width == 4:
		return Span{0, math.MaxUint32}
	}
	most := math.MaxInt64/int64(math.Pow10(typ.Digits)) - 1
	return Span{max(firstWideSecond, -most), min(lastWideSecond, most)}
}

// Mentions reports whether an expression of a table reads a column, itself or through another's default.
func Mentions(table *schema.Schema, sql, name string) bool {
	return sqltext.Mentions(sql, name) || slices.ContainsFunc(table.Columns, func(other schema.Column) bool {
		return sqltext.Mentions(other.DefaultExpression, name) && sqltext.Mentions(sql, other.Name)
	})
}

// LastKeptSecond is the latest time in a column that the table's TTL does not wrap into the past.
func LastKeptSecond(table *schema.Schema, name string) int64 {
	switch {
	case !Mentions(table, table.TTL, name):
		return math.MaxInt64
	case strings.Contains(table.TTL, "+"):
		return lastExpiringSecond
	}
	return math.MaxUint32
}

// Zone returns the named time zone, or else the table's server's.
func Zone(table *schema.Schema, name string) (*time.Location, error) {
	name = cmp.Or(name, table.TimeZone)
	// ClickHouse has these beside the zones of the IANA.
	if fixed, err := time.Parse("Fixed/UTC-07:00:00", name); err == nil {
		_, offset := fixed.Zone()
		return time.FixedZone(name, offset), nil
	}
	return time.LoadLocation(name)
}

// DayOf counts the days from 1970 to a time's own date.
func DayOf(moment time.Time) int64 {
	_, offset := moment.Zone()
	return floorDiv(moment.Unix()+int64(offset), DaySeconds)
}

func floorDiv(a, b int64) int64 {
	if a < 0 {
		a -= b - 1
	}
	return a / b
}

// A Written time is one as its text has it.
type Written struct {
	// wall is its date and clock, as Unix seconds if that were UTC.
	wall  int64
	nanos int
	// offset is east of UTC, in seconds, if the text has one.
	offset    int
	hasOffset bool
}

// In returns the moment. A time without an offset is on the clocks of the zone and, where those go
// back, the earlier of the two.
func (w Written) In(zone *time.Location) (time.Time, error) {
	if w.hasOffset || zone == time.UTC {
		return time.Unix(w.wall-int64(w.offset), int64(w.nanos)), nil
	}
	// The offsets a day before and a day after are the only ones that can apply.
	for _, near := range [...]int64{w.wall - DaySeconds, w.wall + DaySeconds} {
		_, offset := time.Unix(near, 0).In(zone).Zone()
		moment := time.Unix(w.wall-int64(offset), int64(w.nanos))
		if _, actual := moment.In(zone).Zone(); actual == offset {
			return moment, nil
		}
	}
	return time.Time{}, ErrSkippedTime
}

// Day counts the days from 1970 to the date that is written. With an offset that must be the day in UTC too.
func (w Written) Day() (int64, error) {
	day := floorDiv(w.wall, DaySeconds)
	if day != floorDiv(w.wall-int64(w.offset), DaySeconds) {
		return 0, ErrDayInTwoZones
	}
	return day, nil
}

// Ticks returns a moment as a DateTime or DateTime64 counts it.
func Ticks(moment time.Time, digits int) int64 {
	return moment.Unix()*powersOfTen[digits] + int64(moment.Nanosecond())/powersOfTen[9-digits]
}

// MomentOf undoes Ticks.
func MomentOf(ticks int64, digits int) time.Time {
	seconds := floorDiv(ticks, powersOfTen[digits])
	return time.Unix(seconds, (ticks-seconds*powersOfTen[digits])*powersOfTen[9-digits])
}

var powersOfTen = [...]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}
