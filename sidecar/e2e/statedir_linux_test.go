package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultdisk"
)

// wantAnswers makes the calls that need no disk.
func (c rawConn) wantAnswers(t *testing.T) {
	t.Helper()
	payload := realistic("traces", 10, 1)
	_ = c.SetDeadline(time.Now().Add(30 * time.Second))
	c.wantResult(t, protocol.Header{Type: protocol.TypePing, ID: 1}, nil)
	c.wantResult(t, protocol.Header{Type: protocol.TypeStats, ID: 2}, nil)
	c.wantResult(t, protocol.Header{Type: protocol.TypeDecode, ID: 3, Signal: payload.Signal}, payload.Body)
}

// callOnStallingDisk sends rows while each write to the state directory hangs in turn. During every
// stall it wants answers on an idle connection, and on one that has just sent a further insert.
func callOnStallingDisk(t *testing.T, db *chtest.DB, lines []byte) verdict {
	db.Exec(numbersTable+deduplicated, "CREATE TABLE more AS numbers")
	s := newSidecar(t, "--clickhouse", db.TCPURL(), "--max-wait", "50ms")
	disk, process := faultdisk.Start(t, s.command())
	s.adopt(process)
	idle, _ := s.dial()
	busy, _ := s.dial()

	const timeout = 5 * time.Minute
	disk.Stall()
	var ended atomic.Bool
	result := later(func() verdict {
		defer ended.Store(true)
		return s.rows("numbers", lines, outrigger.RowsOptions{Timeout: timeout})
	})
	stalls := 0
	for ; !ended.Load(); stalls++ {
		eventually(t, "a write, or the end of the call", func() bool { return disk.Holding() || ended.Load() })
		idle.wantAnswers(t)
		row := numbers(stalls, 1)
		busy.send(protocol.Header{
			Type: protocol.TypeInsertRows, ID: uint32(100 + stalls), Table: "more", Key: fmt.Sprint(stalls), Size: len(row), TimeoutMs: timeout.Milliseconds(),
		}, row)
		busy.wantAnswers(t)
		disk.Step()
	}
	if stalls < 2 {
		t.Fatal("the batch and the key were written without a stall, so the test proves nothing")
	}

	disk.Resume()
	busy.wantResult(t, protocol.Header{Type: protocol.TypeFlush, ID: 1}, nil)
	wantOnce(t, db, "more", "n", stalls)
	return result()
}

func TestAStalledStateDirectoryHoldsUpOnlyInserts(t *testing.T) {
	t.Parallel()
	t.Run("a call that lands", func(t *testing.T) {
		t.Parallel()
		db := chtest.Shared(t)
		callOnStallingDisk(t, db, numbers(0, 10)).want(t, 10)
		wantOnce(t, db, "numbers", "n", 10)
	})
	// Its key is tied to its bytes all the same, which takes a write.
	t.Run("a long call that fails", func(t *testing.T) {
		t.Parallel()
		db := chtest.Shared(t)
		fault := callOnStallingDisk(t, db, spoilt(numbers(0, 30_000), `{"n":"x"}`, 0)).wantError(t, outrigger.Rejected)
		wantOnce(t, db, "numbers", "n", fault.Written)
	})
}
