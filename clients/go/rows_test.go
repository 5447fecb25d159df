package outrigger

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"outrigger/protocol"
)

func cut(t *testing.T, rows Rows) (pieces []string) {
	t.Helper()
	cutter := rows.open()
	defer cutter.close()
	for {
		piece, last, err := cutter.next()
		if err != nil {
			t.Fatal(err)
		}
		if pieces = append(pieces, string(piece)); last {
			return pieces
		}
	}
}

func TestPiecesDependOnTheBytesAlone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		var values [][]string
		var lines []byte
		for range random.IntN(12) {
			length := []int{5, 1000, pieceBytes / 2, pieceBytes - 1, pieceBytes, pieceBytes + 1}[random.IntN(6)]
			text := strings.Repeat("<", length-5)
			values, lines = append(values, []string{text}), append(lines, `["`+text+"\"]\n"...)
		}
		want := cut(t, Lines(lines))
		if strings.Join(want, "") != string(lines) {
			t.Fatal("the pieces are not the input")
		}
		for i, piece := range want {
			if len(piece) > pieceBytes && strings.Count(piece, "\n") > 1 || len(lines) > 0 && !strings.HasSuffix(piece, "\n") {
				t.Fatalf("piece %d has %d bytes", i, len(piece))
			}
		}
		for name, rows := range map[string]Rows{
			"Values": Values(values), "Seq": Seq(slices.Values(values)), "Reader": Reader(iotest.DataErrReader(bytes.NewReader(lines))),
			"a slow Reader": Reader(iotest.HalfReader(bytes.NewReader(lines))),
		} {
			if !slices.Equal(cut(t, rows), want) {
				t.Fatalf("%s is cut elsewhere", name)
			}
		}
	}
}

var threePieces = []byte(strings.Repeat(`{"a":"`+strings.Repeat("x", pieceBytes-16)+"\"}\n", 3))

func TestAFailedCallFlushesItsOtherPieces(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insertRows(t.Context(), Lines(threePieces[:len(threePieces)/3*2]), RowsOptions{})
	peer := s.accept(nil)
	first := peer.expect(protocol.TypeInsertRows)
	peer.tell(first, protocol.TypeAccepted)
	peer.refuse(peer.expect(protocol.TypeInsertRows), protocol.Error{Code: Rejected})
	peer.expect(protocol.TypeFlush)
	peer.store(first, Receipt{Rows: 1})
	call.wantCode(t, Rejected)
}

func TestSkipBadRowsListsAValueWithNoJSONForm(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insertRows(t.Context(), Values([][]float64{{1}, {math.NaN()}, {-3}}), RowsOptions{SkipBadRows: true})
	peer := s.accept(nil)
	sent := peer.expect(protocol.TypeInsertRows)
	peer.store(sent, Receipt{Rows: 1, Rejected: []Rejection{{Index: 2, Message: "negative"}, {Index: 1, Message: "no array"}}})
	call.wantRows(t, 1)
	want := []Rejection{{Index: 1, Message: "json: unsupported value: NaN"}, {Index: 2, Message: "negative"}}
	if string(sent.body) != "[1]\nnull\n[-3]\n" || !slices.Equal(call.receipt.Rejected, want) {
		t.Errorf("sent %q and got %+v", sent.body, call.receipt)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAnEndlessLineStopsAtTheSidecarsLimit(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insertRows(t.Context(), Reader(endless{}), RowsOptions{})
	s.accept(map[string]any{"maxPayloadBytes": 2 << 20})
	if failure := call.wantCode(t, TooLarge); !strings.Contains(failure.Message, "2097152 bytes") {
		t.Error(failure)
	}
}

func TestRowsThatCannotBeRead(t *testing.T) {
	s := newStage(t, Options{})
	if failure := s.insertRows(t.Context(), Values([][]float64{{1}, {math.NaN()}}), RowsOptions{}).wantCode(t, BadPayload); failure.Row != 2 {
		t.Error(failure)
	}
	cutShort := &net.OpError{Op: "read", Err: io.EOF}
	rows := Reader(io.MultiReader(strings.NewReader("{}\n"), iotest.ErrReader(cutShort)))
	if failure := s.insertRows(t.Context(), rows, RowsOptions{}).wantCode(t, BadPayload); !errors.Is(&failure, cutShort) {
		t.Error(failure)
	}
}

func TestTheFallbackGetsAllRowsOfAStream(t *testing.T) {
	var got bytes.Buffer
	own := errors.New("the host's own error")
	s := newStage(t, Options{Timeout: time.Minute, Fallback: Fallback{
		InsertRows: func(_ context.Context, table string, rows Rows, options RowsOptions) (Receipt, error) {
			_, err := rows.WriteTo(&got)
			if err == nil && table == "events" && options.SkipBadRows {
				err = own
			}
			return Receipt{}, err
		},
	}})
	call := s.insertRows(t.Context(), Reader(bytes.NewReader(threePieces)), RowsOptions{SkipBadRows: true})
	if await(t, call.ended); !errors.Is(call.err, own) || !bytes.Equal(got.Bytes(), threePieces) {
		t.Errorf("got %d of %d bytes, and %v", got.Len(), len(threePieces), call.err)
	}
}
