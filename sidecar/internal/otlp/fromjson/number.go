package fromjson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"outrigger/sidecar/internal/otlp/jsonscan"
)

// number writes a number, a boolean or an enum value: bare, quoted, or in the halves of a long.js object.
func (c *converter) number(f *field) (err error) {
	value, isPlain := c.plainInteger(f)
	switch {
	case isPlain:
	case c.json.Peek() == '{' && f.Is64Bit():
		value, err = c.halves()
		if err != nil {
			return err
		}
	default:
		text, _, err := c.scalar(expectedOf(f.Kind))
		if err != nil {
			return err
		}
		text = bytes.TrimSpace(text)
		if len(text) == 0 && !f.packed {
			return nil
		}
		value, err = parse(f, text)
		if err != nil {
			return err
		}
	}
	if err := c.reserve(0); err != nil {
		return err
	}
	if !f.packed {
		c.out = binary.AppendUvarint(c.out, f.tag)
	}
	switch f.wireType {
	case protowire.Fixed64Type:
		c.out = binary.LittleEndian.AppendUint64(c.out, value)
	case protowire.Fixed32Type:
		c.out = binary.LittleEndian.AppendUint32(c.out, uint32(value))
	default:
		c.out = binary.AppendUvarint(c.out, value)
	}
	return nil
}

// plainInteger reads the usual number, which is only digits, if the field holds it as it is.
func (c *converter) plainInteger(f *field) (value uint64, ok bool) {
	text, quotes := c.json.Data[c.json.Pos:], 0
	if len(text) > 0 && text[0] == '"' {
		text, quotes = text[1:], 1
	}
	value, count := leadingDigits(text)
	if count == 0 || count > safeDigits || count == len(text) || value >= f.plainBelow || count > 1 && text[0] == '0' {
		return 0, false
	}
	if next := text[count]; quotes == 1 && next != '"' || quotes == 0 && next != ',' && next != '}' && next != ']' {
		return 0, false
	}
	c.json.Pos += count + 2*quotes
	if f.Kind == protoreflect.DoubleKind {
		value = math.Float64bits(float64(value))
	}
	return value, true
}

// safeDigits is the most that cannot overflow a uint64.
const safeDigits = 19

func leadingDigits(text []byte) (value uint64, count int) {
	for ; count < len(text) && text[count]-'0' <= 9; count++ {
		value = value*10 + uint64(text[count]-'0')
	}
	return value, count
}

func expectedOf(kind protoreflect.Kind) string {
	switch kind {
	case protoreflect.BoolKind:
		return "true or false"
	case protoreflect.EnumKind:
		return "a number or a name"
	case protoreflect.DoubleKind:
		return "a number"
	default:
		return "an integer"
	}
}

func isUnsigned(kind protoreflect.Kind) bool {
	return kind == protoreflect.Uint32Kind || kind == protoreflect.Uint64Kind ||
		kind == protoreflect.Fixed32Kind || kind == protoreflect.Fixed64Kind
}

// parse returns the bits that stand for text on the wire.
func parse(f *field, text []byte) (uint64, error) {
	switch {
	case f.Kind == protoreflect.DoubleKind:
		return parseDouble(text)
	case f.Kind == protoreflect.BoolKind:
		value, err := strconv.ParseBool(borrow(text))
		if err != nil {
			return 0, badValue("expected true or false")
		}
		return protowire.EncodeBool(value), nil
	case f.Kind == protoreflect.EnumKind && len(text) > 0 && text[0] > '9':
		var room [maxNameBytes]byte
		if value, ok := f.enum[string(fold(room[:0], text))]; ok {
			return value, nil
		}
		return 0, badValue("expected a number, or one of %s", strings.Join(f.Enum, ", "))
	}
	size, negative, err := parseInteger(text)
	if err != nil {
		return 0, err
	}
	var below, above uint64 = 0, math.MaxUint32
	if f.Is64Bit() {
		above = math.MaxUint64
	}
	if !isUnsigned(f.Kind) {
		below, above = above/2+1, above/2
	}
	if negative && size > below || !negative && size > above {
		return 0, badValue("the number is outside the field's range, %d to %d", -int64(below), above)
	}
	if negative {
		size = -size
	}
	if f.Kind == protoreflect.Sint32Kind {
		return protowire.EncodeZigZag(int64(size)), nil
	}
	return size, nil
}

// borrow spares a copy where the string does not outlive the call that it is passed to.
func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

func parseDouble(text []byte) (uint64, error) {
	value, err := strconv.ParseFloat(borrow(text), 64)
	if errors.Is(err, strconv.ErrRange) {
		return 0, badValue("the number is too large for a double")
	}
	// ParseFloat also takes Go's own spellings.
	if err != nil || bytes.IndexByte(text, '_') >= 0 || len(text) > 2 && (text[1]|0x20 == 'x' || text[2]|0x20 == 'x') {
		return 0, badValue("expected a number, NaN, Infinity or -Infinity")
	}
	return math.Float64bits(value), nil
}

// parseInteger reads a whole number exactly, also where it has a point or an exponent.
func parseInteger(text []byte) (size uint64, negative bool, err error) {
	if len(text) > 1 && (text[0] == '-' || text[0] == '+') {
		negative, text = text[0] == '-', text[1:]
	}
	size, digits := leadingDigits(text)
	if digits == 0 || digits < len(text) && !jsonscan.IsNumber(text) {
		return 0, false, badValue("expected an integer")
	}
	if digits < len(text) || digits > safeDigits {
		size, err = parseDecimal(text)
	}
	return size, negative, err
}

// parseDecimal reads a valid number without a sign.
func parseDecimal(text []byte) (size uint64, err error) {
	shift := 0
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		// An exponent that is out of range comes back clamped, which is as good.
		exponent, _ := strconv.ParseInt(borrow(text[at+1:]), 10, 32)
		text, shift = text[:at], int(exponent)
	}
	whole, _, _ := bytes.Cut(text, []byte("."))
	places := len(whole) + shift // the digits before the point, once it is moved
	overflow := false
	push := func(digit byte) {
		high, low := bits.Mul64(size, 10)
		size = low + uint64(digit)
		overflow = overflow || high != 0 || size < low
		places--
	}
	for _, c := range text {
		switch {
		case c == '.':
		case places > 0:
			push(c - '0')
		case c != '0':
			return 0, badValue("expected an integer, but the number has a fraction")
		}
	}
	for places > 0 && size != 0 && !overflow {
		push(0)
	}
	if overflow {
		return 0, badValue("the number is outside the range of 64 bits")
	}
	return size, nil
}

// halves reads {"low":1,"high":2,"unsigned":true}, which some versions of the JavaScript SDK send.
func (c *converter) halves() (value uint64, err error) {
	var seen [2]bool
	wrong := func() error { return badValue("expected an integer, but found an object") }
	err = c.members(func(key []byte) error {
		text, _, err := c.scalar("an integer")
		if err != nil || string(key) == "unsigned" {
			return err
		}
		half, ok := map[string]int{"low": 0, "high": 1}[string(key)]
		part, err := strconv.ParseInt(borrow(text), 10, 64)
		if !ok || seen[half] || err != nil || part < math.MinInt32 || part > math.MaxUint32 {
			return wrong()
		}
		seen[half] = true
		value |= uint64(uint32(part)) << (32 * half)
		return nil
	})
	if err == nil && seen != [2]bool{true, true} {
		err = wrong()
	}
	return value, err
}
