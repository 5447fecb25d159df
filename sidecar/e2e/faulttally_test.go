package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
)

// An endedCall is a call of the fault run, and what its caller was told last.
type endedCall struct {
	numberedCall
	told verdict
}

// storedRows is what ClickHouse holds.
type storedRows struct {
	// copies counts each row, by its number, in all tables but latest.
	copies map[int]int
	// winners is the row that each id has in latest.
	winners map[int]int
}

func readStored(db *chtest.DB, first int) storedRows {
	stored := storedRows{copies: map[int]int{}, winners: winningRows(db)}
	const all = "SELECT n FROM numbers UNION ALL SELECT n FROM signed UNION ALL SELECT toUInt64(Body) FROM otel_logs"
	for n := range strings.FieldsSeq(db.Query(fmt.Sprintf("SELECT n FROM (%s) WHERE n >= %d", all, first))) {
		stored.copies[must(strconv.Atoi(n))]++
	}
	return stored
}

// takeRefused discards the queued calls that the sidecar has kept as refused, and returns their pieces by key.
func (s *sidecar) takeRefused() map[string][]protocol.RefusedCall {
	conn, _ := s.dial()
	defer conn.Close()
	kept := map[string][]protocol.RefusedCall{}
	for left := s.stats().Queue.Refused; left > 0; {
		frame := conn.call(s.t, protocol.Header{Type: protocol.TypeRefused, ID: uint32(left), Action: protocol.Discard}, nil)
		if len(frame.Refused) == 0 {
			s.t.Fatalf("%d refused calls are counted, but none is listed: %+v", left, frame.Error)
		}
		for _, piece := range frame.Refused {
			kept[piece.Key] = append(kept[piece.Key], piece)
		}
		left -= int64(len(frame.Refused))
	}
	return kept
}

// A tally is the rows of one phase, by what became of them. A verdict that is untrue in any other
// way fails the test at once.
type tally struct {
	distributed, crashes bool

	faults, calls, queuedCalls, refusedCalls, rows, badRows, flagged int
	// These four are faults of the sidecar, but for doubled where ClickHouse crashes.
	missing, doubled, doubledInSilence, outOfOrder int
	// doubledByShards were on one shard when another refused their batch, and were marked.
	doubledByShards int
}

func (y *tally) add(t *testing.T, call endedCall, stored storedRows, kept []protocol.RefusedCall) {
	y.calls++
	y.rows += call.count
	y.badRows += len(call.bad)
	if call.told.MaybeDuplicated {
		y.flagged += call.count
	}
	for _, i := range call.bad {
		if stored.copies[call.first+i] > 0 {
			t.Errorf("%s: its bad row %d is stored", call.Key, i)
		}
	}
	if call.Ack == outrigger.Queued {
		y.addQueued(t, call, stored, kept)
		return
	}
	if len(call.bad) > 0 && !call.SkipBadRows {
		y.addRefused(t, call, stored)
		return
	}
	if call.told.err != nil || call.told.Rows != call.count-len(call.bad) || !slices.Equal(call.told.skipped(), call.bad) {
		t.Errorf("%s, %d rows for %s of which %v are bad: %+v and %v", call.Key, call.count, call.Table, call.bad, call.told.Receipt, call.told.err)
		return
	}
	y.addLanded(t, call, stored, call.told.MaybeDuplicated)
}

// addLanded takes a call whose good rows must all be stored.
func (y *tally) addLanded(t *testing.T, call endedCall, stored storedRows, marked bool) {
	if call.Table == "latest" {
		y.addOverwrites(t, call, stored, marked)
		return
	}
	good := call.count - len(call.bad)
	missing := good - y.addCopies(call, stored, marked)
	if missing > 0 {
		t.Logf("%s lacks %d of %d rows in %s", call.Key, missing, good, call.Table)
		y.missing += missing
	}
}

// addQueued takes a queued call, and those of its pieces that the sidecar has kept as refused.
func (y *tally) addQueued(t *testing.T, call endedCall, stored storedRows, kept []protocol.RefusedCall) {
	y.queuedCalls++
	if call.told.err != nil || (len(kept) > 0) != (len(call.bad) > 0) {
		t.Errorf("%s, queued for %s with the bad rows %v: got error %v, and these are kept: %+v", call.Key, call.Table, call.bad, call.told.err, kept)
		return
	}
	// Its receipt came too early for a mark, so it counts as marked wherever a stored call's could be.
	marked := y.crashes || (y.distributed && call.Table == "signed")
	if len(call.bad) == 0 || call.SkipBadRows {
		y.addLanded(t, call, stored, marked)
		return
	}

	y.refusedCalls++
	y.addCopies(call, stored, marked)
	// The kept pieces are the end of the call, from the one with the first bad row. All before them is stored.
	keptBytes := map[int]int{}
	for _, piece := range kept {
		keptBytes[piece.Piece] = piece.Bytes
	}
	body := signedRows(call.numberedCall)
	for _, size := range keptBytes {
		body = body[:max(len(body)-size, 0)]
	}
	before := bytes.Count(body, []byte("\n"))
	if before > call.bad[0] {
		t.Errorf("%s: its row %d is bad, but only the rows from %d are kept: %+v", call.Key, call.bad[0], before, kept)
	}
	for i := range before {
		if stored.copies[call.first+i] == 0 {
			y.missing++
		}
	}
}

// addCopies counts the call's doubled rows, and returns how many of its rows are stored at all.
func (y *tally) addCopies(call endedCall, stored storedRows, marked bool) (present int) {
	for i := range call.count {
		copies := stored.copies[call.first+i]
		if copies > 0 {
			present++
		}
		switch {
		case copies <= 1:
		case !marked:
			y.doubled++
			y.doubledInSilence++
		case y.distributed && call.Table == "signed":
			y.doubledByShards++
		default:
			y.doubled++
		}
	}
	return present
}

func (y *tally) addRefused(t *testing.T, call endedCall, stored storedRows) {
	y.refusedCalls++
	fault, _ := errors.AsType[*outrigger.Error](call.told.err)
	if fault == nil || fault.Code != outrigger.Rejected || (fault.Row != 0 && !slices.Contains(call.bad, fault.Row-1)) {
		t.Errorf("%s, whose rows %v are bad: %+v and %#v", call.Key, call.bad, call.told.Receipt, fault)
		return
	}
	// Only a second shard or a crash can leave the sidecar unsure of what a refused call wrote. An
	// error has no maybeDuplicated, so its message is the mark.
	unsure := (y.distributed || y.crashes) && strings.Contains(fault.Message, " may ")
	present := y.addCopies(call, stored, unsure)
	if present < fault.Written {
		y.missing += fault.Written - present
	}
	if present != fault.Written && !unsure {
		t.Errorf("%s has %d rows stored, but was told of %d: %s", call.Key, present, fault.Written, fault.Message)
	}
}

func (y *tally) addOverwrites(t *testing.T, call endedCall, stored storedRows, marked bool) {
	stale := 0
	for id, last := range lastRows(call.first, call.count) {
		winner, found := stored.winners[id]
		if !found {
			y.missing++
		} else if winner != last && !marked {
			stale++
		}
	}
	if stale > 0 {
		t.Logf("%s, %d rows: %d ids have a stale row", call.Key, call.count, stale)
		y.outOfOrder += stale
	}
}
