package lines

import (
	"cmp"
	"regexp"
	"time"

	"github.com/cespare/xxhash/v2"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/rows/derive"
	"outrigger/sidecar/internal/rows/value"
)

// A part is a derive.Part, compiled.
type part struct {
	column *columnPlan
	// period is nil if the part is the column's value.
	period func(time.Time) int64
	zone   *time.Location
	// If the row leaves the column out, its default is the time of source, or else the present. dayZone
	// is the zone in which that time becomes a Date.
	source  *columnPlan
	dayZone *time.Location
}

// A period remembers the value of a part for the times near the last one.
type period struct {
	known       bool
	quarterHour int64
	value       uint64
}

var present = regexp.MustCompile(`^(toDate\()?(now|now64|today)\(\d?\)\)?$`)

// compileParts leaves out a part whose default cannot be foreseen. A wrong guess would put rows of one
// partition in two batches, and lose their order.
func (l *Layout) compileParts(derived *derive.Table, byName map[string]*columnPlan) (err error) {
	for _, found := range derived.Parts() {
		p := part{column: byName[found.Column], period: found.Period}
		var dayZone string
		if p.column.computed {
			var source string
			source, dayZone = derived.TimeBehind(p.column.live.DefaultExpression)
			p.source = byName[source]
			foreseen := (p.source != nil && !p.source.computed) || present.MatchString(p.column.live.DefaultExpression)
			if p.period == nil || !foreseen {
				continue
			}
		}
		p.zone, err = value.Zone(l.table, found.Zone)
		if err == nil {
			p.dayZone, err = value.Zone(l.table, cmp.Or(dayZone, l.options.zone))
		}
		if err != nil {
			return err
		}
		l.parts = append(l.parts, p)
	}
	return nil
}

// partitionOfRow follows readRow.
func (r *reader) partitionOfRow() int64 {
	var partition uint64
	for i := range r.layout.parts {
		p := &r.layout.parts[i]
		if p.period == nil {
			partition = derive.Mix(partition, xxhash.Sum64(r.builder.Last(p.column.field.node)))
		} else {
			partition = derive.Mix(partition, r.periods[i].of(p, r.timeOf(p)))
		}
	}
	return int64(partition)
}

func (last *period) of(p *part, moment time.Time) uint64 {
	// Since 1980, every zone's offset is a multiple of a quarter of an hour.
	const year1980 = 315532800
	quarterHour := moment.Unix() / (15 * 60)
	if !last.known || quarterHour != last.quarterHour || moment.Unix() < year1980 {
		*last = period{true, quarterHour, uint64(p.period(moment.In(p.zone)))}
	}
	return last.value
}

// timeOf returns the time in a part's column. For a Date that is noon in the part's zone.
func (r *reader) timeOf(p *part) time.Time {
	c := p.column
	if !c.computed || r.given[c.index] == r.rowStamp {
		return r.lastTime(c.field, p.zone)
	}
	moment := r.now
	if p.source != nil {
		moment = r.lastTime(p.source.field, p.dayZone)
	}
	if c.field.typ.Class == column.Date {
		return noonOf(value.DayOf(moment.In(p.dayZone)), p.zone)
	}
	return moment
}

func (r *reader) lastTime(f *field, zone *time.Location) time.Time {
	count := f.scalar.Word(r.builder.Last(f.node))
	if f.typ.Class == column.Date {
		return noonOf(count, zone)
	}
	return value.MomentOf(count, f.typ.Digits)
}

func noonOf(day int64, zone *time.Location) time.Time {
	return time.Date(1970, time.January, 1+int(day), 12, 0, 0, 0, zone)
}
