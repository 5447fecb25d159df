// Package column reads ClickHouse's notation for column types.
package column

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// A Class is a family of types.
type Class uint8

// The classes. Other is every type whose values only the server can read.
const (
	Other Class = iota
	String
	FixedString
	Bool
	Int
	Uint
	Float
	// Date is Date and Date32, and DateTime is DateTime and DateTime64.
	Date
	DateTime
	UUID
	Enum
	Array
	Map
	JSON
	Nullable
	LowCardinality
	Tuple
	Decimal
	IPv4
	IPv6
)

// A Type is a parsed column type.
type Type struct {
	// Text is the type as it was given. Name is its family if it has Elements, such as Array, and
	// otherwise the whole of the type that is stored.
	Text, Name string
	// Label is the name of a Tuple's element as SQL, or empty.
	Label string
	Class Class
	// Width is the size of each value, or 0 if they differ.
	Width int
	// Digits are those of a DateTime64 or a Decimal after the point, and Precision all of a Decimal's.
	Digits, Precision int
	// Zone is a DateTime's own time zone, or empty.
	Zone string
	// Members are an Enum's.
	Members []Member
	// Elements are the types inside an Array, Map, Nullable, LowCardinality or Tuple.
	Elements []*Type
	// Paths are those of a JSON that have a type of their own, each with its Label.
	Paths []*Type
}

// A Member is one value of an Enum.
type Member struct {
	Name  string
	Value int64
}

// Parse reads a type as the server prints it.
func Parse(text string) *Type {
	name, args := sqltext.Call(text)
	t := &Type{Text: text, Name: text}
	switch name {
	case "Array", "Map", "Nullable", "LowCardinality", "Tuple":
		if len(args) > 0 && (name != "Map" || len(args) == 2) {
			t.Name = name
			t.Class = containers[name]
			t.Elements = elements(args)
		}
	case "Nested":
		t = Parse("Array(Tuple(" + strings.Join(args, ", ") + "))")
		t.Text = text
	case "SimpleAggregateFunction":
		if len(args) == 2 {
			t = Parse(args[1])
			t.Text = text
		}
	case "Enum8", "Enum16":
		t.Class = Enum
		t.Width = number(name[len("Enum"):]) / 8
		for _, arg := range args {
			if member, value, ok := sqltext.Cut(arg, "="); ok {
				t.Members = append(t.Members, Member{sqltext.Unquote(strings.TrimSpace(member)), int64(number(strings.TrimSpace(value)))})
			}
		}
	case "DateTime", "DateTime64":
		t.Class = DateTime
		t.Width = 4
		if name == "DateTime64" && len(args) > 0 {
			t.Width = 8
			t.Digits = min(number(args[0]), 9)
			args = args[1:]
		}
		if len(args) > 0 {
			t.Zone = sqltext.Unquote(args[0])
		}
	case "Decimal":
		if len(args) == 2 {
			t.Class = Decimal
			t.Precision = number(args[0])
			t.Digits = number(args[1])
			t.Width = decimalWidth(t.Precision)
		}
	case "JSON":
		t.Class = JSON
		t.Paths = elements(slices.DeleteFunc(args, isJSONOption))
	default:
		t.Class, t.Width = scalar(name, args)
	}
	return t
}

func isJSONOption(argument string) bool {
	return strings.HasPrefix(argument, "SKIP ") || strings.Contains(sqltext.Outline(argument), "=")
}

// decimalWidth is 4 bytes for 9 digits, 8 for 18, 16 for 38 and 32 for 76.
func decimalWidth(digits int) int {
	if digits > 18 {
		return 16 << bits.Len(uint(digits/39))
	}
	return 4 << (digits / 10)
}

var containers = map[string]Class{"Array": Array, "Map": Map, "Nullable": Nullable, "LowCardinality": LowCardinality, "Tuple": Tuple}

func elements(args []string) []*Type {
	types := make([]*Type, len(args))
	for i, arg := range args {
		label, text, labelled := sqltext.Cut(arg, " ")
		if !labelled {
			label, text = "", arg
		}
		types[i] = Parse(text)
		types[i].Label = label
	}
	return types
}

func scalar(name string, args []string) (class Class, width int) {
	family := strings.TrimRight(name, "0123456789")
	size := number(name[len(family):]) / 8
	switch {
	case name == "String":
		return String, 0
	case name == "IPv4":
		return IPv4, 4
	case name == "IPv6":
		return IPv6, 16
	case name == "FixedString" && len(args) == 1:
		return FixedString, number(args[0])
	case name == "Bool":
		return Bool, 1
	case name == "UUID":
		return UUID, 16
	case family == "Int":
		return Int, size
	case family == "UInt":
		return Uint, size
	case family == "Float":
		return Float, size
	case family == "Date":
		return Date, max(size, 2)
	default:
		return Other, map[string]int{"BFloat16": 2, "Time": 4, "Time64": 8}[name]
	}
}

func number(text string) int {
	n, _ := strconv.Atoi(text) // the server prints only numbers there
	return n
}

// Plain returns the type without Nullable and LowCardinality around it.
func (t *Type) Plain() *Type {
	for t.Class == Nullable || t.Class == LowCardinality {
		t = t.Elements[0]
	}
	return t
}

// TakesNull reports whether the type has NULL.
func (t *Type) TakesNull() bool {
	return t.Class == Nullable || t.Class == LowCardinality && t.Elements[0].Class == Nullable
}

// EmptyBytes returns what a zero value takes in the server's memory, and whether every value does.
func (t *Type) EmptyBytes() (bytes int, always bool) {
	switch {
	case t.Width > 0:
		return t.Width, true
	case t.Class == LowCardinality:
		return 1, false
	case t.Class != Nullable && t.Class != Tuple:
		return 8, false
	case t.Class == Nullable:
		bytes = 1
	}
	always = true
	for _, element := range t.Elements {
		size, fixed := element.EmptyBytes()
		bytes += size
		always = always && fixed
	}
	return bytes, always
}

// KeepsMeaningIn reports whether a value that was made for this type means the same in a later one. The server
// converts enums by their numbers, and lets time zones pass.
func (t *Type) KeepsMeaningIn(later *Type) bool {
	if t.Class != later.Class || len(t.Elements) != len(later.Elements) {
		return true // the server refuses those by itself
	}
	for i, element := range t.Elements {
		if !element.KeepsMeaningIn(later.Elements[i]) {
			return false
		}
	}
	isGone := func(member Member) bool { return !slices.Contains(later.Members, member) }
	return t.Zone == later.Zone && !slices.ContainsFunc(t.Members, isGone)
}
