package mapping

import (
	"regexp"
	"strconv"
	"time"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/otlp/reader"
)

// An expiry is a table's TTL, where that is a time column and an interval. Rows that are past it
// are counted, but still sent: a resent payload must number its rows as it did before, whatever
// the time is, and only the server's clock may decide what is deleted.
type expiry struct {
	column        *binding
	get           getter
	zone, ownZone *time.Location
	// byDay means that the rule looks only at the column's date.
	byDay bool
	// constant is set if the time is the same for a whole call.
	constant              bool
	months, days, seconds int
}

// deadline is what an expiry means for the payload in hand.
type deadline struct {
	// firstKept is the earliest time in the column that has not expired, in seconds.
	firstKept int64
	passed    bool
}

var ttlRule = regexp.MustCompile(`^(.+?)(?: \+ toInterval(\w+)\((\d+)\))?$`)

// compileExpiry returns nil unless one of the rules is of that form, without a condition.
func (c *compiler) compileExpiry(ttl string) *expiry {
	for _, rule := range sqltext.List(ttl) {
		match := ttlRule.FindStringSubmatch(rule)
		if match == nil {
			continue
		}
		name, zone := c.derived.TimeBehind(match[1])
		b := c.filled[name]
		if b == nil {
			continue
		}
		c.load(b.source)
		function, _ := sqltext.Call(match[1])
		count, _ := strconv.Atoi(match[3]) // 0 without an interval
		return &expiry{
			column: b, get: b.getter(b.source, false), zone: c.zone(zone), ownZone: c.zone(b.typ.Plain().Zone),
			byDay:    function == "toDate" || b.typ.Plain().Class == column.Date,
			constant: b.source.Level() == reader.Call,
			months:   count * map[string]int{"Month": 1, "Quarter": 3, "Year": 12}[match[2]],
			days:     count * map[string]int{"Day": 1, "Week": 7}[match[2]],
			seconds:  count * map[string]int{"Second": 1, "Minute": 60, "Hour": 60 * 60}[match[2]],
		}
	}
	return nil
}

func (e *expiry) firstKept(now time.Time) int64 {
	last := time.Unix(now.Unix()-int64(e.seconds), 0).In(e.zone).AddDate(0, -e.months, -e.days)
	if e.byDay {
		return time.Date(last.Year(), last.Month(), last.Day()+1, 0, 0, 0, 0, e.zone).Unix()
	}
	return last.Unix() + 1
}

// countExpired looks at the row that was just added to a table with an expiry.
func (w *worker) countExpired(t *tableState) {
	e, d := t.plan.expiry, &t.deadline
	if !t.hasRows {
		d.firstKept = e.firstKept(w.in.ReceivedAt)
	}
	if !t.hasRows || !e.constant {
		d.passed = e.column.moment(e.get(w), e.ownZone).Unix() < d.firstKept
	}
	if d.passed {
		w.skip(SkippedExpired)
	}
}
