// Package mapping turns OTLP wire bytes into segments of Native columns, by a table's mapping and
// the types that its columns have on the server.
package mapping

import (
	"cmp"
	"errors"
	"math"
	"sync"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows"
)

// The reasons in Output.Skipped.
const (
	// SkippedEmpty counts metrics without points and profiles without samples.
	SkippedEmpty = "no_data"
	// SkippedUnmapped counts the points of a metric type that no table takes.
	SkippedUnmapped = "no_table"
	// SkippedExpired counts the rows that are past their table's TTL. They are in the segments,
	// and ClickHouse deletes them.
	SkippedExpired = "expired"
)

// keptScratchBytes bounds the working buffers that wait for the next payload at nobody's expense.
const keptScratchBytes = 8 << 20

// A Table is a mapping and the schema of its table.
type Table struct {
	Mapping Mapping
	Schema  *schema.Schema
}

// A Plan maps the payloads of one signal. It is safe for concurrent use.
type Plan struct {
	catalog *reader.Catalog
	tables  []*tablePlan
	// takers are the indexes of the tables that take an item, by its metric type.
	takers [][]int
	// constants are the names that the tables use.
	constants []string
	workers   sync.Pool
}

// Input is what a mapping needs besides the payload.
type Input struct {
	Constants  map[string]string
	ReceivedAt time.Time
	// MaxRows and MaxOutputBytes bound the rows of all tables together, the latter with every shared
	// value written out. 0 sets no bound.
	MaxRows        int
	MaxOutputBytes int
	// MaxPartitions bounds the distinct partitions that the rows of one table fall into. 0 sets no bound.
	MaxPartitions int
	// SkipBadItems leaves an item out of every table if one of them cannot take a value of it, or of
	// its resource or scope. Damaged wire bytes and bad constants still fail the payload.
	SkipBadItems bool
}

// Output is a payload's rows.
type Output struct {
	Segments []rows.Segment
	// Skipped counts what leaves no row, by reason. It is nil if there is nothing to count.
	Skipped map[string]int
	// Rejected lists the first 1,000 items that SkipBadItems left out, and RejectedItems counts them
	// all. The other rows have the Item that they would have if none were left out.
	Rejected      []protocol.Rejection
	RejectedItems int
}

// Compile makes the plan for the tables of one signal, and ignores the others. A table that cannot
// take its mapping gives a *protocol.Error with the code Misconfigured.
func Compile(signal protocol.Signal, tables []Table) (*Plan, error) {
	p := &Plan{catalog: reader.CatalogOf(signal), takers: make([][]int, len(reader.MetricTypes))}
	if p.catalog == nil {
		return nil, protocol.Errorf(protocol.BadPayload, "unknown signal %.40q; use one of %v", signal, protocol.Signals)
	}
	for _, t := range tables {
		if t.Mapping.Signal != signal {
			continue
		}
		compiled, err := compileTable(p, t)
		if err != nil {
			return nil, protocol.Errorf(protocol.Misconfigured, "table %s: %v", t.Mapping.Table, err)
		}
		for i, metricType := range reader.MetricTypes {
			if t.Mapping.Takes(metricType) {
				p.takers[i] = append(p.takers[i], len(p.tables))
			}
		}
		p.tables = append(p.tables, compiled)
	}
	if len(p.tables) == 0 {
		return nil, protocol.Errorf(protocol.Misconfigured, "no table takes %s", signal)
	}
	return p, nil
}

// Map checks a whole payload and makes its rows, in memory of the account. They do not refer to
// wire. An error holds a *protocol.Error or is memory.ErrNoRoom, and leaves the account to be closed.
func (p *Plan) Map(wire []byte, account *memory.Account, in Input) (Output, error) {
	in.MaxRows = cmp.Or(in.MaxRows, math.MaxInt32)
	in.MaxOutputBytes = cmp.Or(in.MaxOutputBytes, math.MaxInt)
	out, err := p.mapWith(account, func(w *worker) (Output, error) {
		w.reader.NoteBadIDs = false
		return w.run(wire, account, in, w)
	})
	if _, badValue := errors.AsType[reader.ValueError](err); badValue && in.SkipBadItems {
		return p.mapGoodItems(wire, account, in)
	}
	return out, err
}

// mapWith lends run a worker, whose buffers grow at the account's expense.
func (p *Plan) mapWith(account *memory.Account, run func(*worker) (Output, error)) (Output, error) {
	w, _ := p.workers.Get().(*worker)
	if w == nil {
		w = newWorker(p)
	}
	w.meter.Open(account)
	out, err := run(w)
	held := w.meter.Close()
	// After a failure the buffers may be in any state.
	if err == nil && held <= keptScratchBytes {
		p.workers.Put(w)
	}
	return out, err
}
