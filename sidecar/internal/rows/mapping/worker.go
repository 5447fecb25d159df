package mapping

import (
	"slices"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/block"
)

const (
	// segmentBytes is where a segment is cut, so that its streams stay in the CPU's cache.
	segmentBytes = 512 << 10
	// A builder's size is looked at after checkBytes of payload, with rowCheckBytes for each row.
	checkBytes    = 32 << 10
	rowCheckBytes = 128
	// maxDrafts bounds the partitions of a table that are being filled at once.
	maxDrafts = 256
)

// A worker maps one payload at a time, and keeps its buffers for the next.
type worker struct {
	plan   *Plan
	meter  scratch.Meter
	reader *reader.Reader
	tables []tableState

	// Of the payload in hand.
	account     *memory.Account
	in          Input
	out         Output
	constants   []reader.Value
	rows, bytes int

	// draft receives the row in hand, and streams are its streams.
	draft   *draft
	streams []block.Stream
	// generations counts the segments begun, so that dictionary ids of an earlier one are not reused.
	generations uint64
	// cell, id and text hold one value on its way to a stream.
	cell [32]byte
	id   [16]byte
	text []byte
}

// A tableState is the segments that a table has in the making.
type tableState struct {
	plan *tablePlan
	// items counts the payload's items for this table, and hasRows is set once one has made a row.
	items   int
	hasRows bool
	// drafts[:open] are in use, and current took the last row.
	drafts  []*draft
	open    int
	current *draft
	// partitions are those that the payload has met, if Input bounds them.
	partitions map[int64]struct{}
	// constantPart is what the call's constants add to the partition.
	constantPart uint64
	periods      []period
	deadline     deadline
}

// A draft is a segment in the making.
type draft struct {
	builder    *block.Builder
	partition  int64
	generation uint64
	// version and sharing are the reader's Version and Identity at the last row.
	version uint64
	sharing [reader.Item]uint64
	// stored has the identity of each shared value, and recent its index by a hash of the identity.
	stored [reader.Item][]uint64
	recent [reader.Item][128]uint32
	// enumIDs remembers the dictionary id of each value of each enum, or 0.
	enumIDs []uint32
	// unchecked counts towards the next look at the size, and firstBytes is that of the first row.
	unchecked, firstBytes int
}

func newWorker(p *Plan) *worker {
	w := &worker{plan: p, tables: make([]tableState, len(p.tables)), constants: make([]reader.Value, len(p.constants))}
	w.reader = reader.NewReader(p.catalog, &w.meter)
	for i, t := range p.tables {
		w.tables[i] = tableState{plan: t, partitions: map[int64]struct{}{}, periods: make([]period, len(t.partition))}
	}
	return w
}

func (w *worker) start(account *memory.Account, in Input) {
	w.account = account
	w.in = in
	w.rows = 0
	w.bytes = 0
	for i, name := range w.plan.constants {
		w.constants[i] = reader.Value{}
		if value, ok := in.Constants[name]; ok {
			w.constants[i] = textValue([]byte(value))
		}
	}
}

// run maps the items that the visitor passes on to the worker. The visitor may be the worker itself.
func (w *worker) run(wire []byte, account *memory.Account, in Input, visitor reader.Visitor) (Output, error) {
	w.start(account, in)
	err := w.reader.Walk(wire, in.MaxOutputBytes, visitor)
	if err == nil {
		err = scratch.Try(func() {
			for i := range w.tables {
				w.sealAll(&w.tables[i])
				w.tables[i].items = 0
				w.tables[i].hasRows = false
				clear(w.tables[i].partitions)
			}
		})
	}
	if err != nil {
		// Another walk may follow, which needs the room.
		for _, segment := range slices.Backward(w.out.Segments) {
			segment.(*block.Segment).Free(account)
		}
		return Output{}, err
	}
	out := w.out
	w.account = nil
	w.in = Input{}
	w.out = Output{}
	return out, nil
}

// Empty implements reader.Visitor.
func (w *worker) Empty() { w.skip(SkippedEmpty) }

func (w *worker) skip(reason string) {
	if w.out.Skipped == nil {
		w.out.Skipped = map[string]int{}
	}
	w.out.Skipped[reason]++
}

// Item implements reader.Visitor.
func (w *worker) Item(metricType, wireBytes int) {
	takers := w.plan.takers[metricType]
	if len(takers) == 0 {
		w.skip(SkippedUnmapped)
	}
	for _, i := range takers {
		w.addRow(&w.tables[i], wireBytes)
	}
}

func (w *worker) countRow() {
	w.rows++
	if w.rows > w.in.MaxRows {
		w.tooManyRows()
	}
}

func (w *worker) tooManyRows() {
	scratch.Abort(protocol.Errorf(protocol.TooLarge,
		"the payload makes more than %d rows; send smaller requests or raise max-rows", w.in.MaxRows))
}

func (w *worker) countOutput(bytes int) {
	w.bytes += bytes
	if w.bytes > w.in.MaxOutputBytes {
		scratch.Abort(reader.TooMuchOutput(w.in.MaxOutputBytes))
	}
}

func (w *worker) addRow(t *tableState, wireBytes int) {
	w.countRow()
	for _, level := range t.plan.loads {
		w.reader.Load(level)
	}
	partition := w.partitionOf(t)
	if t.current == nil || t.current.partition != partition {
		t.current = w.draftFor(t, partition)
	}
	d := t.current
	if w.draft != d {
		w.draft, w.streams = d, d.builder.Streams
	}
	if d.version != w.reader.Version {
		w.share(t, d)
	}
	w.writeItem(t.plan)
	if t.plan.expiry != nil {
		w.countExpired(t)
	}
	d.builder.EndRow(t.items)
	t.items++
	t.hasRows = true
	d.unchecked += wireBytes + rowCheckBytes
	if d.unchecked >= checkBytes {
		w.checkSize(t, d)
	}
}

// writeItem adds the item's own values to the draft.
func (w *worker) writeItem(table *tablePlan) {
	for _, write := range table.writers[reader.Item] {
		write(w)
	}
	for i := range table.lists {
		list, count := &table.lists[i], 0
		if w.reader.Has(list.list) {
			for elements := w.reader.Elements(list.list); w.reader.Next(&elements); count++ {
				for _, write := range list.writers {
					write(w)
				}
			}
		}
		w.streams[list.offsets].PutCount(count)
	}
}

// writeShared adds the values of the item's call, resource, scope or group to the draft.
func (w *worker) writeShared(table *tablePlan, level reader.Level) {
	w.reader.Load(level)
	for _, write := range table.writers[level] {
		write(w)
	}
}

// share brings a draft's resource, scope and group up to the reader's.
func (w *worker) share(t *tableState, d *draft) {
	d.version = w.reader.Version
	for level := range reader.Item {
		identity := w.reader.Identity[level]
		if identity == d.sharing[level] || len(t.plan.writers[level]) == 0 {
			continue
		}
		d.sharing[level] = identity
		recent, stored := &d.recent[level][identity*0x9e3779b97f4a7c15>>57], d.stored[level]
		if int(*recent) >= len(stored) || stored[*recent] != identity {
			*recent, d.stored[level] = uint32(len(stored)), append(scratch.Reserve(&w.meter, stored, 1), identity)
			w.writeShared(t.plan, level)
			if level == reader.Resource {
				d.unchecked += checkBytes / 4
			}
		}
		d.builder.Share(int(level), int(*recent))
	}
}

func (w *worker) checkSize(t *tableState, d *draft) {
	size := d.builder.Bytes()
	d.unchecked = 0
	if d.builder.Rows() == 1 {
		d.firstBytes = size
	}
	// Each segment repeats its resource, so one with a huge resource is made longer.
	if size >= min(segmentBytes, 4*segmentBytes/t.open)+min(4*d.firstBytes, d.firstBytes+8*segmentBytes) {
		w.seal(d)
		w.begin(d, d.partition)
	}
}

func (w *worker) draftFor(t *tableState, partition int64) *draft {
	for _, d := range t.drafts[:t.open] {
		if d.partition == partition {
			return d
		}
	}
	w.countPartition(t, partition)
	if t.open == maxDrafts {
		w.sealAll(t)
	}
	if t.open == len(t.drafts) {
		t.drafts = append(t.drafts, &draft{builder: block.NewBuilder(t.plan.layout, &w.meter), enumIDs: make([]uint32, t.plan.enumIDs)})
	}
	d := t.drafts[t.open]
	t.open++
	w.begin(d, partition)
	return d
}

// countPartition refuses the payload at one partition too many. A partition can come twice, as its
// draft may have been sealed meanwhile.
func (w *worker) countPartition(t *tableState, partition int64) {
	if w.in.MaxPartitions == 0 {
		return
	}
	t.partitions[partition] = struct{}{}
	if len(t.partitions) > w.in.MaxPartitions {
		scratch.Abort(protocol.Errorf(protocol.TooLarge,
			"the payload's rows fall into more than %d partitions of table %s; check their timestamps, send fewer partitions at a time, or partition the table more coarsely",
			w.in.MaxPartitions, t.plan.layout.Table()))
	}
}

func (w *worker) begin(d *draft, partition int64) {
	d.builder.Reset()
	clear(d.enumIDs)
	w.generations++
	d.partition = partition
	d.generation = w.generations
	d.version = 0
	d.sharing = [reader.Item]uint64{}
	d.unchecked = checkBytes
	for level := range d.stored {
		d.stored[level] = d.stored[level][:0]
	}
}

func (w *worker) sealAll(t *tableState) {
	for _, d := range t.drafts[:t.open] {
		w.seal(d)
	}
	t.open, t.current = 0, nil
}

func (w *worker) seal(d *draft) {
	if d.builder.Rows() == 0 {
		return
	}
	sealed, expandedBytes := d.builder.Seal(w.account, d.partition)
	w.out.Segments = append(w.out.Segments, sealed)
	w.countOutput(expandedBytes)
}
