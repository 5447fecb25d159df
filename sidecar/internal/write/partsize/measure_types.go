package partsize

import (
	"fmt"
	"strings"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

func isFixedWidth(t *column.Type) bool {
	if t.Class == column.Nullable {
		t = t.Elements[0]
	}
	return t.Width > 0 || strings.HasPrefix(t.Name, "QBit(")
}

// plainType spells a type without LowCardinality. With forJSON, types that JSONExtract lacks give way to
// ones that can be cast to them.
func plainType(t *column.Type, forJSON bool) string {
	if forJSON && t.Name == "BFloat16" {
		return "Float32"
	}
	if t.Elements == nil {
		return t.Name
	}
	elements := sqltext.Each(t.Elements, func(e *column.Type) string { return strings.TrimSpace(e.Label + " " + plainType(e, forJSON)) })
	if t.Class == column.LowCardinality {
		return elements[0]
	}
	if t.Class == column.Map && forJSON {
		elements[0] = "String"
	}
	return t.Name + "(" + strings.Join(elements, ", ") + ")"
}

// A dictionary is a LowCardinality within a column: the SQL that gives its values in one row, alone
// or in nested arrays, and their type.
type dictionary struct {
	values string
	of     *column.Type
}

// dictionaries finds each LowCardinality within a value of a type.
func dictionaries(t *column.Type, value string, depth int) (found []dictionary) {
	within := func(array string, element *column.Type) {
		variable := fmt.Sprint("__element", depth)
		for _, d := range dictionaries(element, variable, depth+1) {
			if d.values == variable {
				d.values = array
			} else {
				d.values = "arrayMap(" + variable + " -> " + d.values + ", " + array + ")"
			}
			found = append(found, d)
		}
	}
	switch t.Class {
	case column.LowCardinality:
		return []dictionary{{value, t.Elements[0]}}
	case column.Array:
		within(value, t.Elements[0])
	case column.Map:
		within("mapKeys("+value+")", t.Elements[0])
		within("mapValues("+value+")", t.Elements[1])
	case column.Tuple:
		for i, element := range t.Elements {
			found = append(found, dictionaries(element, fmt.Sprintf("tupleElement(%s, %d)", value, i+1), depth)...)
		}
	}
	return found
}
