package reader

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protowire"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/schema/fieldnum"
)

// The tables of a ProfilesDictionary, by field number.
const (
	mappingTable   = fieldnum.ProfilesDictionaryMappingTable
	locationTable  = fieldnum.ProfilesDictionaryLocationTable
	functionTable  = fieldnum.ProfilesDictionaryFunctionTable
	linkTable      = fieldnum.ProfilesDictionaryLinkTable
	stringTable    = fieldnum.ProfilesDictionaryStringTable
	attributeTable = fieldnum.ProfilesDictionaryAttributeTable
	stackTable     = fieldnum.ProfilesDictionaryStackTable
)

var tableNames = [...]string{
	mappingTable:   "mapping",
	locationTable:  "location",
	functionTable:  "function",
	linkTable:      "link",
	stringTable:    "string",
	attributeTable: "attribute",
	stackTable:     "stack",
}

// A dictionary is the tables that the profiles of one request share.
type dictionary struct {
	// tables hold the place of each entry.
	tables [len(tableNames)][]uint64
	// The layouts in use, as indexes of the catalog's groups and items.
	profileLayout, sampleLayout int

	// What the current sample refers to.
	frames          []stackFrame
	hasStack        bool
	traceID, spanID uint64
	stack           record
}

const (
	currentLayout = iota
	obsoleteLayout
)

// A stackFrame has the fields of frame(), in their order.
type stackFrame [7]uint64

const (
	frameAddress = iota
	frameFunction
	frameFile
	frameLine
	frameMappingFile
	frameColumn
	frameSystemName
)

type profileSlots struct {
	profileAttributes, sampleAttributes, stack, link, frames, firstOfFrame uint8
	stackMessage                                                           *message
}

func (c *Catalog) deriveSample() {
	frames := c.declareList("sample.frames", c.used[Item], 0, frame())
	frames.element = nil
	c.profile = profileSlots{
		profileAttributes: c.slots["profile.attributes"], sampleAttributes: c.slots["sample.attributes"],
		stack: c.slots["sample.stack_index"], link: c.slots["sample.link_index"],
		frames: frames.slot, firstOfFrame: c.slots["sample.frames.address"],
		stackMessage: c.declare(Call, "stack", 2, nil, stack()),
	}
	c.derive("sample.trace_id", Item, ID, func(r *Reader) Value { return r.id(r.dictionary.traceID, traceIDBytes) })
	c.derive("sample.span_id", Item, ID, func(r *Reader) Value { return r.id(r.dictionary.spanID, spanIDBytes) })
	c.derive("sample.stack_hash", Item, Uint, func(r *Reader) Value {
		if !r.dictionary.hasStack {
			return Value{}
		}
		var hash xxhash.Digest
		hash.Reset()
		for _, frame := range r.dictionary.frames {
			for _, name := range frame[frameFunction : frameFile+1] {
				_, _ = hash.Write(r.bytes(name))
				_, _ = hash.WriteString("\x00")
			}
		}
		return Value{Kind: Uint, Number: hash.Sum64()}
	})
}

// indexed reports whether strings may be indexes into a dictionary.
func (r *Reader) indexed() bool { return r.catalog.signal == protocol.Profiles }

// each calls visit with the tag and word of every field of a message.
func (r *Reader) each(at uint64, visit func(tag, word uint64)) {
	for pos, end := bounds(at); pos < end; {
		var tag, word uint64
		tag, word, pos = next(r.wire[:end], pos)
		visit(tag, word)
	}
}

// below calls visit with each message that is reached through the given field numbers.
func (r *Reader) below(at uint64, numbers []int, visit func(at uint64)) {
	if len(numbers) == 0 {
		visit(at)
		return
	}
	r.each(at, func(tag, word uint64) {
		if tag == key(numbers[0], protowire.BytesType) {
			r.below(word, numbers[1:], visit)
		}
	})
}

func (r *Reader) readDictionary() {
	d := &r.dictionary
	for i := range d.tables {
		d.tables[i] = d.tables[i][:0]
	}
	dictionaries := 0
	r.below(place(0, len(r.wire)), []int{fieldnum.ProfilesDataDictionary}, func(at uint64) {
		dictionaries++
		if dictionaries > 1 {
			// Joined requests would read each other's strings.
			fail("dictionary", "there are several; send each profiles request by itself")
		}
		r.each(at, func(tag, word uint64) {
			if number := tag >> 3; number < uint64(len(d.tables)) {
				if protowire.Type(tag&7) != protowire.BytesType {
					failWireType("dictionary", protowire.Type(tag&7))
				}
				d.tables[number] = scratch.Append(r.meter, d.tables[number], word)
			}
		})
	})
	r.detectLayout()
}

// detectLayout tells the releases of the profiles protocol apart, which gave the same numbers to
// other fields. A field's wire type shows which one it is.
func (r *Reader) detectLayout() {
	d := &r.dictionary
	d.profileLayout, d.sampleLayout = currentLayout, currentLayout
	var current, unfit bool
	inspectSample := func(tag, word uint64) {
		switch tag {
		case key(fieldnum.ObsoleteSampleAttributeIndices, protowire.BytesType):
			d.sampleLayout = obsoleteLayout
		case key(fieldnum.SampleLinkIndex, protowire.VarintType), key(fieldnum.SampleValues, protowire.BytesType):
			current = true
		case key(fieldnum.SampleAttributeIndices, protowire.BytesType):
			word, _ = protowire.ConsumeVarint(r.bytes(word))
			fallthrough
		case key(fieldnum.SampleAttributeIndices, protowire.VarintType):
			unfit = unfit || word > 0 && word >= uint64(len(d.tables[attributeTable]))
		}
	}
	r.below(place(0, len(r.wire)), []int{requestResources, envelopeChildren, envelopeChildren}, func(profile uint64) {
		r.each(profile, func(tag, word uint64) {
			switch tag {
			case key(fieldnum.ProfileSamples, protowire.BytesType):
				r.each(word, inspectSample)
			case key(fieldnum.ObsoleteProfileProfileID, protowire.BytesType),
				key(fieldnum.ObsoleteProfileDroppedAttributesCount, protowire.VarintType),
				key(fieldnum.ObsoleteProfileAttributeIndices, protowire.BytesType):
				d.profileLayout, d.sampleLayout = obsoleteLayout, obsoleteLayout
			}
		})
	})
	// Numbers that cannot be attribute indexes are values.
	if unfit && !current {
		d.sampleLayout = obsoleteLayout
	}
}

// entry returns the place of a table's entry. Index 0 stands for none, also in an empty table.
func (r *Reader) entry(table int, index uint64) uint64 {
	entries := r.dictionary.tables[table]
	var at uint64
	if i := uint32(index); uint64(i) < uint64(len(entries)) {
		at = entries[i]
	} else if i != 0 {
		fail("", "index %d is outside the dictionary's %s table, which has %d entries", int32(i), tableNames[table], len(entries))
	}
	r.spend(len(r.bytes(at)) + 1)
	return at
}

func (r *Reader) stringAt(index uint64) uint64 { return r.entry(stringTable, index) }

// varints returns the first fields of a message that are numbers, by field number. The last that
// anyone asks for is a mapping's file name.
func (r *Reader) varints(at uint64) (words [fieldnum.MappingFilenameStrindex + 1]uint64) {
	for pos, end := bounds(at); pos < end; {
		var tag, word uint64
		tag, word, pos = next(r.wire[:end], pos)
		if tag>>3 < uint64(len(words)) && protowire.Type(tag&7) == protowire.VarintType {
			words[tag>>3] = word
		}
	}
	return words
}

func (r *Reader) walkProfile(index int, at uint64) {
	c, d := r.catalog, &r.dictionary
	r.badIDs[Group] = ""
	rec := r.enter(Group, index, c.groups[d.profileLayout], at)
	r.renew(Group)
	r.resolveAttributes(rec, c.profile.profileAttributes)
	if !rec.has(c.childrenSlot) {
		r.visitor.Empty()
	}
	m, samples := c.items[d.sampleLayout], cursor(rec.word(c.childrenSlot), fieldnum.ProfileSamples)
	for i := 0; samples.pos < samples.end; i++ {
		at, _ := r.advance(&samples)
		sample := r.enter(Item, i, m, at)
		r.resolveAttributes(sample, c.profile.sampleAttributes)
		r.resolveLink(sample.word(c.profile.link))
		r.resolveStack(sample.word(c.profile.stack))
		sample.set(c.profile.frames, 0)
		r.visit(m, at)
	}
}

func (r *Reader) resolveAttributes(rec *record, slot uint8) {
	for indexes := rec.numbersIn(slot); len(indexes) > 0; indexes = indexes[8:] {
		at := r.entry(attributeTable, binary.LittleEndian.Uint64(indexes))
		a := attribute{key: r.stringAt(r.varints(at)[fieldnum.KeyValueAndUnitKeyStrindex])}
		r.below(at, []int{fieldnum.KeyValueAndUnitValue}, func(value uint64) { a = r.parseValue(a, value, 3) })
		rec.attributes = scratch.Append(r.meter, rec.attributes, a)
	}
}

func (r *Reader) resolveLink(index uint64) {
	d := &r.dictionary
	d.traceID, d.spanID = 0, 0
	if index == 0 {
		return
	}
	link := r.entry(linkTable, index)
	r.below(link, []int{fieldnum.LinkTraceID}, func(id uint64) { d.traceID = id })
	r.below(link, []int{fieldnum.LinkSpanID}, func(id uint64) { d.spanID = id })
	r.checkID(&rule{encoding: traceIDField, name: "link.trace_id"}, d.traceID)
	r.checkID(&rule{encoding: spanIDField, name: "link.span_id"}, d.spanID)
}

// resolveStack makes a frame of each line of each location, and of each location without lines.
func (r *Reader) resolveStack(index uint64) {
	d := &r.dictionary
	d.frames, d.hasStack = d.frames[:0], len(d.tables[stackTable]) > 0
	d.stack.reset()
	r.parse(&d.stack, r.catalog.profile.stackMessage, r.entry(stackTable, index))
	for locations := d.stack.numbersIn(0); len(locations) > 0; locations = locations[8:] {
		at := r.entry(locationTable, binary.LittleEndian.Uint64(locations))
		location, before := r.varints(at), len(d.frames)
		mapping := r.varints(r.entry(mappingTable, location[fieldnum.LocationMappingIndex]))
		frame := stackFrame{
			frameAddress:     location[fieldnum.LocationAddress],
			frameMappingFile: r.stringAt(mapping[fieldnum.MappingFilenameStrindex]),
		}
		lines := cursor(at, fieldnum.LocationLines)
		for at, ok := r.advance(&lines); ok; at, ok = r.advance(&lines) {
			line := r.varints(at)
			function := r.varints(r.entry(functionTable, line[fieldnum.LineFunctionIndex]))
			frame[frameLine], frame[frameColumn] = line[fieldnum.LineLine], line[fieldnum.LineColumn]
			frame[frameFunction] = r.stringAt(function[fieldnum.FunctionNameStrindex])
			frame[frameSystemName] = r.stringAt(function[fieldnum.FunctionSystemNameStrindex])
			frame[frameFile] = r.stringAt(function[fieldnum.FunctionFilenameStrindex])
			r.spend(len(r.bytes(frame[frameMappingFile])))
			d.frames = scratch.Append(r.meter, d.frames, frame)
		}
		if len(d.frames) == before {
			d.frames = scratch.Append(r.meter, d.frames, frame)
		}
	}
}

func (r *Reader) enterFrame(index int) {
	r.level, r.index[Element] = Element, index
	for i, word := range r.dictionary.frames[index] {
		r.records[Element].set(r.catalog.profile.firstOfFrame+uint8(i), word)
	}
}
