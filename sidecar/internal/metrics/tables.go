package metrics

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"outrigger/protocol"
)

const (
	// maxTables bounds the tables with series of their own. The rest count under (other).
	maxTables   = 512
	maxTriggers = 16
	// A table that has been quiet for forgetAfter gives up its place when another needs it.
	forgetAfter   = time.Hour
	maxLabelBytes = 200
)

// A Batch is an insert that ClickHouse holds.
type Batch struct {
	// Tenant is empty for the default one.
	Tenant, Table string
	// Trigger says why the batch left.
	Trigger     string
	Rows, Bytes int
	// Fill is the size as a share of the table's Compact limit.
	Fill                    float64
	Duration                time.Duration
	CompactParts, WideParts int
	MaybeDuplicated         bool
}

type tableID struct{ tenant, table string }

type tableCounts struct {
	protocol.TableStats
	byTrigger, byCode map[string]int64
	maybeDuplicated   int64
	used              time.Time
}

// Batch counts a written batch.
func (r *Recorder) Batch(batch Batch) {
	r.batchBytes.Observe(float64(batch.Bytes))
	r.batchRows.Observe(float64(batch.Rows))
	r.batchFill.Observe(batch.Fill)
	r.flushDuration.Observe(batch.Duration.Seconds())

	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.table(batch.Tenant, batch.Table)
	counts.Batches++
	counts.Rows += int64(batch.Rows)
	counts.Bytes += int64(batch.Bytes)
	counts.Fill = batch.Fill
	counts.CompactParts += int64(batch.CompactParts)
	counts.WideParts += int64(batch.WideParts)
	addBounded(counts.byTrigger, batch.Trigger, 1, maxTriggers)
	if batch.MaybeDuplicated {
		counts.maybeDuplicated++
	}
}

// Retry counts a further attempt at a batch.
func (r *Recorder) Retry(tenant, table string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table(tenant, table).Retries++
}

// BatchFailed counts a batch that was given up.
func (r *Recorder) BatchFailed(tenant, table string, code protocol.Code) {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := r.table(tenant, table)
	counts.Errors++
	counts.byCode[string(codes[indexOrLast(codes, code)])]++
}

// table returns the counts of a table. The caller holds mu.
func (r *Recorder) table(tenant, table string) *tableCounts {
	id, now := tableID{label(cmp.Or(tenant, protocol.DefaultTenant)), label(table)}, time.Now()
	if r.tables[id] == nil && len(r.tables) >= maxTables {
		maps.DeleteFunc(r.tables, func(_ tableID, counts *tableCounts) bool { return now.Sub(counts.used) > forgetAfter })
		if len(r.tables) >= maxTables {
			id = tableID{other, other}
		}
	}
	counts := r.tables[id]
	if counts == nil {
		id = tableID{strings.Clone(id.tenant), strings.Clone(id.table)}
		counts = &tableCounts{byTrigger: map[string]int64{}, byCode: map[string]int64{}}
		counts.Tenant, counts.Table = id.tenant, id.table
		r.tables[id] = counts
	}
	counts.used = now
	return counts
}

// label makes any name a valid label value of bounded length.
func label(name string) string {
	return strings.ToValidUTF8(name[:min(len(name), maxLabelBytes)], "\uFFFD")
}

// snapshot copies what mu guards, with the tables in order, so that a slow reader holds no lock.
func (r *Recorder) snapshot() (skipped map[string]int64, tables []tableCounts) {
	r.mu.Lock()
	for _, counts := range r.tables {
		copied := *counts
		copied.byTrigger, copied.byCode = maps.Clone(counts.byTrigger), maps.Clone(counts.byCode)
		tables = append(tables, copied)
	}
	skipped = maps.Clone(r.skipped)
	r.mu.Unlock()
	slices.SortFunc(tables, func(a, b tableCounts) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Table, b.Table))
	})
	return skipped, tables
}
