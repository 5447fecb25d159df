package fromjson

import (
	"encoding/binary"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"outrigger/sidecar/internal/otlp/schema"
	"outrigger/sidecar/internal/otlp/schema/fieldnum"
)

// A message is a message type, prepared for reading from JSON.
type message struct {
	name   string
	fields []*field
	// byFoldedName holds every accepted name, folded.
	byFoldedName map[string]*field
	// oneof is the name of its group of exclusive fields, under which some encoders nest them.
	oneof string
	// value is the set of fields that give it a value, where it is a holder of one.
	value uint32
	// retired holds the folded keys under which OTLP before 0.9 put what it cannot do without.
	retired []string
	// isItem marks a type that becomes a row, and holdsItems one on the way to such a type.
	isItem, holdsItems     bool
	isAnyValue, isKeyValue bool
}

type field struct {
	schema.Field
	message *message
	// bit stands for the field in a set, and excludes holds it and the rest of its oneof.
	bit, excludes uint32
	// next is the place of the field that usually follows.
	next int
	// key is the name and its closing quote. Its first eight bytes, masked, equal keyStart.
	key               string
	keyStart, keyMask uint64
	// tag is that of one value, or of a packed list.
	tag      uint64
	wireType protowire.Type
	packed   bool
	// plainBelow bounds the whole numbers that need no check of range and no zigzag.
	plainBelow uint64
	// idBytes is the length of a trace, span or profile id, and 0 for any other field.
	idBytes int
	// enum holds the values by folded name, with and without the enum's prefix.
	enum map[string]uint64
}

var plans = sync.OnceValue(func() []*message {
	messages := make([]*message, len(schema.Messages()))
	for i := range messages {
		messages[i] = &message{byFoldedName: map[string]*field{}}
	}
	for i, source := range schema.Messages() {
		m := messages[i]
		m.name = source.Name
		m.isAnyValue = source.Name == "AnyValue"
		m.isKeyValue = source.Name == "KeyValue"
		m.isItem = m.name == "Span" || m.name == "LogRecord" || m.name == "Sample" || strings.HasSuffix(m.name, "DataPoint")
		for _, sourceField := range source.Fields {
			m.add(sourceField, messages)
		}
		m.addOtherNames(messages)
		for _, name := range []string{"stringvalue", "asint", "value"} {
			if f, ok := m.byFoldedName[name]; ok && (f.Oneof != "" || m.isKeyValue) {
				m.value = f.excludes
			}
		}
	}
	for _, m := range messages {
		m.holdsItems = m.leadsToItems(map[*message]bool{})
	}
	return messages
})

func (m *message) add(source schema.Field, messages []*message) {
	f := &field{Field: source, bit: 1 << len(m.fields), next: len(m.fields) + 1, key: source.Name + `"`, wireType: source.WireType()}
	var start, mask [8]byte
	copy(mask[:copy(start[:], f.key)], "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF")
	f.keyStart, f.keyMask = binary.LittleEndian.Uint64(start[:]), binary.LittleEndian.Uint64(mask[:])

	f.tag = protowire.EncodeTag(f.Number, f.wireType)
	f.packed = f.Repeated && f.wireType != protowire.BytesType
	if f.packed {
		f.tag = protowire.EncodeTag(f.Number, protowire.BytesType)
	}
	switch {
	case f.Is64Bit() || f.Kind == protoreflect.DoubleKind:
		f.plainBelow = 1 << 63
	case f.Kind != protoreflect.Sint32Kind && f.Kind != protoreflect.BoolKind:
		f.plainBelow = 1 << 31
	}
	switch f.Kind {
	case protoreflect.MessageKind:
		f.message = messages[source.Message.Index]
	case protoreflect.BytesKind:
		f.idBytes = map[string]int{"traceId": 16, "profileId": 16, "spanId": 8, "parentSpanId": 8}[f.Name]
	case protoreflect.EnumKind:
		f.enum = map[string]uint64{}
		for number, name := range f.Enum {
			f.enum[string(fold(nil, []byte(name)))] = uint64(number)
			f.enum[strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])] = uint64(number)
		}
	default:
	}
	m.fields = append(m.fields, f)
	m.byFoldedName[string(fold(nil, []byte(f.Name)))] = f
	f.excludes = f.bit
	if f.Oneof != "" {
		m.oneof = f.Oneof
		for _, other := range m.fields {
			if other.Oneof == f.Oneof {
				other.excludes |= f.bit
				f.excludes |= other.bit
			}
		}
	}
}

var otherNames = [][2]string{
	{"instrumentationlibrary", "scope"}, {"logs", "logrecords"}, // earlier OTLP
	{"batches", "resourcespans"},                       // Tempo's export
	{"intvalue", "asint"}, {"doublevalue", "asdouble"}, // a point, written like an attribute
}

func (m *message) addOtherNames(messages []*message) {
	for _, names := range otherNames {
		if f, ok := m.byFoldedName[names[1]]; ok {
			m.byFoldedName[names[0]] = f
		}
	}
	if m.name == "Metric" {
		m.retired = []string{"intgauge", "intsum", "inthistogram", "doublegauge", "doublesum", "doublehistogram", "doublesummary"}
	} else if strings.HasSuffix(m.name, "DataPoint") {
		m.retired = []string{"labels"}
	}
	for _, items := range []string{"Spans", "Logs", "Metrics"} {
		if f, ok := m.byFoldedName["scope"+strings.ToLower(items)]; ok {
			old := f.Field
			old.Name, old.Number = "instrumentationLibrary"+items, fieldnum.ObsoleteInstrumentationLibraries
			m.add(old, messages)
		}
	}
}

func (m *message) leadsToItems(visited map[*message]bool) bool {
	visited[m] = true
	for _, f := range m.fields {
		if f.message != nil && (f.message.isItem || !visited[f.message] && f.message.leadsToItems(visited)) {
			return true
		}
	}
	return false
}

// maxNameBytes is longer than any name of a field or an enum value.
const maxNameBytes = 64

// fold appends a name in lower case and without separators, so that all its spellings are equal.
func fold(dst, name []byte) []byte {
	for _, c := range name[:min(len(name), maxNameBytes)] {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		if c != '_' && c != '-' {
			dst = append(dst, c)
		}
	}
	return dst
}
