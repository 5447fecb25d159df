package mapping

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"regexp"
	"unicode"

	"github.com/google/uuid"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/value"
)

// A cell encodes one value of a simple type. The result lasts until the next value is made.
type cell func(*worker, reader.Value) []byte

// A word encodes one value of a type that is at most 8 bytes wide.
type word func(reader.Value) uint64

func (b *binding) cell(typ *column.Type, kind reader.Kind) cell {
	if encode := b.word(typ, kind); encode != nil {
		return func(w *worker, v reader.Value) []byte {
			return binary.LittleEndian.AppendUint64(w.cell[:0], encode(v))[:typ.Width]
		}
	}
	switch typ.Class {
	case column.String:
		return func(w *worker, v reader.Value) []byte { return w.reader.TextOf(v) }
	case column.FixedString:
		return func(w *worker, v reader.Value) []byte {
			text := w.reader.TextOf(v)
			if len(text) > typ.Width {
				b.reject("it has %d bytes", len(text))
			}
			w.text = append(scratch.Reserve(&w.meter, w.text[:0], typ.Width), text...)[:typ.Width]
			clear(w.text[len(text):])
			return w.text
		}
	case column.UUID:
		return b.uuidCell(kind)
	case column.Int, column.Uint:
		return b.wideIntegerCell(typ, kind)
	}
	misfit("column %s has the type %s, which no source can fill", b.name, b.typ.Text)
	return nil
}

// word returns nil for other types.
func (b *binding) word(typ *column.Type, kind reader.Kind) word {
	switch {
	case (typ.Class == column.Int || typ.Class == column.Uint) && typ.Width <= 8:
		return b.integerWord(typ, kind)
	case typ.Class == column.Bool:
		return b.boolWord(kind)
	case typ.Class == column.Float:
		return b.floatWord(typ, kind)
	case typ.Class == column.Enum:
		return b.enumWord(typ, kind)
	case typ.Class == column.Date:
		return b.dateWord(typ, kind)
	case typ.Class == column.DateTime:
		return b.timeWord(typ, kind)
	default:
		return nil
	}
}

func (b *binding) wordPutter(n *block.Node, kind reader.Kind) putter {
	encode := b.word(n.Type, kind)
	stream := n.Stream
	width := n.Type.Width
	if encode == nil {
		return nil
	}
	return func(w *worker, v reader.Value) { w.streams[stream].PutNumber(encode(v), width) }
}

func (b *binding) needInteger(typ *column.Type, kind reader.Kind) {
	taken := []reader.Kind{reader.Int, reader.Uint, reader.Enum, reader.Bool, reader.Double, reader.Number, reader.Text}
	if typ.Width >= 8 {
		taken = append(taken, reader.Time)
	}
	if typ.Class == column.Uint && typ.Width >= b.source.IDBytes {
		taken = append(taken, reader.ID)
	}
	b.need(kind, taken...)
}

func (b *binding) integerWord(typ *column.Type, kind reader.Kind) word {
	b.needInteger(typ, kind)
	width, signed := typ.Width, typ.Class == column.Int
	return func(v reader.Value) uint64 {
		number, err := b.integer(v).Word(width, signed)
		b.check(err)
		return number
	}
}

func (b *binding) integer(v reader.Value) value.Integer {
	switch v.Kind {
	case reader.Uint, reader.Time, reader.Bool:
		return value.Integer{Size: v.Number}
	case reader.Int, reader.Enum:
		return value.IntegerOf(int64(v.Number))
	case reader.Absent:
		return value.Integer{}
	default:
		return b.convertedInteger(v)
	}
}

func (b *binding) convertedInteger(v reader.Value) value.Integer {
	switch v.Kind {
	case reader.ID:
		return value.IntegerOfBig(new(big.Int).SetBytes(v.Bytes()))
	case reader.Double:
		number := math.Float64frombits(v.Number)
		if number != math.Trunc(number) || math.IsInf(number, 0) {
			b.check(value.ErrNotWhole)
		}
		whole, _ := big.NewFloat(number).Int(nil)
		return value.IntegerOfBig(whole)
	default:
		whole, err := value.ParseInteger(b.shortText(v))
		b.check(err)
		return whole
	}
}

// maxNumberBytes is more than any number of any column type needs.
const maxNumberBytes = 400

// shortText returns text that should spell a number, a time or a name, without space around it.
func (b *binding) shortText(v reader.Value) []byte {
	if v.Kind != reader.Text {
		b.rejectKind(v)
	}
	if len(v.Bytes()) > maxNumberBytes {
		b.reject("it is a text of %d bytes", len(v.Bytes()))
	}
	return bytes.TrimSpace(v.Bytes())
}

func (b *binding) wideIntegerCell(typ *column.Type, kind reader.Kind) cell {
	b.needInteger(typ, kind)
	return func(w *worker, v reader.Value) []byte {
		out := w.cell[:typ.Width]
		b.check(b.integer(v).Put(out, typ.Class == column.Int))
		return out
	}
}

func (b *binding) boolWord(kind reader.Kind) word {
	b.need(kind, reader.Bool, reader.Int, reader.Uint, reader.Text)
	return func(v reader.Value) uint64 {
		switch v.Kind {
		case reader.Bool, reader.Int, reader.Uint, reader.Enum, reader.Time, reader.Absent:
			n := b.integer(v)
			if n.Negative || n.Size > 1 {
				b.reject("it is neither 0 nor 1")
			}
			return n.Size
		default:
			truth, err := value.ParseBool(b.shortText(v))
			b.check(err)
			return truth
		}
	}
}

// floatWord rounds to the nearest number of the type, except an integer that is no measurement.
func (b *binding) floatWord(typ *column.Type, kind reader.Kind) word {
	b.need(kind, reader.Double, reader.Number, reader.Int, reader.Uint, reader.Text)
	exact := uint64(1) << 53
	if typ.Width == 4 {
		exact = 1 << 24
	}
	return func(v reader.Value) uint64 {
		var number float64
		switch v.Kind {
		case reader.Double:
			number = math.Float64frombits(v.Number)
		case reader.Int, reader.Uint:
			size := v.Number
			number = float64(size)
			if v.Kind == reader.Int && int64(size) < 0 {
				number, size = float64(int64(size)), -size
			}
			if size > exact && kind != reader.Number && size/(size&-size) > exact {
				b.reject("the integer has more digits than the type keeps")
			}
		case reader.Absent:
		default:
			var err error
			number, err = value.ParseFloat(b.shortText(v), typ.Width)
			b.check(err)
		}
		word, err := value.FloatWord(number, typ.Width)
		b.check(err)
		return word
	}
}

// enumPrefix is the start of an OTLP enum's long names, after foldName.
var enumPrefix = regexp.MustCompile(`^((span)?kind|status(code)?|(aggregation)?temporality|(metric)?type)`)

// foldName appends a name without its case and underscores.
func foldName(dst, name []byte) []byte {
	for _, c := range name {
		if c != '_' {
			dst = append(dst, byte(unicode.ToLower(rune(c))))
		}
	}
	return dst
}

// enumWord matches text by name and integers by value. The names of an OTLP enum also match in
// their long form, such as SPAN_KIND_SERVER. An absent value is the empty name.
func (b *binding) enumWord(typ *column.Type, kind reader.Kind) word {
	b.need(kind, reader.Enum, reader.Text, reader.Int, reader.Uint)
	byName := map[string]uint64{}
	byEnum := map[string]uint64{}
	values := map[uint64]bool{}
	for _, member := range typ.Members {
		byName[member.Name], values[uint64(member.Value)] = uint64(member.Value), true
		byEnum[enumPrefix.ReplaceAllString(string(foldName(nil, []byte(member.Name))), "")] = uint64(member.Value)
	}
	return func(v reader.Value) uint64 {
		var lower [32]byte
		number, ok := v.Number, false
		switch v.Kind {
		case reader.Int, reader.Uint:
			ok = values[number] && (v.Kind == reader.Int || int64(number) >= 0)
		case reader.Text, reader.Absent, reader.Enum:
			number, ok = byName[string(v.Bytes())]
			if !ok && v.Kind == reader.Enum && len(v.Bytes()) > 0 {
				number, ok = byEnum[string(foldName(lower[:0], v.Bytes()))]
			}
		}
		if !ok && v.Kind == reader.Absent {
			b.reject("it is absent; name a member for that case with first()")
		} else if !ok {
			b.check(value.ErrNoMember)
		}
		return number
	}
}

func (b *binding) uuidCell(kind reader.Kind) cell {
	b.need(kind, reader.UUID, reader.ID, reader.Binary, reader.Raw, reader.Text)
	if b.source.IDBytes == 8 {
		b.unfit("an id of 8 bytes")
	}
	return func(w *worker, v reader.Value) []byte {
		var id uuid.UUID
		var err error
		switch v.Kind {
		case reader.Absent:
		case reader.UUID, reader.ID, reader.Binary, reader.Raw:
			id, err = uuid.FromBytes(v.Bytes())
		default:
			id, err = uuid.ParseBytes(b.shortText(v))
		}
		if err != nil {
			b.check(value.ErrNoUUID)
		}
		return value.SwapUUID(w.cell[:0], id[:])
	}
}
