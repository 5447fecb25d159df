package lines

import (
	"strings"

	"outrigger/sidecar/internal/clickhouse/column"
)

// A key is a name under which a row can give a column, or all members of a Nested.
type key struct {
	// number counts from 1.
	number int
	name   string
	// token is the key as JSON has it, with its colon, or empty if that needs an escape.
	token  string
	column *columnPlan
	nested *nested
}

type keys struct {
	byName map[string]*key
	// byFoldedName has nil where two names differ only in case.
	byFoldedName map[string]*key
}

func newKeys(columns []*columnPlan, nesteds []*nested) keys {
	k := keys{byName: map[string]*key{}, byFoldedName: map[string]*key{}}
	for _, c := range columns {
		k.add(&key{name: c.live.Name, column: c})
	}
	for _, n := range nesteds {
		if k.byName[n.name] == nil {
			k.add(&key{name: n.name, nested: n})
		}
	}
	return k
}

func (k keys) add(added *key) {
	added.number = len(k.byName) + 1
	if token := appendQuoted(nil, []byte(added.name)); len(token) == len(added.name)+2 {
		added.token = string(token) + ":"
	}
	k.byName[added.name] = added
	folded := strings.ToLower(added.name)
	if _, taken := k.byFoldedName[folded]; taken {
		added = nil
	}
	k.byFoldedName[folded] = added
}

// find takes a name in another case too, as ClickHouse does.
func (k keys) find(name []byte) *key {
	if found := k.byName[string(name)]; found != nil {
		return found
	}
	return k.byFoldedName[strings.ToLower(string(name))]
}

// A nested is the Array columns that ClickHouse makes of a Nested.
type nested struct {
	name    string
	members []*columnPlan
	// element stands for one element of each member, as a Tuple.
	element *field
}

func (l *Layout) findNested(byName map[string]*columnPlan) {
	found := map[string]*nested{}
	for _, c := range l.columns {
		name, member, isDotted := strings.Cut(c.live.Name, ".")
		if !isDotted || c.field.kind != arrayKind || byName[name] != nil {
			continue
		}
		if found[name] == nil {
			found[name] = &nested{name: name, element: &field{kind: tupleKind, typ: &column.Type{Text: "Nested"}}}
			l.nesteds = append(l.nesteds, found[name])
		}
		c.nested = found[name]
		c.nested.members = append(c.nested.members, c)
		c.nested.element.names = append(c.nested.element.names, member)
		c.nested.element.elements = append(c.nested.element.elements, c.field.elements[0])
	}
}
