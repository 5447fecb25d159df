package reader

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/schema/fieldnum"
)

// summaryType is an index of MetricTypes.
const summaryType = 4

// A Visitor receives the items of a walk.
type Visitor interface {
	// Item is called while the reader stands on an item of the given size on the wire. metricType
	// is an index of MetricTypes, and 0 for other signals.
	Item(metricType, wireBytes int)
	// Empty is called for a metric without points or a profile without samples.
	Empty()
}

// A Reader walks payloads of one signal, one at a time, and keeps its buffers between them. Its
// methods fail by scratch.Abort.
type Reader struct {
	// Identity names the current resource, scope and group. Resources or scopes of one payload with
	// the same identity are equal, and no identity is used in two payloads.
	Identity [Item]uint64
	// Version changes whenever an identity does.
	Version uint64
	// NoteBadIDs lets a walk go on past an id of the wrong length, which BadID then reports.
	NoteBadIDs bool

	catalog *Catalog
	meter   *scratch.Meter
	wire    []byte
	visitor Visitor
	// budget is what spend has left of maxBytes.
	budget, maxBytes int

	records [Levels]record
	// serial changes whenever a record does.
	serial uint64
	// level, index, list and metricType say where the reader is.
	level      Level
	index      [Levels]int
	list       *List
	metricType int
	items      int
	// unread is set where a resource or scope is a repeat, whose fields are parsed only on demand.
	unread [Scope + 1]bool
	seen   [Scope + 1][64]seenHead
	// lists has the slots of the item's lists, and entered those that have been read.
	lists, entered uint32
	// badIDs describes the first bad id of a profile and of an item.
	badIDs [Item + 1]string
	// unknown is the number of an unknown field that might hold items.
	unknown int

	dictionary dictionary
	objects    objects
	text       []byte
	repaired   [traceIDBytes]byte
	// prefetched keeps the compiler from dropping the reads of prefetch.
	prefetched byte
}

type seenHead struct{ head, schemaURL, identity uint64 }

var headSeed = maphash.MakeSeed()

// NewReader returns a reader whose buffers grow at the meter's expense.
func NewReader(catalog *Catalog, meter *scratch.Meter) *Reader {
	return &Reader{catalog: catalog, meter: meter}
}

// Walk checks a whole request and shows its items to the visitor. Keys and dictionary entries
// may be read for up to maxBytes in all. An error that the visitor passes to scratch.Abort ends the walk
// and is returned; a *protocol.Error other than TooLarge gains the path of the item. The error is a
// ValueError if it is Rejected, or for a bad id.
func (r *Reader) Walk(wire []byte, maxBytes int, visitor Visitor) error {
	err := r.try(wire, maxBytes, visitor)
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*protocol.Error](err); ok && known.Code != protocol.TooLarge {
		located := protocol.Errorf(known.Code, "%s: %s", r.path(Resource, ""), known.Message)
		if known.Code == protocol.Rejected {
			return ValueError{located}
		}
		return located
	}
	defect, ok := errors.AsType[fault](err)
	if !ok {
		return err
	}
	cause := strings.TrimPrefix(r.path(Resource, defect.field)+": "+defect.cause, ": ")
	for _, signal := range protocol.Signals {
		other := NewReader(CatalogOf(signal), r.meter)
		if signal != r.catalog.signal && other.try(wire, maxBytes, nobody{}) == nil && other.items > 0 && other.unknown == 0 {
			return protocol.Errorf(protocol.BadPayload, "the payload looks like %s, not %s: %s", signal, r.catalog.signal, cause)
		}
	}
	layout := ""
	if r.catalog.signal == protocol.Profiles {
		layout = " in the layout of OTLP 1.8 or later"
	}
	refusal := protocol.Errorf(protocol.BadPayload, "the payload is not OTLP %s%s: %s", r.catalog.signal, layout, cause)
	if defect.inValue {
		return ValueError{refusal}
	}
	return refusal
}

type nobody struct{}

func (nobody) Item(int, int) {}
func (nobody) Empty()        {}

func (r *Reader) try(wire []byte, maxBytes int, visitor Visitor) error {
	if len(wire) > math.MaxInt32 {
		return protocol.Errorf(protocol.TooLarge, "the payload has %d bytes, and protobuf allows %d", len(wire), math.MaxInt32)
	}
	r.wire = wire[:len(wire):len(wire)]
	r.visitor = visitor
	r.budget = maxBytes
	r.maxBytes = maxBytes
	r.level = Call
	r.items = 0
	r.unknown = 0
	r.renew(Call)
	err := scratch.Try(r.walkRequest)
	r.wire, r.visitor = nil, nil
	return err
}

// path spells the way from a level down to a field of the current record.
func (r *Reader) path(from Level, field string) string {
	var steps []string
	for level := from; level <= r.level; level++ {
		name := r.catalog.path[level]
		if level == Element {
			name = r.list.Name
		} else if level == Item && r.catalog.signal == protocol.Metrics {
			name = MetricTypes[r.metricType] + "." + name
		}
		if name != "" {
			steps = append(steps, fmt.Sprintf("%s[%d]", name, r.index[level]))
		}
	}
	if field != "" && field != "head" && field != "children" {
		steps = append(steps, field)
	}
	words := strings.Split(strings.Join(steps, "."), "_")
	for i, word := range words[1:] {
		words[i+1] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}

func (r *Reader) renew(level Level) {
	r.Version++
	r.Identity[level] = r.Version
}

// enter parses the message of a level.
func (r *Reader) enter(level Level, index int, m *message, at uint64) *record {
	rec := &r.records[level]
	r.level, r.index[level] = level, index
	r.serial++
	rec.reset()
	r.parse(rec, m, at)
	return rec
}

func (r *Reader) walkRequest() {
	if r.indexed() {
		r.readDictionary()
	}
	for pos, i := 0, 0; pos < len(r.wire); {
		var tag, at uint64
		r.level = Call
		tag, at, pos = next(r.wire, pos)
		switch {
		case tag == key(requestResources, protowire.BytesType):
			r.walkResource(i, at)
			i++
		case tag>>3 == requestResources:
			failWireType(r.catalog.path[Resource], protowire.Type(tag&7))
		case tag != key(fieldnum.ProfilesDataDictionary, protowire.BytesType) || !r.indexed():
			r.unknown = int(tag >> 3)
		}
	}
	r.level = Call
	if r.items == 0 && r.unknown != 0 {
		fail("", "it has no items, but data in the unknown field %d", r.unknown)
	}
}

func (r *Reader) walkResource(index int, at uint64) {
	r.prefetch(at)
	rec := r.enterEnvelope(Resource, index, at)
	scopes := cursor(rec.word(childrenSlot), envelopeChildren)
	if !rec.has(childrenSlot) {
		scopes = cursor(rec.word(legacySlot), fieldnum.ObsoleteInstrumentationLibraries)
	}
	for i := 0; scopes.pos < scopes.end; i++ {
		at, _ := r.advance(&scopes)
		children := cursor(r.enterEnvelope(Scope, i, at).word(childrenSlot), envelopeChildren)
		for j := 0; children.pos < children.end; j++ {
			at, _ := r.advance(&children)
			switch r.catalog.signal {
			case protocol.Metrics:
				r.walkMetric(j, at)
			case protocol.Profiles:
				r.walkProfile(j, at)
			default:
				rec := r.enter(Item, j, r.catalog.items[0], at)
				if r.catalog.signal == protocol.Traces {
					r.checkSpan(rec)
				}
				r.visit(r.catalog.items[0], at)
			}
		}
	}
}

// prefetch brings the start of a message into the CPU's cache at the speed of a stream. Parsing
// would wait for each field's length in turn.
func (r *Reader) prefetch(at uint64) {
	const lineBytes, mostBytes = 64, 512 << 10
	data, sum := r.bytes(at), byte(0)
	for i := 0; i < min(len(data), mostBytes); i += lineBytes {
		sum += data[i]
	}
	r.prefetched = sum
}

// enterEnvelope begins a resource or a scope. Batches repeat the same few, which keep their identity.
func (r *Reader) enterEnvelope(level Level, index int, at uint64) *record {
	rec := r.enter(level, index, r.catalog.envelopes[level], at)
	head, schemaURL := rec.word(headSlot), rec.word(schemaURLSlot)
	seen := &r.seen[level][maphash.Bytes(headSeed, r.bytes(head))%uint64(len(r.seen[level]))]
	r.unread[level] = true
	if seen.identity > r.Identity[Call] && r.same(seen.head, head) && r.same(seen.schemaURL, schemaURL) {
		r.Identity[level] = seen.identity
		r.Version++
		return rec
	}
	r.renew(level)
	*seen = seenHead{head, schemaURL, r.Identity[level]}
	r.Load(level)
	return rec
}

func (r *Reader) same(a, b uint64) bool { return bytes.Equal(r.bytes(a), r.bytes(b)) }

// Load must be called before the fields of a level are read.
func (r *Reader) Load(level Level) {
	if level > Scope || !r.unread[level] {
		return
	}
	r.unread[level] = false
	rec := &r.records[level]
	for heads := cursor(rec.word(headSlot), envelopeHead); heads.pos < heads.end; {
		at, _ := r.advance(&heads)
		r.parse(rec, r.catalog.heads[level], at)
	}
}

// checkSpan catches the gauge or log body that parses as a span's name by chance.
func (r *Reader) checkSpan(rec *record) {
	rules := &r.catalog.items[0].rules
	if rec.has(rules[fieldnum.SpanStartTimeUnixNano].slot) || rec.has(rules[fieldnum.SpanEndTimeUnixNano].slot) {
		return
	}
	name := r.bytes(rec.word(rules[fieldnum.SpanName].slot))
	if number, _, n := protowire.ConsumeField(name); n > 0 && name[0] < ' ' && number <= fieldnum.AnyValueIntValue {
		fail("name", "the span has no times, and a protobuf message for a name")
	}
}

func (r *Reader) walkMetric(index int, at uint64) {
	c := r.catalog
	rec := r.enter(Group, index, c.groups[0], at)
	r.renew(Group)
	r.metricType = bits.TrailingZeros32(rec.present >> c.dataSlot)
	if r.metricType >= len(MetricTypes) {
		if !utf8.Valid(r.bytes(rec.word(c.groups[0].rules[fieldnum.MetricName].slot))) {
			fail("name", "the metric has no data, and no text for a name")
		}
		r.visitor.Empty()
		return
	}
	// The data's own fields follow its points, and it may occur several times.
	occurrences := cursor(rec.word(c.dataSlot+uint8(r.metricType)), dataNumbers[r.metricType])
	for first := occurrences; first.pos < first.end; {
		at, _ := r.advance(&first)
		r.parse(rec, c.groups[1], at)
	}
	m, count := c.items[r.metricType], 0
	for occurrences.pos < occurrences.end {
		data, _ := r.advance(&occurrences)
		points := cursor(data, dataPoints)
		for at, ok := r.advance(&points); ok; at, ok = r.advance(&points) {
			point := r.enter(Item, count, m, at)
			if point.has(c.labelsSlot) && len(point.attributes) == 0 {
				fail("labels", "labels left OTLP with version 0.9; upgrade the sender")
			}
			r.visit(m, at)
			count++
		}
	}
	if count == 0 {
		r.visitor.Empty()
	}
}

func (r *Reader) visit(m *message, at uint64) {
	r.items++
	r.lists = m.lists
	r.entered = 0
	r.visitor.Item(r.metricType, len(r.bytes(at)))
	// Whether a payload is good must not depend on which of its lists are stored.
	if unread := r.records[Item].present & m.lists &^ r.entered; unread != 0 {
		r.checkLists(unread)
	}
}

// checkLists parses the elements of the item's lists in these slots.
func (r *Reader) checkLists(slots uint32) {
	for _, list := range r.catalog.lists {
		if slots>>list.slot&1 != 0 {
			for elements := r.Elements(list); r.Next(&elements); {
				continue
			}
		}
	}
}

// Has reports whether the item's list may have elements.
func (r *Reader) Has(list *List) bool { return r.records[Item].has(list.slot) }

// Elements returns a cursor before the first element of one of the item's lists.
func (r *Reader) Elements(list *List) Cursor {
	r.entered |= 1 << list.slot
	r.list, r.index[Element] = list, -1
	if list.element == nil {
		return Cursor{end: len(r.dictionary.frames), list: list}
	}
	pos, end := bounds(r.records[Item].word(list.slot))
	c := Cursor{pos: pos, end: end, list: list}
	if pos < end {
		c.tag, _, _ = next(r.wire, pos)
	}
	return c
}

// Next makes the cursor's next element the record of the Element level.
func (r *Reader) Next(c *Cursor) bool {
	switch {
	case c.pos >= c.end:
		r.level = Item
		return false
	case c.list.element == nil:
		r.enterFrame(c.pos)
		c.pos++
	default:
		at, _ := r.advance(c)
		r.enter(Element, r.index[Element]+1, c.list.element, at)
	}
	return true
}

// spend counts bytes that may be read again and again, such as a dictionary's entries or a
// resource's keys, even if they end up in no row. Else a short payload could take hours.
func (r *Reader) spend(size int) {
	r.budget -= size
	if r.budget < 0 {
		r.overspent()
	}
}

//go:noinline
func (r *Reader) overspent() { scratch.Abort(TooMuchOutput(r.maxBytes)) }

// TooMuchOutput is the error for a payload whose rows pass the limit on their size.
func TooMuchOutput(limit int) error {
	return protocol.Errorf(protocol.TooLarge,
		"the payload's rows take more than %d bytes; send smaller requests or raise max-output-bytes", limit)
}
