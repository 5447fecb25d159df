package value

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"outrigger/sidecar/internal/clickhouse/column"
)

// Word returns a stored integer of at most 8 bytes, or the low 8 bytes of a longer one.
func Word(stored []byte, signed bool) int64 {
	var word [8]byte
	spare := 8 * (8 - copy(word[:], stored))
	number := int64(binary.LittleEndian.Uint64(word[:]))
	if signed {
		return number << spare >> spare
	}
	return number
}

// AppendInteger appends the digits of a stored integer of any width.
func AppendInteger(dst, stored []byte, signed bool) []byte {
	negative := signed && stored[len(stored)-1] >= 0x80
	switch {
	case len(stored) <= 8 && negative:
		return strconv.AppendInt(dst, Word(stored, true), 10)
	case len(bytes.TrimRight(stored, "\x00")) <= 8:
		return strconv.AppendUint(dst, uint64(Word(stored, false)), 10)
	}
	highestFirst := slices.Clone(stored)
	slices.Reverse(highestFirst)
	number := new(big.Int).SetBytes(highestFirst)
	if negative {
		number.Sub(number, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
	}
	return number.Append(dst, 10)
}

// Word returns the number that a stored Enum, Date or DateTime is.
func (s *Scalar) Word(stored []byte) int64 {
	isNarrowTime := (s.Type.Class == column.Date && s.Type.Width == 2) || (s.Type.Class == column.DateTime && s.Type.Width == 4)
	return Word(stored, !isNarrowTime)
}

// AppendText appends a value in the one spelling that every server reads exactly, and says whether JSON needs it in quotes.
func (s *Scalar) AppendText(dst, stored []byte) (text []byte, quoted bool) {
	word := s.Word(stored)
	switch s.Type.Class {
	case column.Bool:
		return strconv.AppendBool(dst, word != 0), false
	case column.Float:
		return s.appendFloat(dst, uint64(word))
	case column.Enum:
		return append(dst, s.byValue[word]...), true
	case column.Date:
		return time.Unix(word*DaySeconds, 0).UTC().AppendFormat(dst, time.DateOnly), true
	case column.DateTime:
		// The server takes the year 0 for one that is left out.
		if moment := MomentOf(word, s.Type.Digits).UTC(); moment.Year() > 0 {
			return moment.AppendFormat(dst, time.RFC3339Nano), true
		}
		return strconv.AppendInt(dst, word, 10), false
	case column.UUID:
		return append(dst, uuid.UUID(SwapUUID(nil, stored)).String()...), true
	case column.IPv4:
		return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(word)))).AppendTo(dst), true
	case column.IPv6:
		return netip.AddrFrom16([16]byte(stored)).AppendTo(dst), true
	case column.Decimal:
		return s.appendDecimal(dst, stored), true
	}
	return AppendInteger(dst, stored, s.Type.Class == column.Int), len(stored) > 8
}

func (s *Scalar) appendFloat(dst []byte, word uint64) (text []byte, quoted bool) {
	number := math.Float64frombits(word)
	if s.Type.Width == 4 {
		number = float64(math.Float32frombits(uint32(word)))
	}
	return strconv.AppendFloat(dst, number, 'g', -1, 8*s.Type.Width), math.IsNaN(number) || math.IsInf(number, 0)
}

func (s *Scalar) appendDecimal(dst, stored []byte) []byte {
	digits, negative := strings.CutPrefix(string(AppendInteger(nil, stored, true)), "-")
	if negative {
		dst = append(dst, '-')
	}
	scale := s.Type.Digits
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	dst = append(dst, digits[:len(digits)-scale]...)
	if scale > 0 {
		dst = append(append(dst, '.'), digits[len(digits)-scale:]...)
	}
	return dst
}
