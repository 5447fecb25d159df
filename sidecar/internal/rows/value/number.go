// Package value has the rules by which text becomes a value of a ClickHouse type, for mappings and JSON
// rows alike. A value is taken exactly, to the type's precision, or refused: it is never wrapped,
// clamped or guessed at. No error quotes the value.
package value

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"math/bits"
	"slices"
	"strconv"

	"outrigger/sidecar/internal/clickhouse/column"
)

// What can be wrong with a number.
var (
	ErrOutOfRange = errors.New("the value is out of the type's range")
	ErrNotWhole   = errors.New("it is not a whole number")
	ErrNoNumber   = errors.New("it is not a number")
	ErrNoBool     = errors.New("it is neither true nor false")
)

// maxDigits is more than any type has before the point.
const maxDigits = 80

// A decimal is a number as it was written: its digits before and after the point, times ten to the exponent.
type decimal struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

// parseDecimal takes JSON's numbers, and also +5, 007, .5 and 5.
func parseDecimal(text []byte) (d decimal, ok bool) {
	d.negative, text = cutSign(text)
	d.whole, text = cutDigits(text)
	if len(text) > 0 && text[0] == '.' {
		d.fraction, text = cutDigits(text[1:])
	}
	if len(d.whole)+len(d.fraction) == 0 {
		return d, false
	}
	if len(text) == 0 {
		return d, true
	}
	negative, digits := cutSign(text[1:])
	digits, rest := cutDigits(digits)
	for _, digit := range digits {
		d.exponent = min(10*d.exponent+int(digit-'0'), math.MaxInt32)
	}
	if negative {
		d.exponent = -d.exponent
	}
	return d, text[0]|0x20 == 'e' && len(digits) > 0 && len(rest) == 0
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func cutDigits(text []byte) (digits, rest []byte) {
	at := 0
	for at < len(text) && text[at]-'0' <= 9 {
		at++
	}
	return text[:at], text[at:]
}

// IsNumber reports whether text is a finite number in any spelling that this package takes.
func IsNumber(text []byte) bool {
	_, ok := parseDecimal(text)
	return ok
}

// digit returns the number's digit at a place, counted from its first. Past the last come zeros.
func (d *decimal) digit(place int) byte {
	switch {
	case place < len(d.whole):
		return d.whole[place] - '0'
	case place < len(d.whole)+len(d.fraction):
		return d.fraction[place-len(d.whole)] - '0'
	}
	return 0
}

// An Integer is a whole number of any size.
type Integer struct {
	Negative bool
	// Size is its absolute value, unless Large is set.
	Size  uint64
	Large *big.Int
}

// scaled returns the number times ten to the scale, cut off at the point, and whether nothing was cut.
func (d *decimal) scaled(scale int) (n Integer, exact bool, err error) {
	written, kept := len(d.whole)+len(d.fraction), len(d.whole)+d.exponent+scale
	first := 0
	for first < written && d.digit(first) == 0 {
		first++
	}
	if first == written {
		return n, true, nil
	}
	if kept-first > maxDigits {
		return n, false, ErrOutOfRange
	}
	exact = true
	for place := max(kept, first); place < written; place++ {
		exact = exact && d.digit(place) == 0
	}
	for place := first; place < kept; place++ {
		n.appendDigit(d.digit(place))
	}
	n.Negative = d.negative && kept > first
	return n, exact, nil
}

func (n *Integer) appendDigit(digit byte) {
	if n.Large == nil {
		high, low := bits.Mul64(n.Size, 10)
		sum, carry := bits.Add64(low, uint64(digit), 0)
		if high|carry == 0 {
			n.Size = sum
			return
		}
		n.Large = new(big.Int).SetUint64(n.Size)
	}
	n.Large.Mul(n.Large, big.NewInt(10)).Add(n.Large, big.NewInt(int64(digit)))
}

// plainDigits is the quick way for up to 19 digits, which cannot overflow.
func plainDigits(text []byte) (size uint64, ok bool) {
	if len(text) == 0 || len(text) > 19 {
		return 0, false
	}
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		size = 10*size + uint64(c-'0')
	}
	return size, true
}

// ParseInteger reads a whole number in any spelling, such as 1200.0 or 1.2e3.
func ParseInteger(text []byte) (Integer, error) {
	if size, ok := plainDigits(text); ok {
		return Integer{Size: size}, nil
	}
	d, ok := parseDecimal(text)
	if !ok {
		return Integer{}, ErrNotWhole
	}
	n, exact, err := d.scaled(0)
	if err == nil && !exact {
		err = ErrNotWhole
	}
	return n, err
}

// IntegerOf returns a signed number as an Integer.
func IntegerOf(number int64) Integer {
	if number < 0 {
		return Integer{Negative: true, Size: -uint64(number)}
	}
	return Integer{Size: uint64(number)}
}

// IntegerOfBig takes a number over.
func IntegerOfBig(number *big.Int) Integer {
	n := Integer{Negative: number.Sign() < 0}
	if number.Abs(number).IsUint64() {
		n.Size = number.Uint64()
	} else {
		n.Large = number
	}
	return n
}

// Word returns the number as an integer type of at most 8 bytes holds it.
func (n Integer) Word(width int, signed bool) (uint64, error) {
	most := uint64(math.MaxUint64) >> (64 - 8*width)
	if signed {
		most >>= 1
	}
	switch {
	case n.Large != nil:
	case !n.Negative && n.Size <= most:
		return n.Size, nil
	case n.Negative && signed && n.Size <= most+1:
		return -n.Size, nil
	}
	return 0, ErrOutOfRange
}

func (n Integer) big() *big.Int {
	if n.Large != nil {
		return new(big.Int).Set(n.Large)
	}
	return new(big.Int).SetUint64(n.Size)
}

// Put fills a cell of any width with the number, lowest byte first.
func (n Integer) Put(cell []byte, signed bool) error {
	size, room := n.big(), 8*len(cell)
	if signed {
		room--
	}
	// A negative number is the complement of a positive one.
	if n.Negative {
		size.Sub(size, big.NewInt(1))
	}
	if size.BitLen() > room || (n.Negative && !signed) {
		return ErrOutOfRange
	}
	slices.Reverse(size.FillBytes(cell))
	for i := 0; n.Negative && i < len(cell); i++ {
		cell[i] = ^cell[i]
	}
	return nil
}

// ParseDecimal returns a number in units of a Decimal's last digit. Further digits are cut off, as ClickHouse does.
func ParseDecimal(text []byte, typ *column.Type) (Integer, error) {
	d, ok := parseDecimal(text)
	if !ok {
		return Integer{}, ErrNoNumber
	}
	n, _, err := d.scaled(typ.Digits)
	if err == nil && n.digits() > typ.Precision {
		err = ErrOutOfRange
	}
	return n, err
}

func (n Integer) digits() (count int) {
	if n.Large != nil {
		return len(n.Large.String())
	}
	for size := n.Size; size > 0; size /= 10 {
		count++
	}
	return count
}

// ParseFloat rounds to the nearest number of 4 or 8 bytes. It takes NaN and the infinities by name.
func ParseFloat(text []byte, width int) (float64, error) {
	if number, ok := shortFloat(text, width); ok {
		return number, nil
	}
	if !IsNumber(text) {
		_, name := cutSign(text)
		if bytes.EqualFold(name, []byte("nan")) {
			return math.NaN(), nil
		}
		if !bytes.EqualFold(name, []byte("inf")) && !bytes.EqualFold(name, []byte("infinity")) {
			return 0, ErrNoNumber
		}
	}
	number, err := strconv.ParseFloat(string(text), 8*width)
	if err != nil {
		return 0, ErrOutOfRange
	}
	return number, nil
}

// shortFloat is the quick way for a few digits around a point. Both they and the power of ten are exact
// in the type, so one division rounds rightly.
func shortFloat(text []byte, width int) (number float64, ok bool) {
	digits, point := 0, len(text)-1
	if len(text) < 1 || len(text) > 2*width-1 {
		return 0, false
	}
	for at, c := range text {
		switch {
		case c-'0' <= 9:
			digits = 10*digits + int(c-'0')
		case c != '.' || at == 0 || point != len(text)-1 || at == point:
			return 0, false
		default:
			point = at
		}
	}
	scale := math.Pow10(len(text) - 1 - point)
	if width == 4 {
		return float64(float32(digits) / float32(scale)), true
	}
	return float64(digits) / scale, true
}

// FloatWord returns a number as a float of 4 or 8 bytes holds it.
func FloatWord(number float64, width int) (uint64, error) {
	if width == 8 {
		return math.Float64bits(number), nil
	}
	narrow := float32(number)
	if math.IsInf(float64(narrow), 0) && !math.IsInf(number, 0) {
		return 0, ErrOutOfRange
	}
	return uint64(math.Float32bits(narrow)), nil
}

// ParseBool takes true, false, 1 and 0 in their usual spellings.
func ParseBool(text []byte) (word uint64, err error) {
	truth, err := strconv.ParseBool(string(text))
	switch {
	case err != nil:
		n, err := ParseInteger(text)
		if err != nil || n.Negative || n.Large != nil || n.Size > 1 {
			return 0, ErrNoBool
		}
		return n.Size, nil
	case truth:
		return 1, nil
	}
	return 0, nil
}
