// Package quietlog keeps a repeated fault from flooding the log.
package quietlog

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"
)

const (
	// Each message may be logged burst times in a window, which leaves room for a few tables or tenants.
	burst  = 5
	window = time.Minute
	// Past maxMessages distinct messages, the rest share one allowance.
	maxMessages = 256
)

// New returns a handler that passes on at most five warnings or errors a minute with the same
// message. At the end of the minute it logs the last one that it held back, with their number as
// "repeated". Lower levels always pass.
func New(next slog.Handler) slog.Handler {
	return &handler{next, &tally{messages: map[string]*repeats{}}}
}

type handler struct {
	slog.Handler
	tally *tally
}

// A tally is shared by a handler and those derived from it.
type tally struct {
	mu       sync.Mutex
	messages map[string]*repeats
	timer    *time.Timer
}

type repeats struct {
	seen    int
	last    slog.Record
	handler slog.Handler
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &handler{h.Handler.WithAttrs(attrs), h.tally}
}

func (h *handler) WithGroup(name string) slog.Handler {
	return &handler{h.Handler.WithGroup(name), h.tally}
}

func (h *handler) Handle(ctx context.Context, record slog.Record) error {
	if record.Level >= slog.LevelWarn && h.tally.holdBack(record, h.Handler) {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (t *tally) holdBack(record slog.Record, next slog.Handler) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		t.timer = time.AfterFunc(window, t.endWindow)
	}
	message := record.Message
	if t.messages[message] == nil && len(t.messages) >= maxMessages {
		message = ""
	}
	r := t.messages[message]
	if r == nil {
		r = &repeats{}
		t.messages[message] = r
	}
	r.seen++
	if r.seen <= burst {
		return false
	}
	r.last, r.handler = record.Clone(), next
	return true
}

func (t *tally) endWindow() {
	t.mu.Lock()
	maps.DeleteFunc(t.messages, func(_ string, r *repeats) bool { return r.seen <= burst })
	var summaries []repeats
	for _, r := range t.messages {
		summaries = append(summaries, *r)
		// A fault that lasts gets no new burst: its summary is its one line a minute.
		*r = repeats{seen: burst}
	}
	t.timer = nil
	if len(t.messages) > 0 {
		t.timer = time.AfterFunc(window, t.endWindow)
	}
	t.mu.Unlock()

	for _, r := range summaries {
		r.last.AddAttrs(slog.Int("repeated", r.seen-burst))
		_ = r.handler.Handle(context.Background(), r.last) // there is nowhere to report a failed log
	}
}
