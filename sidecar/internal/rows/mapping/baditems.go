package mapping

import (
	"strings"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/reader"
)

const (
	maxListedItems  = 1000
	maxMessageBytes = 220
)

// mapGoodItems maps a payload that has a bad value. A row cannot be taken back from its streams, so
// one walk finds the bad items, and a second maps the others.
func (p *Plan) mapGoodItems(wire []byte, account *memory.Account, in Input) (Output, error) {
	c := &checker{worker: newWorker(p), verdicts: make([][reader.Item]verdict, len(p.tables))}
	w := c.worker
	w.meter.Open(account)
	defer w.meter.Close()
	w.start(account, in)
	w.reader.NoteBadIDs = true
	if err := w.reader.Walk(wire, in.MaxOutputBytes, c); err != nil {
		return Output{}, err
	}
	out, err := p.mapWith(account, func(w *worker) (Output, error) {
		w.reader.NoteBadIDs = true
		return w.run(wire, account, in, &sieve{worker: w, bad: c.bad})
	})
	if err != nil {
		return Output{}, err
	}
	out.Rejected = c.listed
	out.RejectedItems = len(c.bad)
	return out, nil
}

// A checker finds the bad items of a payload, by making each row and throwing it away.
type checker struct {
	worker *worker
	// verdicts has, by table, the last resource, scope and group, so that each is checked once.
	verdicts [][reader.Item]verdict
	// bad has the index of each bad item, in order.
	bad    []int32
	listed []protocol.Rejection
}

// A verdict says why a table cannot take the shared values of this identity. The cause is empty if it can.
type verdict struct {
	identity uint64
	cause    string
}

// Empty implements reader.Visitor.
func (c *checker) Empty() {}

// Item implements reader.Visitor.
func (c *checker) Item(metricType, _ int) {
	w := c.worker
	cause := w.reader.BadID()
	for _, table := range w.plan.takers[metricType] {
		w.countRow()
		if cause == "" {
			cause = c.checkRow(table)
		}
	}
	if cause == "" {
		return
	}
	index := w.reader.ItemIndex()
	c.bad = scratch.Append(&w.meter, c.bad, int32(index))
	if len(c.listed) < maxListedItems {
		c.listed = append(c.listed, protocol.Rejection{Index: index, Path: w.reader.ItemPath(), Message: shorten(cause)})
	}
}

// checkRow returns why a table cannot take the item, or nothing.
func (c *checker) checkRow(table int) string {
	w := c.worker
	t := &w.tables[table]
	w.draft = w.draftFor(t, 0)
	w.streams = w.draft.builder.Streams
	w.begin(w.draft, 0)
	for level := range reader.Item {
		if cause := c.checkShared(t.plan, level, &c.verdicts[table][level]); cause != "" {
			return cause
		}
	}
	for _, level := range t.plan.loads {
		w.reader.Load(level)
	}
	cause := w.reader.Try(func() { w.writeItem(t.plan) })
	// Such a table may read a large resource for every row, which only the limit on output bounds.
	if len(t.plan.loads) > 0 && cause == "" {
		w.countOutput(w.draft.builder.Bytes())
	} else if len(t.plan.loads) > 0 {
		w.countOutput(w.reader.SharedBytes())
	}
	return cause
}

func (c *checker) checkShared(table *tablePlan, level reader.Level, last *verdict) string {
	w := c.worker
	if last.identity == w.reader.Identity[level] {
		return last.cause
	}
	last.identity = w.reader.Identity[level]
	if level == reader.Call {
		// A bad constant is no item's fault, so it still fails the payload.
		w.writeShared(table, level)
	} else {
		last.cause = w.reader.Try(func() { w.writeShared(table, level) })
	}
	return last.cause
}

// shorten cuts the middle out of a long message, which starts with its source and ends with its reason.
func shorten(message string) string {
	const gap, endBytes = "...", 100
	if len(message) <= maxMessageBytes {
		return message
	}
	start := message[:maxMessageBytes-len(gap)-endBytes]
	return strings.ToValidUTF8(start+gap+message[len(message)-endBytes:], "")
}

// A sieve shows a worker the good items only.
type sieve struct {
	worker *worker
	// bad has the indexes of the bad items that are still to come.
	bad []int32
}

// Empty implements reader.Visitor.
func (s *sieve) Empty() { s.worker.Empty() }

// Item implements reader.Visitor.
func (s *sieve) Item(metricType, wireBytes int) {
	w := s.worker
	if len(s.bad) == 0 || int(s.bad[0]) != w.reader.ItemIndex() {
		w.Item(metricType, wireBytes)
		return
	}
	s.bad = s.bad[1:]
	// A bad item keeps its number, so that the others have theirs whatever a resend leaves out.
	for _, table := range w.plan.takers[metricType] {
		w.tables[table].items++
	}
}
