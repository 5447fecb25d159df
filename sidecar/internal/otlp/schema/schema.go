// Package schema holds the OTLP descriptors as plain tables, which are quick to walk.
package schema

//go:generate go run ./generate

import (
	"cmp"
	"slices"
	"sync"

	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	profiles "go.opentelemetry.io/proto/otlp/profiles/v1development"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"outrigger/protocol"
)

// MaxFields bounds the fields of one message, so that a set of them fits a uint32.
const MaxFields = 32

// A Message is a message type.
type Message struct {
	// Name is unique. That of a nested type starts with the outer type's.
	Name string
	// Index is its place in Messages.
	Index int
	// Fields are in the order of their numbers.
	Fields []Field
}

// A Field is one field of a Message.
type Field struct {
	// Name is in lowerCamelCase.
	Name     string
	Number   protowire.Number
	Kind     protoreflect.Kind
	Repeated bool
	// Oneof names the group of fields that exclude each other, if it is in one.
	Oneof string
	// Message is the type of a message field.
	Message *Message
	// Enum holds the names of an enum field's values, by number.
	Enum     []string
	EnumName string
}

// Is64Bit reports whether the field is an integer of 64 bits.
func (f *Field) Is64Bit() bool {
	return f.Kind == protoreflect.Int64Kind || f.Kind == protoreflect.Uint64Kind ||
		f.Kind == protoreflect.Fixed64Kind || f.Kind == protoreflect.Sfixed64Kind
}

// WireType is how one value of the field is encoded.
func (f *Field) WireType() protowire.Type {
	switch f.Kind {
	case protoreflect.MessageKind, protoreflect.StringKind, protoreflect.BytesKind:
		return protowire.BytesType
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	case protoreflect.Fixed32Kind:
		return protowire.Fixed32Type
	default:
		return protowire.VarintType
	}
}

// Request returns the type of a signal's export request.
func Request(signal protocol.Signal) (*Message, error) {
	if request, ok := load().requests[signal]; ok {
		return request, nil
	}
	return nil, protocol.Errorf(protocol.BadPayload, "the signal %.40q is not one of traces, logs, metrics and profiles", signal)
}

// Messages returns every type that a request can hold.
func Messages() []*Message { return load().messages }

type schema struct {
	requests map[protocol.Signal]*Message
	messages []*Message
	byName   map[protoreflect.FullName]*Message
}

var load = sync.OnceValue(func() *schema {
	// These have the fields of the export requests, whose own packages would link gRPC.
	requests := map[protocol.Signal]proto.Message{
		protocol.Traces:   new(traces.TracesData),
		protocol.Logs:     new(logs.LogsData),
		protocol.Metrics:  new(metrics.MetricsData),
		protocol.Profiles: new(profiles.ProfilesData),
	}
	s := &schema{requests: map[protocol.Signal]*Message{}, byName: map[protoreflect.FullName]*Message{}}
	for _, signal := range protocol.Signals {
		s.requests[signal] = s.message(requests[signal].ProtoReflect().Descriptor())
	}
	return s
})

func (s *schema) message(descriptor protoreflect.MessageDescriptor) *Message {
	if known, ok := s.byName[descriptor.FullName()]; ok {
		return known
	}
	message := &Message{Name: string(descriptor.Name()), Index: len(s.messages)}
	if outer, nested := descriptor.Parent().(protoreflect.MessageDescriptor); nested {
		message.Name = string(outer.Name()) + message.Name
	}
	s.byName[descriptor.FullName()] = message
	s.messages = append(s.messages, message)
	for i := range descriptor.Fields().Len() {
		message.Fields = append(message.Fields, s.field(descriptor.Fields().Get(i)))
	}
	slices.SortFunc(message.Fields, func(a, b Field) int { return cmp.Compare(a.Number, b.Number) })
	return message
}

func (s *schema) field(descriptor protoreflect.FieldDescriptor) Field {
	field := Field{Name: descriptor.JSONName(), Number: descriptor.Number(), Kind: descriptor.Kind(), Repeated: descriptor.IsList()}
	if oneof := descriptor.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		field.Oneof = string(oneof.Name())
	}
	if message := descriptor.Message(); message != nil {
		field.Message = s.message(message)
	}
	if enum := descriptor.Enum(); enum != nil {
		field.EnumName = string(enum.Name())
		// OTLP numbers the values of each enum from 0, without gaps.
		for number := range protoreflect.EnumNumber(enum.Values().Len()) {
			field.Enum = append(field.Enum, string(enum.Values().ByNumber(number).Name()))
		}
	}
	return field
}
