package reader

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/schema/fieldnum"
)

// A place is a range of the payload in one word, so that records hold no pointers.
func place(start, end int) uint64 { return uint64(start)<<32 | uint64(end) }

func bounds(at uint64) (start, end int) { return int(at >> 32), int(uint32(at)) }

func (r *Reader) bytes(at uint64) []byte { return r.wire[at>>32 : uint32(at)] }

// A record holds the fields of the current message of one level.
type record struct {
	present uint32
	// slots hold numbers, or places. That of a repeated message runs from the first to the last.
	slots      [32]uint64
	attributes []attribute
	body       attribute
	// numbers are the repeated ones, by slot, as little-endian words.
	numbers [32][]byte
}

func (rec *record) reset() {
	rec.present = 0
	rec.attributes = rec.attributes[:0]
	rec.body.kind = Absent
}

func (rec *record) has(slot uint8) bool { return rec.present>>(slot&31)&1 != 0 }

func (rec *record) set(slot uint8, word uint64) {
	rec.slots[slot&31] = word
	rec.present |= 1 << (slot & 31)
}

func (rec *record) word(slot uint8) uint64 {
	if rec.has(slot) {
		return rec.slots[slot&31]
	}
	return 0
}

func (rec *record) optional(slot uint8, kind Kind) Value {
	if rec.has(slot) {
		return Value{Kind: kind, Number: rec.slots[slot&31]}
	}
	return Value{}
}

func (rec *record) numbersIn(slot uint8) []byte {
	if rec.has(slot) {
		return rec.numbers[slot&31]
	}
	return nil
}

// extend makes a slot's place reach to the end of one more field.
func (rec *record) extend(slot uint8, start, end int) {
	if rec.has(slot) {
		start, _ = bounds(rec.slots[slot&31])
	}
	rec.set(slot, place(start, end))
}

// A fault is a defect in the payload. Walk adds where it is.
type fault struct {
	field, cause string
	// inValue means that the wire bytes around it are sound.
	inValue bool
}

func (f fault) Error() string { return f.cause }

func fail(field, format string, args ...any) {
	scratch.Abort(fault{field: field, cause: fmt.Sprintf(format, args...)})
}

// next reads the field at pos in data, a start of the payload. The word is a number or a place.
func next(data []byte, pos int) (tag, word uint64, after int) {
	if pos+2 < len(data) && data[pos]&0x87 == byte(protowire.BytesType) && data[pos] >= 8 {
		size, start := int(data[pos+1]), pos+2
		if size >= 0x80 {
			size, start = size&0x7f|int(data[pos+2])<<7, pos+3
		}
		if end := start + size; size < 1<<14 && end <= len(data) {
			return uint64(data[pos]), place(start, end), end
		}
	}
	return nextOfAnyForm(data, pos)
}

func nextOfAnyForm(data []byte, pos int) (tag, word uint64, after int) {
	tag, n := protowire.ConsumeVarint(data[pos:])
	number, wireType := protowire.DecodeTag(tag)
	if n < 0 || number < protowire.MinValidNumber {
		fail("", "byte %d starts no protobuf field", pos)
	}
	rest := data[pos+n:]
	switch wireType {
	case protowire.VarintType:
		word, n = protowire.ConsumeVarint(rest)
	case protowire.Fixed64Type:
		word, n = protowire.ConsumeFixed64(rest)
	case protowire.Fixed32Type:
		var short uint32
		short, n = protowire.ConsumeFixed32(rest)
		word = uint64(short)
	case protowire.BytesType:
		var content []byte
		content, n = protowire.ConsumeBytes(rest)
		end := len(data) - len(rest) + n
		word = place(end-len(content), end)
	default:
		n = protowire.ConsumeFieldValue(number, wireType, rest)
	}
	if n < 0 {
		fail("", "field %d at byte %d is truncated or corrupt", number, pos)
	}
	return tag, word, len(data) - len(rest) + n
}

// key is the tag of a field.
func key(number int, wireType protowire.Type) uint64 { return uint64(number)<<3 | uint64(wireType) }

// A Cursor steps through the occurrences of one repeated message.
type Cursor struct {
	pos, end int
	tag      uint64
	list     *List
}

func cursor(at uint64, number int) Cursor {
	pos, end := bounds(at)
	return Cursor{pos: pos, end: end, tag: key(number, protowire.BytesType)}
}

func (r *Reader) advance(c *Cursor) (at uint64, ok bool) {
	for c.pos < c.end {
		var tag uint64
		tag, at, c.pos = next(r.wire[:c.end], c.pos)
		if tag == c.tag {
			return at, true
		}
	}
	return 0, false
}

// parse adds the fields of the message at a place to a record.
func (r *Reader) parse(rec *record, m *message, at uint64) {
	pos, end := bounds(at)
	data := r.wire[:end]
	for pos < len(data) {
		start, tag := pos, uint64(data[pos])
		var word uint64
		// The commonest forms are read here, to spare a call.
		switch form := tag & 0x87; {
		case form == uint64(protowire.BytesType) && pos+1 < len(data) && data[pos+1] < 0x80 && pos+2+int(data[pos+1]) <= len(data):
			pos += 2 + int(data[pos+1])
			word = place(start+2, pos)
		case form == uint64(protowire.Fixed64Type) && pos+9 <= len(data):
			word, pos = binary.LittleEndian.Uint64(data[pos+1:]), pos+9
		case form == uint64(protowire.VarintType) && pos+1 < len(data) && data[pos+1] < 0x80:
			word, pos = uint64(data[pos+1]), pos+2
		default:
			tag, word, pos = next(data, pos)
		}
		if tag>>3 >= uint64(len(m.rules)) || m.rules[tag>>3].encoding == unknownField {
			r.skip(rec, m, tag, start, pos)
			continue
		}
		rule := &m.rules[tag>>3]
		if rule.wireType != protowire.Type(tag&7) {
			r.addUnpacked(rec, rule, protowire.Type(tag&7), word)
			continue
		}
		if rule.encoding < valueField {
			rec.present &= rule.keeps
			rec.set(rule.slot, word)
			if rule.encoding == traceIDField || rule.encoding == spanIDField {
				r.checkID(rule, word)
			}
			continue
		}
		switch rule.encoding {
		case attributesField:
			pos = r.readAttributes(rec, data, byte(tag), word, m.depth+1)
		case valueField:
			rec.body = r.parseValue(rec.body, word, m.depth+1)
		case inlineField:
			r.parse(rec, rule.inline, word)
		case listField, childrenField:
			rec.present &= rule.keeps
			rec.extend(rule.slot, start, pos)
		case obsoleteField:
			fail(rule.name, "this form of metric left OTLP with version 0.9; upgrade the sender")
		default:
			r.addPacked(rec, rule, r.bytes(word))
		}
	}
}

func (r *Reader) skip(rec *record, m *message, tag uint64, start, end int) {
	switch {
	case tag>>3 == 0:
		fail("", "byte %d starts no protobuf field", start)
	case tag == key(fieldnum.ObsoleteInstrumentationLibraries, protowire.BytesType) && m == r.catalog.envelopes[Resource]:
		rec.extend(legacySlot, start, end)
	case m.holdsRows && protowire.Type(tag&7) == protowire.BytesType:
		r.unknown = int(tag >> 3)
	}
}

func (r *Reader) checkID(rule *rule, at uint64) {
	width := traceIDBytes
	if rule.encoding == spanIDField {
		width = spanIDBytes
	}
	if id := r.bytes(at); len(id) != width {
		if _, ok := repairID(r.repaired[:], id, width); !ok {
			r.refuseID(rule.name, id, width)
		}
	}
}

func (r *Reader) addPacked(rec *record, rule *rule, packed []byte) {
	words := rec.numbers[rule.slot][:len(rec.numbersIn(rule.slot))]
	if rule.encoding == fixed64sField || rule.encoding == doublesField {
		if len(packed)%8 != 0 {
			fail(rule.name, "%d bytes are no list of 8-byte numbers", len(packed))
		}
		words, packed = scratch.Append(r.meter, words, packed...), nil
	}
	for len(packed) > 0 {
		number, n := protowire.ConsumeVarint(packed)
		if n < 0 {
			fail(rule.name, "a number is truncated or corrupt")
		}
		words, packed = binary.LittleEndian.AppendUint64(scratch.Reserve(r.meter, words, 8), number), packed[n:]
	}
	rec.numbers[rule.slot] = words
	rec.set(rule.slot, 0)
}

// addUnpacked takes one number of a repeated field. No other field has a second wire type.
func (r *Reader) addUnpacked(rec *record, rule *rule, wireType protowire.Type, word uint64) {
	var packed [binary.MaxVarintLen64]byte
	switch {
	case wireType == protowire.Fixed64Type && (rule.encoding == fixed64sField || rule.encoding == doublesField):
		r.addPacked(rec, rule, protowire.AppendFixed64(packed[:0], word))
	case wireType == protowire.VarintType && uint64sField <= rule.encoding && rule.encoding <= indexesField:
		r.addPacked(rec, rule, protowire.AppendVarint(packed[:0], word))
	default:
		failWireType(rule.name, wireType)
	}
}

func failWireType(field string, wireType protowire.Type) {
	fail(field, "the field cannot have protobuf wire type %d", wireType)
}
