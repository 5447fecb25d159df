package value

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"net/netip"
	"strconv"
	"time"

	"github.com/google/uuid"

	"outrigger/sidecar/internal/clickhouse/column"
)

// What can be wrong with the other values.
var (
	ErrNoMember  = errors.New("it is no member of the type")
	ErrNoUUID    = errors.New("it is not a UUID")
	ErrNoAddress = errors.New("it is not an address of that kind")
)

// A Cell has room for a value of any Scalar, lowest byte first.
type Cell [32]byte

// A Scalar reads the values of a type that has a fixed width and is no text.
type Scalar struct {
	Type *column.Type
	// Zone is that of times without an offset, and Span the times that are taken.
	Zone  *time.Location
	Span  Span
	Order DateOrder
	// Basic refuses a time with an offset, as ClickHouse's strict parser does.
	Basic bool

	byName  map[string]int64
	byValue map[int64]string
}

// NewScalar returns nil for any other type.
func NewScalar(typ *column.Type) *Scalar {
	s := &Scalar{Type: typ, Zone: time.UTC}
	switch typ.Class {
	case column.Bool, column.Int, column.Uint, column.Float, column.Decimal, column.UUID, column.IPv4, column.IPv6:
	case column.Date, column.DateTime:
		s.Span = SpanOf(typ)
	case column.Enum:
		s.byName = map[string]int64{}
		s.byValue = map[int64]string{}
		for _, member := range typ.Members {
			s.byName[member.Name] = member.Value
			s.byValue[member.Value] = member.Name
		}
	default:
		return nil
	}
	return s
}

// Zero returns the value of a column that is left out.
func (s *Scalar) Zero() (cell Cell) {
	if s.Type.Class == column.Enum && len(s.Type.Members) > 0 {
		cell.put(uint64(s.Type.Members[0].Value))
	}
	return cell
}

// PlainBelow bounds the whole numbers from 0 that Read would store as they are, if they have no quotes.
func (s *Scalar) PlainBelow() uint64 {
	switch typ := s.Type; {
	case typ.Width > 8:
		return 0
	case typ.Class == column.Uint:
		return math.MaxUint64 >> (64 - 8*typ.Width)
	case typ.Class == column.Int:
		return math.MaxUint64 >> (65 - 8*typ.Width)
	case typ.Class == column.DateTime:
		return uint64(s.Span.Last * powersOfTen[typ.Digits])
	}
	return 0
}

func (c *Cell) put(word uint64) { binary.LittleEndian.PutUint64(c[:], word) }

// Read fills the start of a cell from the text of a JSON string or, if it is not quoted, of a number or a word.
func (s *Scalar) Read(cell *Cell, text []byte, quoted bool) error {
	if quoted && s.Type.Class != column.Enum {
		text = bytes.TrimSpace(text)
	}
	var word uint64
	var err error
	switch s.Type.Class {
	case column.Int, column.Uint:
		return s.readInteger(cell, text)
	case column.Decimal:
		return s.readDecimal(cell, text)
	case column.UUID:
		return readUUID(cell, text)
	case column.IPv4, column.IPv6:
		return s.readAddress(cell, text)
	case column.Bool:
		word, err = ParseBool(text)
	case column.Float:
		word, err = s.floatWord(text)
	case column.Enum:
		word, err = s.enumWord(text, quoted)
	case column.Date:
		word, err = s.dateWord(text, quoted)
	default:
		word, err = s.timeWord(text, quoted)
	}
	cell.put(word)
	return err
}

// asNumber lets true and false stand for 1 and 0.
func asNumber(text []byte) []byte {
	switch string(text) {
	case "true":
		return one
	case "false":
		return zero
	}
	return text
}

var zero, one = []byte("0"), []byte("1")

func (s *Scalar) readInteger(cell *Cell, text []byte) error {
	n, err := ParseInteger(asNumber(text))
	if err != nil {
		return err
	}
	return s.putInteger(cell, n)
}

func (s *Scalar) readDecimal(cell *Cell, text []byte) error {
	n, err := ParseDecimal(text, s.Type)
	if err != nil {
		return err
	}
	return s.putInteger(cell, n)
}

func (s *Scalar) putInteger(cell *Cell, n Integer) error {
	signed := s.Type.Class != column.Uint
	if s.Type.Width > 8 {
		return n.Put(cell[:s.Type.Width], signed)
	}
	word, err := n.Word(s.Type.Width, signed)
	cell.put(word)
	return err
}

func (s *Scalar) floatWord(text []byte) (uint64, error) {
	number, err := ParseFloat(asNumber(text), s.Type.Width)
	if err != nil {
		return 0, err
	}
	return FloatWord(number, s.Type.Width)
}

// enumWord matches text by name, and failing that a number by value.
func (s *Scalar) enumWord(text []byte, quoted bool) (uint64, error) {
	if member, found := s.byName[string(text)]; found && quoted {
		return uint64(member), nil
	}
	n, err := ParseInteger(text)
	if err != nil {
		return 0, ErrNoMember
	}
	word, err := n.Word(s.Type.Width, true)
	if _, found := s.byValue[int64(word)]; err != nil || !found {
		return 0, ErrNoMember
	}
	return word, nil
}

// dateWord takes a bare number for days since 1970.
func (s *Scalar) dateWord(text []byte, quoted bool) (uint64, error) {
	day, err := s.day(text, quoted)
	if err == nil && (day < s.Span.First/DaySeconds || day > s.Span.Last/DaySeconds) {
		err = s.Span.Outside()
	}
	return uint64(day), err
}

func (s *Scalar) day(text []byte, quoted bool) (int64, error) {
	if !quoted {
		return s.count(text)
	}
	written, err := ParseTime(text, s.Order)
	if err != nil {
		return 0, err
	}
	return written.Day()
}

func (s *Scalar) count(text []byte) (int64, error) {
	n, err := ParseInteger(text)
	if errors.Is(err, ErrNotWhole) {
		return 0, ErrNoTime
	}
	word, overflow := n.Word(8, true)
	if err != nil || overflow != nil {
		return 0, s.Span.Outside()
	}
	return int64(word), nil
}

func (s *Scalar) timeWord(text []byte, quoted bool) (uint64, error) {
	moment, err := s.moment(text, quoted)
	if err == nil && (moment.Unix() < s.Span.First || moment.Unix() > s.Span.Last) {
		err = s.Span.Outside()
	}
	return uint64(Ticks(moment, s.Type.Digits)), err
}

var errNotBasic = errors.New("with date_time_input_format=basic, a time has no zone")

// errFractionOfTicks refuses 1772355601.5 for a DateTime64, since the next row's 1772355602 would be in 1970.
var errFractionOfTicks = errors.New("a bare number counts the type's smallest unit, and cannot have a fraction; put seconds in quotes")

// moment takes a bare number for the type's own unit since 1970, as ClickHouse does.
func (s *Scalar) moment(text []byte, quoted bool) (time.Time, error) {
	if quoted {
		written, err := ParseTime(text, s.Order)
		if err != nil {
			return time.Time{}, err
		}
		if s.Basic && written.hasOffset && !IsNumber(text) {
			return time.Time{}, errNotBasic
		}
		return written.In(s.Zone)
	}
	if whole, _, hasPoint := bytes.Cut(text, []byte(".")); hasPoint && IsNumber(text) && !bytes.ContainsAny(text, "eE") {
		if s.Type.Digits > 0 {
			return time.Time{}, errFractionOfTicks
		}
		text = whole
	}
	ticks, err := s.count(text)
	// No type goes that far, and Go's own seconds would overflow.
	if err == nil && (ticks/powersOfTen[s.Type.Digits] > lastWideSecond || ticks/powersOfTen[s.Type.Digits] < firstWideSecond || ticks < math.MinInt64+1e9) {
		err = s.Span.Outside()
	}
	return MomentOf(ticks, s.Type.Digits), err
}

// readUUID takes one with or without its dashes.
func readUUID(cell *Cell, text []byte) error {
	id, err := uuid.ParseBytes(text)
	// The library takes any two bytes for braces.
	if err != nil || (len(text) == 38 && (text[0] != '{' || text[37] != '}')) {
		return ErrNoUUID
	}
	SwapUUID(cell[:0], id[:])
	return nil
}

// SwapUUID appends a UUID as ClickHouse's two little-endian halves, or the other way round.
func SwapUUID(dst, id []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, binary.BigEndian.Uint64(id))
	return binary.LittleEndian.AppendUint64(dst, binary.BigEndian.Uint64(id[8:]))
}

// readAddress takes an IPv4 address for either type, also in its IPv6 form.
func (s *Scalar) readAddress(cell *Cell, text []byte) error {
	address, err := netip.ParseAddr(string(text))
	if err != nil {
		address, err = paddedIPv4(text)
	}
	switch {
	case err != nil || address.Zone() != "":
		return ErrNoAddress
	case s.Type.Class == column.IPv6:
		*(*[16]byte)(cell[:]) = address.As16()
	case address.Unmap().Is4():
		four := address.As4()
		cell.put(uint64(binary.BigEndian.Uint32(four[:])))
	default:
		return ErrNoAddress
	}
	return nil
}

// paddedIPv4 reads 010.001.002.003 in decimal, as ClickHouse does.
func paddedIPv4(text []byte) (netip.Addr, error) {
	var four [4]byte
	fields := bytes.SplitN(text, []byte("."), len(four)+1)
	if len(fields) != len(four) {
		return netip.Addr{}, ErrNoAddress
	}
	for i, field := range fields {
		number, err := strconv.ParseUint(string(field), 10, 8)
		if err != nil || len(field) > 3 {
			return netip.Addr{}, ErrNoAddress
		}
		four[i] = byte(number)
	}
	return netip.AddrFrom4(four), nil
}
