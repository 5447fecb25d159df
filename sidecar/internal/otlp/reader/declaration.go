package reader

// An encoding is how a field is written and what it means.
type encoding uint8

const (
	unknownField encoding = iota
	textField
	bytesField
	traceIDField
	spanIDField
	uint32Field
	int32Field
	sint32Field
	uint64Field
	int64Field
	boolField
	enumField
	stringIndexField
	fixed32Field
	fixed64Field
	sfixed64Field
	doubleField
	timeField
	valueField
	attributesField
	// Repeated numbers, packed or not.
	fixed64sField
	doublesField
	uint64sField
	int64sField
	indexesField
	// inlineField is a message whose fields join the record of its parent.
	inlineField
	// listField is a repeated message whose elements become arrays.
	listField
	// childrenField is a message that the walk reads later.
	childrenField
	// obsoleteField holds data in a form that OTLP has given up.
	obsoleteField
)

// A declaration is one field of an OTLP message. Its name, after its record's, is its source.
type declaration struct {
	number   int // from package fieldnum
	name     string
	encoding encoding
	fields   []declaration // of an inline message or a list's element
	names    []string      // of an enum
	// oneof names the group of fields that displace each other.
	oneof string
	// internal fields are no source by themselves.
	internal bool
}

func f(number int, name string, encoding encoding, fields ...declaration) declaration {
	return declaration{number: number, name: name, encoding: encoding, fields: fields}
}

func enum(number int, name string, names ...string) declaration {
	return declaration{number: number, name: name, encoding: enumField, names: names}
}

// unsent declares a field that has no wire form.
func unsent(name string, encoding encoding) declaration {
	return declaration{name: name, encoding: encoding}
}

func (d declaration) hidden() declaration {
	d.internal = true
	return d
}

func (d declaration) in(oneof string) declaration {
	d.oneof, d.internal = oneof, true
	return d
}

func attributes(number int) declaration { return f(number, "attributes", attributesField) }

func dropped(number int) declaration { return f(number, "dropped_attributes_count", uint32Field) }
