package mapping

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/derive"
	"outrigger/sidecar/internal/rows/expr"
)

// A partitionPart is a derive.Part, compiled.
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
				t.constantPart = derive.Mix(t.constantPart, part.value(w, &t.periods[i]))
			}
		}
	}
	partition := t.constantPart
	for i := range t.plan.partition {
		if part := &t.plan.partition[i]; !part.constant {
			partition = derive.Mix(partition, part.value(w, &t.periods[i]))
		}
	}
	return int64(partition)
}

func (c *compiler) compilePartition() {
	for _, part := range c.derived.Parts() {
		if b := c.filled[part.Column]; part.Period != nil {
			c.addTimePart(b, c.zone(part.Zone), part.Period)
		} else if b.source.Op != expr.UUIDOp {
			c.addBarePart(b)
		}
	}
}

func (c *compiler) addPart(b *binding, value func(*worker, *period) uint64) {
	c.load(b.source)
	c.table.partition = append(c.table.partition, partitionPart{constant: b.source.Level() == reader.Call, value: value})
}

func (c *compiler) addBarePart(b *binding) {
	typ := b.typ.Plain()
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
