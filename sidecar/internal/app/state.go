package app

import (
	"errors"
	"io"
	"log/slog"

	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/server/call"
	"outrigger/sidecar/internal/write/ledger"
	"outrigger/sidecar/internal/write/queue"
	"outrigger/sidecar/internal/write/statefile"
)

// state is the open state directory.
type state struct {
	lock   io.Closer
	queue  *queue.Queue
	ledger *ledger.Ledger
	// recovered are the batches that an earlier sidecar left unfinished.
	recovered []*ledger.Batch
}

// openState reads the queue first, as the ledger must not forget the keys that are in it.
func openState(settings config.Config, memoryBytes int, log *slog.Logger) (_ *state, err error) {
	keyBytes, queuedCalls := call.KeyLimits(memoryBytes)
	s := &state{}
	s.lock, err = statefile.Lock(settings.StateDir)
	if err != nil {
		return nil, err
	}
	// The last quarter of the spool is for the batches that drain the queue.
	s.queue, err = queue.Open(queue.Options{Dir: settings.StateDir, MaxBytes: int64(settings.MaxSpoolBytes) / 4 * 3, MaxCalls: queuedCalls, Log: log})
	if err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	s.ledger, s.recovered, err = ledger.Open(ledger.Options{
		Dir: settings.StateDir, KeyWindow: settings.KeyWindow, MaxKeys: settings.MaxKeys, MaxMemoryBytes: keyBytes,
		MaxSpoolBytes: settings.MaxSpoolBytes, Queue: s.queue, Log: log,
	})
	if err != nil {
		return nil, errors.Join(err, s.queue.Close(), s.lock.Close())
	}
	return s, nil
}

// close says loudly what stays in the queue.
func (s *state) close(dir string, log *slog.Logger) error {
	if left := s.queue.Stats(); left.Calls+left.Refused > 0 {
		log.Error("stopped with queued calls that ClickHouse does not hold; they are lost unless a sidecar starts on this state directory again",
			"calls", left.Calls, "refused", left.Refused, "bytes", left.Bytes, "stateDir", dir)
	}
	return errors.Join(s.queue.Close(), s.ledger.Close(), s.lock.Close())
}
