package lines

import (
	"cmp"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/jsonscan"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/value"
)

const (
	// segmentBytes is the size at which a segment ends, which bounds a reader's buffers.
	segmentBytes = 1 << 20
	// sizeCheckRows is how often that is looked at.
	sizeCheckRows = 64
	// keptScratchBytes bounds the buffers that wait for the next call at nobody's expense.
	keptScratchBytes = 4 << 20
)

// A reader reads one body after another.
type reader struct {
	layout  *Layout
	meter   scratch.Meter
	builder *block.Builder
	streams []block.Stream
	scanner jsonscan.Scanner
	fault   Fault

	// rowStamp numbers the row in hand. named and given have, for each column, the last row that had its key,
	// and a value under it.
	rowStamp     int
	named, given []int
	// givenCount counts the columns that the row in hand has given under their own keys.
	givenCount int
	// segmentStamp is the first row of the segment in hand.
	segmentStamp int
	// follower has, by the number of a key or 0, the key that came next the last time.
	follower []*key
	periods  []period

	cell                    value.Cell
	unescaped, padded, json []byte
	path                    []byte
	// marks has a flag for each element of the tuples that are being read.
	marks []bool

	body
}

// body is what a reader knows of the body in hand.
type body struct {
	in      Input
	account *memory.Account
	// positions is nil if the rows are objects. Otherwise it has the key of each value.
	positions []*key
	now       time.Time
	partition int64
	// elsewhere are the rows of other partitions than the first, which are read again at the end.
	elsewhere   []laterRow
	segments    []rows.Segment
	outputBytes int
}

type laterRow struct {
	partition int64
	number    int
	text      []byte
}

// Read makes a body's rows, in memory of the account. They do not refer to the body. An error is Reject's, a
// *protocol.Error or memory.ErrNoRoom, and leaves the account to be closed.
func (l *Layout) Read(text []byte, account *memory.Account, in Input) ([]rows.Segment, error) {
	positions, err := l.positionsOf(in.Columns)
	if err != nil {
		return nil, err
	}
	r, _ := l.readers.Get().(*reader)
	if r == nil {
		r = &reader{layout: l}
	}
	r.body = body{in: in, account: account, positions: positions, now: time.Now()}
	r.meter.Open(account)
	err = scratch.Try(func() { r.readAll(text) })
	held := r.meter.Close()
	segments := r.segments
	// After a failure the buffers may be in any state.
	if err == nil && held <= keptScratchBytes {
		r.body = body{}
		r.scanner = jsonscan.Scanner{}
		l.readers.Put(r)
	}
	return segments, err
}

// positionsOf refuses a list of columns as the server would, with its codes.
func (l *Layout) positionsOf(columns []string) (positions []*key, err error) {
	for _, name := range columns {
		k := l.keys.byName[name]
		if k == nil {
			return nil, l.misfit(proto.ErrNoSuchColumnInTable, noSuchColumn([]byte(name)))
		}
		if slices.Contains(positions, k) {
			return nil, l.misfit(proto.ErrDuplicateColumn, "the columns name "+k.name+" twice")
		}
		positions = append(positions, k)
	}
	return positions, nil
}

func (l *Layout) misfit(code proto.Error, message string) error {
	refusal := protocol.Errorf(protocol.Misconfigured, "table %s: %s", l.table.Name, message)
	refusal.ClickHouseCode = int(code)
	return refusal
}

func (r *reader) prepare() {
	l := r.layout
	r.builder = block.NewBuilder(l.block, &r.meter)
	r.streams = r.builder.Streams
	r.named = make([]int, len(l.columns))
	r.given = make([]int, len(l.columns))
	r.follower = make([]*key, len(l.keys.byName)+1)
	r.periods = make([]period, len(l.parts))
}

// readAll reads most rows once: those that are in the first row's partition.
func (r *reader) readAll(text []byte) {
	if r.builder == nil {
		r.prepare()
	}
	r.beginSegment()
	isFirst := true
	err := eachRow(text, r.in.MaxRows, func(number int, row []byte) error {
		if !r.readRow(row) {
			r.builder.UndoRow()
			return r.in.Reject(number, r.fault)
		}
		partition := r.partitionOfRow()
		if isFirst {
			r.partition = partition
			isFirst = false
		}
		if partition == r.partition {
			r.endRow(number)
		} else {
			r.builder.UndoRow()
			r.elsewhere = scratch.Append(&r.meter, r.elsewhere, laterRow{partition, number, row})
		}
		return nil
	})
	if err != nil {
		scratch.Abort(err)
	}
	r.endSegment()
	r.readOtherPartitions()
}

func (r *reader) readOtherPartitions() {
	slices.SortStableFunc(r.elsewhere, func(a, b laterRow) int { return cmp.Compare(a.partition, b.partition) })
	partitions := 1
	for _, row := range r.elsewhere {
		if row.partition != r.partition {
			r.endSegment()
			r.partition = row.partition
			partitions++
		}
		if partitions > r.in.MaxPartitions {
			scratch.Abort(protocol.Errorf(protocol.TooLarge,
				"the rows fall into more than %d partitions of the table %s; send fewer partitions at a time", r.in.MaxPartitions, r.layout.Table()))
		}
		r.readRow(row.text) // it has passed once
		r.endRow(row.number)
	}
	r.endSegment()
}

func (r *reader) endRow(number int) {
	r.builder.EndRow(number)
	if r.builder.Rows()%sizeCheckRows == 0 && r.builder.Bytes() >= segmentBytes {
		r.endSegment()
	}
}

func (r *reader) beginSegment() {
	r.builder.Reset()
	r.segmentStamp = r.rowStamp + 1
}

func (r *reader) endSegment() {
	if r.builder.Rows() > 0 {
		sealed, expandedBytes := r.builder.Seal(r.account, r.partition)
		r.segments = append(r.segments, &segment{Segment: sealed, layout: r.layout, given: r.givenColumns()})
		r.outputBytes += expandedBytes
	}
	if r.outputBytes > r.in.MaxOutputBytes {
		scratch.Abort(protocol.Errorf(protocol.TooLarge,
			"with the columns that they leave out, the rows take more than %d bytes (--max-output-bytes)", r.in.MaxOutputBytes))
	}
	r.beginSegment()
}

// givenColumns may count one that only a row had which was taken back. That costs no more than its zeros.
func (r *reader) givenColumns() columnSet {
	set := newColumnSet(len(r.given))
	for index, stamp := range r.given {
		if stamp >= r.segmentStamp {
			set.add(index)
		}
	}
	return set
}
