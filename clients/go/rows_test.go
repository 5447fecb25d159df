package outrigger

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"reflect"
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

// Each piece of threePieces has two rows, and a blank line that is none.
var threePieces = []byte(strings.Repeat("{}\n \r\n"+`{"a":"`+strings.Repeat("x", pieceBytes-16)+"\"}\n", 3))

func sendThreePieces(t *testing.T) (*running, *sidecar, [3]frame) {
	t.Helper()
	s := newStage(t, Options{}).listen()
	call := s.insertRows(t.Context(), Lines(threePieces), RowsOptions{Key: "k"})
	peer := s.accept()
	var pieces [3]frame
	for i := range pieces {
		if pieces[i] = peer.expect(protocol.TypeInsertRows); pieces[i].Piece != i || pieces[i].Key != "k" {
			t.Fatalf("piece %d is %+v", i, pieces[i].Header)
		}
		if i == 0 {
			peer.tell(pieces[0], protocol.TypeAccepted)
		}
	}
	return call, peer, pieces
}

func TestReceiptsOfPiecesAddUp(t *testing.T) {
	call, peer, pieces := sendThreePieces(t)
	peer.store(pieces[2], Receipt{Rows: 1, Rejected: []Rejection{{Index: 1, Message: "late"}}})
	peer.store(pieces[0], Receipt{Rows: 2, Duplicate: true})
	peer.store(pieces[1], Receipt{Rows: 1, Rejected: []Rejection{{Index: 0, Message: "early"}}})
	call.wantRows(t, 4)
	if want := (Receipt{Rows: 4, Rejected: []Rejection{{Index: 2, Message: "early"}, {Index: 5, Message: "late"}}}); !reflect.DeepEqual(call.receipt, want) {
		t.Errorf("got %+v", call.receipt)
	}
}

func TestAFailedPieceSaysWhatLanded(t *testing.T) {
	for sent, want := range map[Code]Code{Rejected: Rejected, Busy: UnknownOutcome} {
		call, peer, pieces := sendThreePieces(t)
		peer.refuse(pieces[1], protocol.Error{Code: sent, Row: 2, Message: "row 2 of 22: no"})
		peer.tell(pieces[2], protocol.TypeAccepted)
		peer.expect(protocol.TypeFlush)
		peer.store(pieces[0], Receipt{Rows: 2})
		peer.store(pieces[2], Receipt{Rows: 2})
		if got := call.wantCode(t, want); got.Written != 4 || got.Row != 4 || got.Key != "k" || !strings.HasPrefix(got.Message, "row 4 of 22: no") {
			t.Errorf("got %#v", got)
		}
	}
}

func TestARepeatedCallStopsWhereItsBytesDiffer(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insertRows(t.Context(), Lines(threePieces), RowsOptions{Key: "k"})
	peer := s.accept()
	peer.store(peer.expect(protocol.TypeInsertRows), Receipt{Rows: 2, Duplicate: true})
	peer.refuse(peer.expect(protocol.TypeInsertRows), protocol.Error{Code: KeyReused})
	call.wantCode(t, KeyReused)
	s.insert(InsertOptions{})
	peer.expect(protocol.TypeInsert)
}

func TestDoubtOutranksARefusal(t *testing.T) {
	call, peer, pieces := sendThreePieces(t)
	peer.store(pieces[0], Receipt{Rows: 2})
	peer.refuse(pieces[1], protocol.Error{Code: Rejected})
	peer.refuse(pieces[2], protocol.Error{Code: UnknownOutcome})
	call.wantCode(t, UnknownOutcome)
}

func TestAFailedCallDoesNotWaitForOthers(t *testing.T) {
	s := newStage(t, Options{}).listen()
	s.insert(InsertOptions{})
	peer := s.accept()
	peer.tell(peer.expect(protocol.TypeInsert), protocol.TypeAccepted)
	call := s.insertRows(t.Context(), Lines(threePieces[:len(threePieces)/3*2]), RowsOptions{})
	first := peer.expect(protocol.TypeInsertRows)
	peer.tell(first, protocol.TypeAccepted)
	peer.refuse(peer.expect(protocol.TypeInsertRows), protocol.Error{Code: Rejected})
	peer.expect(protocol.TypeFlush)
	peer.store(first, Receipt{Rows: 2})
	call.wantCode(t, Rejected)
}

func TestADisownedFirstPieceDoesNotClearTheLaterOnes(t *testing.T) {
	s := newStage(t, Options{Fallback: Fallback{InsertRows: func(context.Context, string, Rows, RowsOptions) (Receipt, error) {
		return Receipt{}, nil
	}}}).listen()
	twoPieces := Lines(threePieces[:len(threePieces)/3*2])
	call := s.insertRows(t.Context(), twoPieces, RowsOptions{Key: "k"})
	peer := s.accept()
	first := peer.expect(protocol.TypeInsertRows)
	peer.tell(first, protocol.TypeAccepted)
	peer.store(peer.expect(protocol.TypeInsertRows), Receipt{Rows: 2})
	await(t, call.accepted)
	peer.refuse(first, protocol.Error{Code: Unavailable})
	call.wantCode(t, UnknownOutcome)

	call = s.insertRows(t.Context(), twoPieces, RowsOptions{Key: "k"})
	peer.refuse(peer.expect(protocol.TypeInsertRows), protocol.Error{Code: Disabled})
	call.wantCode(t, UnknownOutcome)
}

func TestSkipBadRowsListsAValueWithNoJSONForm(t *testing.T) {
	s := newStage(t, Options{}).listen()
	call := s.insertRows(t.Context(), Values([][]float64{{1}, {math.NaN()}, {-3}}), RowsOptions{SkipBadRows: true})
	peer := s.accept()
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

func TestRowsUnderATokenAreOneBoundedHandoff(t *testing.T) {
	s := newStage(t, Options{}).listen()
	s.insertRows(t.Context(), Reader(bytes.NewReader(threePieces)), RowsOptions{DedupToken: "t"})
	peer := s.accept()
	if sent := peer.expect(protocol.TypeInsertRows); sent.Size != len(threePieces) || sent.DedupToken != "t" {
		t.Errorf("sent %+v", sent.Header)
	}
	call := s.insertRows(t.Context(), Reader(endless{}), RowsOptions{})
	peer.tell(peer.expect(protocol.TypePing), protocol.TypeResult)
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
