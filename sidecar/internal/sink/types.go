package sink

import (
	"fmt"
	"regexp"
	"strings"

	"outrigger/sidecar/internal/sqltext"
)

// A dataType is a column's type, taken apart as far as it holds other types.
type dataType struct {
	// name is the whole type if it has no members.
	name    string
	members []dataType
	// label is the name of a tuple's member as SQL, or empty.
	label string
}

func parseType(text string) dataType {
	var t dataType
	if label, rest, labelled := sqltext.Cut(text, " "); labelled {
		t.label, text = label, rest
	}
	switch head, arguments := sqltext.Call(text); head {
	case "Array", "Map", "Tuple", "Nullable", "LowCardinality":
		if len(arguments) > 0 {
			t.name, t.members = head, mapped(arguments, parseType)
			return t
		}
	case "Nested":
		t.name, t.members = "Array", []dataType{{name: "Tuple", members: mapped(arguments, parseType)}}
		return t
	case "SimpleAggregateFunction":
		stored := parseType(arguments[len(arguments)-1])
		stored.label = t.label
		return stored
	}
	t.name = text
	return t
}

var fixedWidth = regexp.MustCompile(`^(U?Int\d|B?Float|Decimal|Bool|Date|Time|UUID|IPv|Enum|FixedString|QBit)`)

func (t dataType) isFixedWidth() bool {
	if t.name == "Nullable" {
		t = t.members[0]
	}
	return fixedWidth.MatchString(t.name)
}

// plain spells the type without LowCardinality. With forJSON, types that JSONExtract lacks give way to
// ones that can be cast to them.
func (t dataType) plain(forJSON bool) string {
	if forJSON && t.name == "BFloat16" {
		return "Float32"
	}
	if t.members == nil {
		return t.name
	}
	members := mapped(t.members, func(m dataType) string { return strings.TrimSpace(m.label + " " + m.plain(forJSON)) })
	if t.name == "LowCardinality" {
		return members[0]
	}
	if t.name == "Map" && forJSON {
		members[0] = "String"
	}
	return t.name + "(" + strings.Join(members, ", ") + ")"
}

// A dictionary is a LowCardinality within a column: the SQL that gives its values in one row, alone
// or in nested arrays, and their type.
type dictionary struct {
	values string
	of     dataType
}

// dictionaries finds each LowCardinality within a value of this type.
func (t dataType) dictionaries(value string, depth int) (found []dictionary) {
	within := func(array string, element dataType) {
		variable := fmt.Sprint("__element", depth)
		for _, d := range element.dictionaries(variable, depth+1) {
			if d.values == variable {
				d.values = array
			} else {
				d.values = "arrayMap(" + variable + " -> " + d.values + ", " + array + ")"
			}
			found = append(found, d)
		}
	}
	switch t.name {
	case "LowCardinality":
		return []dictionary{{value, t.members[0]}}
	case "Array":
		within(value, t.members[0])
	case "Map":
		within("mapKeys("+value+")", t.members[0])
		within("mapValues("+value+")", t.members[1])
	case "Tuple":
		for i, member := range t.members {
			found = append(found, member.dictionaries(fmt.Sprintf("tupleElement(%s, %d)", value, i+1), depth)...)
		}
	}
	return found
}
