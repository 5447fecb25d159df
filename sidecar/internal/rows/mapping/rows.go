package mapping

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"time"

	"outrigger/protocol"
	"outrigger/protocol/tape"
	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/memory/scratch"
	"outrigger/sidecar/internal/otlp/reader"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/block"
	"outrigger/sidecar/internal/rows/value"
)

// Rows reads the segments of one Map back as a tape of {table: [row, ...]}, in the payload's order.
// Inserted as JSONEachRow, the rows give what the segments would. The chunks belong to the account.
// Each segment is freed once it has been read, to make room for the tape.
func Rows(segments []rows.Segment, account *memory.Account, maxOutputBytes int) ([][]byte, error) {
	maxOutputBytes = cmp.Or(maxOutputBytes, math.MaxInt32)
	r := rowWriter{tape: tape.NewWriter(account, maxOutputBytes), account: account}
	r.meter.Open(account)
	defer r.meter.Close()
	var layouts []*block.Layout
	byLayout := map[*block.Layout][]*block.Segment{}
	for _, s := range segments {
		layout := s.Layout().(*block.Layout)
		if byLayout[layout] == nil {
			layouts = append(layouts, layout)
		}
		byLayout[layout] = append(byLayout[layout], s.(*block.Segment))
	}
	var chunks [][]byte
	err := scratch.Try(func() {
		r.tape.BeginObject()
		for _, layout := range layouts {
			r.writeTable(layout, byLayout[layout])
		}
		r.tape.End()
	})
	if err == nil {
		chunks, err = r.tape.Finish()
	}
	if err != nil && protocol.AsError(err, "").Code == protocol.TooLarge {
		err = reader.TooMuchOutput(maxOutputBytes)
	}
	return chunks, err
}

type rowWriter struct {
	tape    *tape.Writer
	account *memory.Account
	meter   scratch.Meter
	// segment is the one being read.
	segment *block.Segment
	text    []byte
}

// A segmentReader knows what the tape already has of a segment.
type segmentReader struct {
	segment *block.Segment
	// values has each row's value at a shared level.
	values [block.RowLevel][]uint32
	// written has, by column, its shared values.
	written [][]written
}

type written struct {
	stored tape.Value
	done   bool
}

func (r *rowWriter) writeTable(layout *block.Layout, segments []*block.Segment) {
	target, columns := layout.Target(nil), layout.Columns()
	readers, total := make([]segmentReader, len(segments)), 0
	for i, s := range segments {
		readers[i] = r.newReader(s, columns)
		total = max(total, s.Item(s.Rows()-1)+1)
	}
	// Partitions have dealt the rows out, so they are gathered again.
	type position struct {
		segment, row int32
		// filled is false for an item that was left out.
		filled bool
	}
	order := scratch.Reserve(&r.meter, []position(nil), total)[:total]
	for i, s := range segments {
		for row := range s.Rows() {
			order[s.Item(row)] = position{segment: int32(i), row: int32(row), filled: true}
		}
	}
	r.tape.Key([]byte(target.Table))
	r.tape.BeginArray()
	shape := r.tape.Shape(target.Columns...)
	for _, at := range order {
		if !at.filled {
			continue
		}
		r.tape.BeginShape(shape)
		s := &readers[at.segment]
		r.writeRow(s, columns, int(at.row))
		if int(at.row) == s.segment.Rows()-1 {
			s.segment.Free(r.account)
		}
		r.tape.End()
		if r.tape.Err() != nil {
			scratch.Abort(r.tape.Err())
		}
	}
	r.tape.End()
}

func (r *rowWriter) newReader(s *block.Segment, columns []*block.Column) segmentReader {
	result := segmentReader{segment: s, written: scratch.Reserve(&r.meter, [][]written(nil), len(columns))[:len(columns)]}
	var counts [block.RowLevel]int
	for i, c := range columns {
		if c.Level == block.RowLevel {
			continue
		}
		if counts[c.Level] == 0 {
			result.values[c.Level] = s.AppendValues(scratch.Reserve(&r.meter, []uint32(nil), s.Rows()), c.Level)
			counts[c.Level] = int(slices.Max(result.values[c.Level])) + 1
		}
		result.written[i] = scratch.Reserve(&r.meter, []written(nil), counts[c.Level])[:counts[c.Level]]
	}
	return result
}

func (r *rowWriter) writeRow(s *segmentReader, columns []*block.Column, row int) {
	r.segment = s.segment
	for i, c := range columns {
		if c.Level == block.RowLevel {
			r.write(c.Root, row)
			continue
		}
		index := s.values[c.Level][row]
		if shared := &s.written[i][index]; shared.done {
			r.tape.Repeat(shared.stored)
		} else {
			r.write(c.Root, int(index))
			*shared = written{r.tape.Last(), true}
		}
	}
}

func (r *rowWriter) write(n *block.Node, i int) {
	switch n.Type.Class {
	case column.Array:
		r.tape.BeginArray()
		for element, end := r.segment.Elements(n, i); element < end; element++ {
			r.write(n.Elements[0], element)
		}
		r.tape.End()
	case column.Map:
		r.tape.BeginObject()
		for element, end := r.segment.Elements(n, i); element < end; element++ {
			key, _ := r.segment.Value(n.Elements[0], element)
			r.tape.Key(r.textOf(n.Elements[0], key))
			r.write(n.Elements[1], element)
		}
		r.tape.End()
	default:
		stored, present := r.segment.Value(n, i)
		switch nullable := n.Type.Class == column.Nullable; {
		case !present || nullable && stored[0] != 0:
			r.tape.Null()
		case nullable:
			r.write(n.Elements[0], i)
		default:
			r.writeScalar(n, stored)
		}
	}
}

// writeScalar writes as text whatever a JavaScript number or JSON.stringify would change.
func (r *rowWriter) writeScalar(n *block.Node, stored []byte) {
	switch typ := n.Type; {
	case typ.Class == column.JSON:
		r.writeJSON(stored)
	case typ.Class == column.Bool:
		r.tape.Bool(stored[0] != 0)
	case typ.Width <= 4 && (typ.Class == column.Int || typ.Class == column.Uint || typ.Class == column.DateTime):
		r.tape.Number(float64(value.Word(stored, typ.Class == column.Int)))
	case typ.Class == column.Float:
		if number := float(stored); math.IsNaN(number) || math.IsInf(number, 0) || number == 0 && math.Signbit(number) {
			r.tape.String(r.textOf(n, stored))
		} else {
			r.tape.Number(number)
		}
	default:
		r.tape.String(r.textOf(n, stored))
	}
}

func float(stored []byte) float64 {
	if len(stored) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(stored)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(stored))
}

// textOf returns a value as text that ClickHouse reads alike in every time zone and input mode.
func (r *rowWriter) textOf(n *block.Node, stored []byte) []byte {
	text := r.text[:0]
	switch typ := n.Type; {
	case n.Binary:
		text = hex.AppendEncode(scratch.Reserve(&r.meter, text, 2*len(stored)), stored)
	case typ.Class == column.String:
		return stored
	case typ.Class == column.FixedString:
		return bytes.TrimRight(stored, "\x00")
	case typ.Class == column.UUID:
		var id [16]byte
		text = reader.AppendUUID(text, value.SwapUUID(id[:0], stored))
	case typ.Class == column.Enum:
		number := value.Word(stored, true)
		text = append(text, typ.Members[slices.IndexFunc(typ.Members, func(m column.Member) bool { return m.Value == number })].Name...)
	case typ.Class == column.Date:
		text = time.Unix(value.Word(stored, typ.Width == 4)*value.DaySeconds, 0).UTC().AppendFormat(text, time.DateOnly)
	case typ.Class == column.DateTime:
		text = appendSeconds(text, value.Word(stored, false), typ.Digits)
	case typ.Class == column.Float:
		text = reader.AppendDouble(text, float(stored))
	default:
		text = value.AppendInteger(text, stored, typ.Class == column.Int)
	}
	r.text = text
	return text
}

// appendSeconds writes ticks as seconds since 1970, in ten digits so that none looks like a year.
func appendSeconds(dst []byte, ticks int64, digits int) []byte {
	var buffer [20]byte
	number := strconv.AppendInt(buffer[:0], ticks, 10)
	dst = append(append(dst, "0000000000000000000"[:max(10+digits-len(number), 0)]...), number...)
	if digits == 0 {
		return dst
	}
	return slices.Insert(dst, len(dst)-digits, '.')
}

// writeJSON writes the text of a JSON column as an object, which is the only form that JSONEachRow takes.
func (r *rowWriter) writeJSON(text []byte) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	r.writeToken(decoder)
}

func (r *rowWriter) token(decoder *json.Decoder) json.Token {
	token, err := decoder.Token()
	if err != nil {
		scratch.Abort(err)
	}
	return token
}

func (r *rowWriter) writeToken(decoder *json.Decoder) {
	switch token := r.token(decoder).(type) {
	case json.Delim:
		if token == '{' {
			r.tape.BeginObject()
		} else {
			r.tape.BeginArray()
		}
		for decoder.More() {
			if token == '{' {
				r.tape.Key([]byte(r.token(decoder).(string)))
			}
			r.writeToken(decoder)
		}
		r.token(decoder)
		r.tape.End()
	case json.Number:
		// Where JavaScript would print other digits, or too many for ClickHouse, they stay text.
		number, _ := token.Float64() // we wrote it
		r.text = reader.AppendDouble(r.text[:0], number)
		if string(r.text) == string(token) {
			r.tape.Number(number)
		} else {
			r.tape.String([]byte(token))
		}
	case string:
		r.tape.String([]byte(token))
	case bool:
		r.tape.Bool(token)
	default:
		r.tape.Null()
	}
}
