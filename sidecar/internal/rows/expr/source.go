// Package expr parses the language in which mappings name their sources.
package expr

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"outrigger/sidecar/internal/otlp/reader"
)

// An Op is what a Source does.
type Op uint8

// The operations. Those from First on have Args.
const (
	// FieldOp is Field, and AttributeOp its attribute whose key is Text.
	FieldOp Op = iota
	AttributeOp
	// SetOp is the attributes in Parts.
	SetOp
	// ConstantOp is the call's constant whose name is Text.
	ConstantOp
	// LiteralOp is Literal.
	LiteralOp
	ReceivedOp
	UUIDOp
	FirstOp
	HexOp
	BytesOp
	NumberOp
	JSONOp
	KeysOp
	PathsOp
)

// A Source says where the values of a column come from.
type Source struct {
	Op      Op
	Field   *reader.Field
	Text    string
	Literal reader.Value
	Parts   []reader.Part
	Args    []*Source

	// Kind is that of the values.
	Kind reader.Kind
	// IDBytes is the length of an id.
	IDBytes int
	// Levels has a bit for each level that the source reads.
	Levels uint8
	// List is set where there is a value for each element of a list.
	List *reader.List
}

// Level returns the level at which the source's value can change.
func (s *Source) Level() reader.Level {
	levels := s.Levels &^ (1 << reader.Call)
	innermost := reader.Level(max(bits.Len8(levels)-1, 0))
	if bits.OnesCount8(levels) > 1 {
		// A scope that was seen before can return under another resource.
		return max(innermost, reader.Item)
	}
	return innermost
}

func fieldSource(field *reader.Field) *Source {
	s := &Source{Op: FieldOp, Field: field, Kind: field.Kind, Levels: 1 << field.Level}
	if field.Level == reader.Element {
		s.List = field.List
	}
	switch {
	case field.Kind == reader.Attributes:
		s.Op, s.Parts = SetOp, []reader.Part{{Level: field.Level}}
	case field.Kind == reader.ID && strings.HasSuffix(field.Name, "span_id"):
		s.IDBytes = 8
	case field.Kind == reader.ID:
		s.IDBytes = 16
	}
	return s
}

// A function makes a source of others.
type function struct {
	op     Op
	result reader.Kind
	// takes are the kinds of its one argument.
	takes []reader.Kind
}

var (
	functionNames = []string{"bytes", "first", "hex", "json", "keys", "merge", "number", "paths", "prefix", "starting_with", "uuid"}

	errListsDiffer = errors.New("it mixes the elements of different lists")
)

func conversion(name string) function {
	binary, objects := []reader.Kind{reader.ID, reader.UUID, reader.Binary, reader.Any}, []reader.Kind{reader.Attributes, reader.Any}
	return map[string]function{
		"hex": {HexOp, reader.Text, binary}, "bytes": {BytesOp, reader.Raw, binary},
		"number": {NumberOp, reader.Int, []reader.Kind{reader.Enum, reader.Time}},
		"keys":   {KeysOp, reader.Array, objects}, "paths": {PathsOp, reader.Array, objects},
		"json": {JSONOp, reader.Text, nil},
	}[name]
}

func apply(name string, args []*Source) (*Source, error) {
	s := &Source{Args: args}
	for _, arg := range args {
		if s.List != nil && arg.List != nil && s.List != arg.List {
			return nil, errListsDiffer
		}
		s.Levels |= arg.Levels
		if arg.List != nil {
			s.List = arg.List
		}
	}
	switch name {
	case "uuid":
		if len(args) > 0 {
			return nil, errors.New("uuid() takes no argument")
		}
		return &Source{Op: UUIDOp, Kind: reader.UUID, IDBytes: 16, Levels: 1 << reader.Item}, nil
	case "first":
		return s, s.first()
	case "merge", "prefix", "starting_with":
		return s, s.combine(name)
	}
	f := conversion(name)
	if len(args) != 1 {
		return nil, fmt.Errorf("%s() takes one argument", name)
	}
	if f.takes != nil && !slices.Contains(f.takes, args[0].Kind) {
		return nil, fmt.Errorf("%s() cannot take %s", name, args[0].Kind)
	}
	s.Op = f.op
	s.Kind = f.result
	s.IDBytes = args[0].IDBytes
	return s, nil
}

func (s *Source) first() error {
	if len(s.Args) == 0 {
		return errors.New("first() takes at least one source")
	}
	s.Op = FirstOp
	s.Kind = s.Args[0].Kind
	s.IDBytes = s.Args[0].IDBytes
	for _, arg := range s.Args {
		if arg.Kind == reader.Attributes || arg.Kind == reader.Messages || arg.Op == KeysOp || arg.Op == PathsOp {
			return errors.New("first() takes single values; merge() joins sets of attributes")
		}
		if arg.Kind != s.Kind {
			s.Kind = reader.Any
		}
	}
	return nil
}

// combine makes a set of attributes from others.
func (s *Source) combine(name string) error {
	sets := s.Args
	text := ""
	usage := errors.New("merge() takes sets of attributes, such as resource.attributes")
	if name != "merge" {
		usage = fmt.Errorf(`%s() takes a text and a set of attributes, as in %[1]s("k8s.", resource.attributes)`, name)
		if len(sets) != 2 || sets[0].Op != LiteralOp || sets[0].Kind != reader.Text {
			return usage
		}
		text, sets = string(sets[0].Literal.Bytes()), sets[1:]
	}
	s.Op = SetOp
	s.Kind = reader.Attributes
	s.Args = nil
	for _, set := range sets {
		if set.Op != SetOp {
			return usage
		}
		for _, part := range set.Parts {
			switch {
			case name != "starting_with":
				part.Prefix = text + part.Prefix
			case part.Prefix != "" || part.Filter != "":
				return errors.New("starting_with() must be inside prefix(), and used once")
			default:
				part.Filter = text
			}
			s.Parts = append(s.Parts, part)
		}
	}
	if len(s.Parts) == 0 {
		return usage
	}
	return nil
}
