// Package reader reads OTLP protobuf requests in place, one item at a time, and offers every field
// of the item, its scope and its resource by name.
package reader

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp/schema/fieldnum"
)

// A Level says how often a value changes during a walk.
type Level uint8

// The levels, from the outside in.
const (
	// Call is what stays the same for a whole payload, such as a constant.
	Call Level = iota
	Resource
	Scope
	// Group is a metric or a profile.
	Group
	// Item is a span, log record, data point or sample.
	Item
	// Element is an entry of one of the item's lists.
	Element
	Levels = 6
)

// A Field is a value that a mapping can name.
type Field struct {
	Name  string
	Level Level
	// Kind is Any where each value has its own.
	Kind Kind
	// List is set for a list of messages, and for the fields of its elements.
	List *List
	// Get returns the value in the reader's current record. It is nil for Attributes and Messages.
	Get func(*Reader) Value

	// member starts the field in the JSON of an element.
	member string
}

// A List is a repeated message of an item, such as a span's events.
type List struct {
	Name string
	// Fields are those of an element.
	Fields []*Field

	slot    uint8
	element *message // nil for frames
}

// maxFieldNumber is the highest number of a declared field.
const maxFieldNumber = fieldnum.SpanType

// A message tells parse what to do with each field number.
type message struct {
	rules [maxFieldNumber + 1]rule
	// depth is the number of messages around this one.
	depth int
	// holdsRows is set where an unknown field could be data in a layout that we don't know.
	holdsRows bool
	// lists has the slots of the message's lists of messages.
	lists uint32
}

type rule struct {
	encoding encoding
	wireType protowire.Type
	slot     uint8
	// keeps is the record's slots that stay when this field arrives.
	keeps  uint32
	name   string
	inline *message
}

// A Catalog is the messages and fields of one signal.
type Catalog struct {
	signal protocol.Signal
	fields map[string]*Field
	slots  map[string]uint8
	used   [Levels]uint8
	lists  []*List
	path   [Levels]string

	envelopes, heads [Scope + 1]*message
	// groups has the layouts of a profile, or the metric and its data. items has one message for
	// each metric type or layout of a sample.
	groups, items []*message
	// Slots that the walk itself reads.
	dataSlot, labelsSlot, childrenSlot uint8
	profile                            profileSlots
}

var catalogs = sync.OnceValue(func() map[protocol.Signal]*Catalog {
	all := map[protocol.Signal]*Catalog{}
	for _, signal := range protocol.Signals {
		all[signal] = newCatalog(signal)
	}
	return all
})

// CatalogOf returns the catalog of a signal, or nil if there is no such signal.
func CatalogOf(signal protocol.Signal) *Catalog { return catalogs()[signal] }

// Field returns the field with the given name, or nil.
func (c *Catalog) Field(name string) *Field { return c.fields[name] }

// Names returns the names of all fields, sorted.
func (c *Catalog) Names() []string { return slices.Sorted(maps.Keys(c.fields)) }

// The slots of an envelope, which is declared first in its record.
const (
	headSlot = iota
	childrenSlot
	schemaURLSlot
	legacySlot = 31
)

func newCatalog(signal protocol.Signal) *Catalog {
	c := &Catalog{signal: signal, fields: map[string]*Field{}, slots: map[string]uint8{}, path: pathNames(signal)}
	c.envelopes[Resource] = c.declare(Resource, "resource", 1, nil, envelope())
	c.heads[Resource] = c.declare(Resource, "resource", 2, nil, resource())
	c.envelopes[Scope] = c.declare(Scope, "scope", 2, nil, envelope())
	c.heads[Scope] = c.declare(Scope, "scope", 3, nil, scope())
	holders := []*message{c.envelopes[Resource], c.envelopes[Scope]}
	switch signal {
	case protocol.Traces:
		c.items = []*message{c.declare(Item, "span", 3, nil, span())}
		c.deriveSpan()
	case protocol.Logs:
		c.items = []*message{c.declare(Item, "log", 3, nil, logRecord())}
		c.deriveLog()
	case protocol.Metrics:
		c.groups = []*message{c.declare(Group, "metric", 3, nil, metric()), c.declare(Group, "metric", 4, nil, metricData())}
		for _, metricType := range MetricTypes {
			c.items = append(c.items, c.declare(Item, "point", 5, nil, point(metricType)))
		}
		c.dataSlot = c.slots["metric.gauge"]
		c.labelsSlot = c.slots["point.labels"]
		c.childrenSlot = c.slots["metric.data_points"]
		c.deriveMetric()
	case protocol.Profiles:
		for _, obsolete := range []bool{false, true} {
			c.groups = append(c.groups, c.declare(Group, "profile", 3, nil, profile(obsolete)))
			c.items = append(c.items, c.declare(Item, "sample", 4, nil, sample(obsolete)))
		}
		c.childrenSlot = c.slots["profile.samples"]
		c.deriveSample()
	}
	for _, m := range append(holders, c.groups...) {
		m.holdsRows = true
	}
	return c
}

// declare compiles a message. Fields of the same name share a slot, so that one source serves the
// points of every metric type.
func (c *Catalog) declare(level Level, prefix string, depth int, list *List, fields []declaration) *message {
	m := &message{depth: depth}
	oneofs := map[string]uint32{}
	for _, d := range fields {
		name := prefix + "." + d.name
		if _, known := c.slots[name]; !known {
			c.slots[name] = c.used[level]
			c.used[level]++
		}
		r := rule{encoding: d.encoding, wireType: d.encoding.wireType(), slot: c.slots[name], keeps: ^uint32(0), name: d.name}
		oneofs[d.oneof] |= 1 << r.slot
		switch d.encoding {
		case inlineField:
			r.inline = c.declare(level, name, depth+1, nil, d.fields)
		case listField:
			c.declareList(name, r.slot, depth+1, d.fields)
			m.lists |= 1 << r.slot
		case childrenField, obsoleteField:
		default:
			if !d.internal {
				kind, get := getter(level, r.slot, d)
				c.offer(&Field{Name: name, Level: level, Kind: kind, List: list, Get: get})
			}
		}
		m.rules[d.number] = r
	}
	for _, d := range fields {
		if r := &m.rules[d.number]; d.oneof != "" {
			r.keeps = ^oneofs[d.oneof] | 1<<r.slot
		}
	}
	return m
}

func (c *Catalog) declareList(name string, slot uint8, depth int, fields []declaration) *List {
	if known := c.fields[name]; known != nil {
		return known.List
	}
	list := &List{Name: name[strings.IndexByte(name, '.')+1:], slot: slot}
	c.fields[name] = &Field{Name: name, Level: Item, Kind: Messages, List: list}
	list.element = c.declare(Element, name, depth, list, fields)
	c.lists = append(c.lists, list)
	return list
}

func (c *Catalog) offer(field *Field) {
	if _, known := c.fields[field.Name]; !known && field.Level == Element {
		field.member = `"` + field.Name[strings.LastIndexByte(field.Name, '.')+1:] + `":`
		field.List.Fields = append(field.List.Fields, field)
	}
	c.fields[field.Name] = field
}

func (e encoding) wireType() protowire.Type {
	switch e {
	case uint32Field, int32Field, sint32Field, uint64Field, int64Field, boolField, enumField, stringIndexField:
		return protowire.VarintType
	case fixed32Field:
		return protowire.Fixed32Type
	case fixed64Field, sfixed64Field, doubleField, timeField:
		return protowire.Fixed64Type
	default:
		return protowire.BytesType
	}
}
