package reader

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"unsafe"

	"outrigger/sidecar/internal/memory/scratch"
)

// A Selection is a choice of attributes from the records of a reader.
type Selection struct {
	parts []Part
	drop  []string
	seed  uint64
}

// A Part is the attributes of one record. They keep those keys that start with Filter, and gain Prefix.
type Part struct {
	Level          Level
	Filter, Prefix string
}

// NewSelection joins parts, of which later ones win, and leaves out the keys in drop. A final *
// there matches any ending.
func NewSelection(parts []Part, drop []string) *Selection {
	return &Selection{parts: parts, drop: drop, seed: rand.Uint64()}
}

func (s *Selection) keeps(part *Part, key []byte) bool {
	for _, pattern := range s.drop {
		if start, open := strings.CutSuffix(pattern, "*"); string(key) == pattern || open && hasPrefix(key, start) {
			return false
		}
	}
	return hasPrefix(key, part.Filter)
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// An Object is attributes in the bytewise order of their keys. Of equal keys, the last is kept.
type Object struct {
	Keys []Key
	// IDs are the caller's, to keep something for each key. Owner, the caller's too, is set to 0
	// when the keys change.
	IDs   []uint32
	Owner uint64

	values []attribute
	// names holds the text of Keys.
	names []byte
	// The selection, and the keys as they came, to recognise the same set again.
	selection *Selection
	sent      []byte
	lengths   []uint32
}

// A Key is one key of an Object, as valid UTF-8.
type Key struct {
	Text  []byte
	index int
}

// objects are a reader's reusable Objects.
type objects struct {
	// known remembers how key sets sort: senders repeat a few hundred of them for ever.
	known  [1024]*Object
	last   *Object
	serial uint64
	joined []attribute
	// nested is a stack for the maps inside values.
	nested []*Object
	depth  int
}

// Member returns the value of an object's key i.
func (r *Reader) Member(o *Object, i int) Value { return r.value(&o.values[o.Keys[i].index]) }

// MemberText is a shorter way to a Member that is text, which may be invalid UTF-8.
func (r *Reader) MemberText(o *Object, i int) ([]byte, bool) {
	if a := &o.values[o.Keys[i].index]; a.kind == Text {
		return r.bytes(a.word), true
	}
	return nil, false
}

// Find returns the value of an object's key.
func (r *Reader) Find(o *Object, key []byte) Value {
	if i, ok := slices.BinarySearchFunc(o.Keys, key, func(k Key, key []byte) int { return bytes.Compare(k.Text, key) }); ok {
		return r.Member(o, i)
	}
	return Value{}
}

// Attribute returns one attribute of a record.
func (r *Reader) Attribute(level Level, key string) Value {
	list := r.records[level].attributes
	r.spend(len(list))
	for _, a := range slices.Backward(list) {
		if string(r.bytes(a.key)) == key {
			return r.value(&a)
		}
	}
	return Value{}
}

// Select returns the chosen attributes of the current records. They last until the next Select.
func (r *Reader) Select(s *Selection) *Object {
	all := &r.objects
	if all.serial == r.serial && all.last.selection == s {
		return all.last
	}
	values := r.records[s.parts[0].Level].attributes
	if len(s.parts) > 1 {
		all.joined = all.joined[:0]
		for _, part := range s.parts {
			all.joined = scratch.Append(r.meter, all.joined, r.records[part.Level].attributes...)
		}
		values = all.joined
	}
	signature := s.seed
	for i := range values {
		if name := r.bytes(values[i].key); len(name) > 1 {
			signature = (signature + uint64(len(name))<<24 + uint64(name[0])<<16 + uint64(name[len(name)-2])<<8 + uint64(name[len(name)-1])) * 0x9e3779b97f4a7c15
		}
	}
	known := &all.known[signature>>54]
	if *known == nil {
		r.meter.Charge(int(unsafe.Sizeof(Object{})))
		*known = &Object{}
	}
	o := *known
	o.values = values
	if !r.matches(o, s) {
		r.learn(o, s)
	}
	r.spend(len(o.sent) + len(values))
	all.last, all.serial = o, r.serial
	return o
}

func (r *Reader) matches(o *Object, s *Selection) bool {
	if o.selection != s || len(o.lengths) != len(o.values)+len(s.parts) {
		return false
	}
	for i := range s.parts {
		if int(o.lengths[i]) != len(r.records[s.parts[i].Level].attributes) {
			return false
		}
	}
	sent := o.sent
	for i, length := range o.lengths[len(s.parts):] {
		if !bytes.Equal(r.bytes(o.values[i].key), sent[:length]) {
			return false
		}
		sent = sent[length:]
	}
	return true
}

func (r *Reader) learn(o *Object, s *Selection) {
	o.selection = nil
	o.Owner = 0
	o.Keys = o.Keys[:0]
	o.names = o.names[:0]
	o.sent = o.sent[:0]
	o.lengths = scratch.Reserve(r.meter, o.lengths[:0], len(s.parts)+len(o.values))[:len(s.parts)]
	index := 0
	for i := range s.parts {
		part := &s.parts[i]
		list := r.records[part.Level].attributes
		o.lengths[i] = uint32(len(list))
		for _, a := range list {
			name := r.bytes(a.key)
			o.sent, o.lengths = scratch.Append(r.meter, o.sent, name...), append(o.lengths, uint32(len(name)))
			if s.keeps(part, name) {
				r.addKey(o, unsafe.Slice(unsafe.StringData(part.Prefix), len(part.Prefix)), name, index)
			}
			index++
		}
	}
	o.sort()
	o.selection = s
}

func (r *Reader) addKey(o *Object, prefix, name []byte, index int) {
	start := len(o.names)
	o.names = scratch.Append(r.meter, scratch.Append(r.meter, o.names, prefix...), r.valid(name)...)
	o.Keys = append(scratch.Reserve(r.meter, o.Keys, 1), Key{o.names[start:], index})
}

func (o *Object) sort() {
	slices.SortFunc(o.Keys, func(a, b Key) int {
		if order := bytes.Compare(a.Text, b.Text); order != 0 {
			return order
		}
		return b.index - a.index
	})
	o.Keys = slices.CompactFunc(o.Keys, func(a, b Key) bool { return bytes.Equal(a.Text, b.Text) })
}

// open returns an empty object that lasts until Close.
func (r *Reader) open() *Object {
	all := &r.objects
	if all.depth == len(all.nested) {
		all.nested = append(all.nested, &Object{})
	}
	o := all.nested[all.depth]
	all.depth++
	o.Owner = 0
	o.Keys = o.Keys[:0]
	o.names = o.names[:0]
	o.values = o.values[:0]
	return o
}

// Open returns the members of a Map value, or none of an absent one. Close must follow.
func (r *Reader) Open(v Value) *Object {
	o := r.open()
	if v.Kind == Map {
		members := cursor(v.Number, nestedValues)
		for at, ok := r.advance(&members); ok; at, ok = r.advance(&members) {
			a := r.parseAttribute(at, checked-1)
			r.addKey(o, nil, r.bytes(a.key), len(o.values))
			o.values = scratch.Append(r.meter, o.values, a)
		}
	}
	o.sort()
	return o
}

// Flatten returns an object in which the members of nested maps have dotted paths as keys, as in a
// JSON column. That puts a dot after an empty key too; the Collector's list of paths does not.
// Close must follow.
func (r *Reader) Flatten(o *Object, dotAfterEmpty bool) *Object {
	flat := r.open()
	if !slices.ContainsFunc(o.values, func(a attribute) bool { return a.kind == Map }) {
		return o
	}
	r.flattenInto(flat, nil, o, dotAfterEmpty)
	flat.sort()
	return flat
}

func (r *Reader) flattenInto(flat *Object, prefix []byte, o *Object, dotAfterEmpty bool) {
	for i, k := range o.Keys {
		if o.values[k.index].kind != Map {
			r.addKey(flat, prefix, k.Text, len(flat.values))
			flat.values = scratch.Append(r.meter, flat.values, o.values[k.index])
			continue
		}
		start := len(flat.names)
		flat.names = scratch.Append(r.meter, scratch.Append(r.meter, flat.names, prefix...), k.Text...)
		if len(flat.names) > start || dotAfterEmpty {
			flat.names = scratch.Append(r.meter, flat.names, '.')
		}
		r.flattenInto(flat, flat.names[start:], r.Open(r.Member(o, i)), dotAfterEmpty)
		r.Close()
	}
}

// Close ends the last Open or Flatten.
func (r *Reader) Close() { r.objects.depth-- }

// Values returns a cursor before the first value of an Array or of a list of numbers.
func (r *Reader) Values(v Value) Cursor {
	if v.Kind == Array {
		return cursor(v.Number, nestedValues)
	}
	return Cursor{end: len(v.Bytes())}
}

// NextValue returns the next value of the list that the cursor was made for.
func (r *Reader) NextValue(list Value, c *Cursor) (Value, bool) {
	if list.Kind == Array {
		at, ok := r.advance(c)
		a := r.parseValue(attribute{}, at, checked)
		return r.value(&a), ok
	}
	if c.pos >= c.end {
		return Value{}, false
	}
	c.pos += 8
	return Value{Kind: list.Kind.Element(), Number: binary.LittleEndian.Uint64(list.Bytes()[c.pos-8:])}, true
}

// Element returns the kind of the values in a list of kind k, and Absent if k is no list.
func (k Kind) Element() Kind {
	switch k {
	case Ints, Uints, Doubles:
		return k - Ints + Int
	case Array, Any:
		return Any
	default:
		return Absent
	}
}
