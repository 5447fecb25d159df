package clickhouse

import (
	"context"
	"errors"
	"sync"
	"time"
)

const answerLifetime = time.Minute

// answers remembers what a server said to questions whose answers seldom change. It forgets all of
// them at once, which also bounds its size.
type answers struct {
	mu    sync.Mutex
	since time.Time
	known map[string]answer
	// pending has the questions that are being asked.
	pending map[string]*pendingAnswer
}

type answer struct {
	rows [][]string
	err  error
}

// unpack gives each caller an Error of its own to change.
func (a answer) unpack() ([][]string, error) {
	if shared, ok := errors.AsType[*Error](a.err); ok {
		own := *shared
		return nil, &own
	}
	return a.rows, a.err
}

type pendingAnswer struct {
	done chan struct{}
	// answer is nil if the caller who asked gave up.
	answer *answer
}

// A question is asked once for all who want its answer at the same time.
type question struct {
	key string
	ask func() ([][]string, error)
	// keepRefusal remembers the server's refusal like any other answer.
	keepRefusal bool
}

// recall returns the remembered answer, or waits for the caller who is asking, or else asks. If ctx
// ends that wait, the error is ctx's own.
func (a *answers) recall(ctx context.Context, q question) ([][]string, error) {
	for {
		pending, mustAsk := a.join(q.key)
		if mustAsk {
			return a.ask(ctx, q, pending).unpack()
		}
		select {
		case <-pending.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if pending.answer != nil {
			return pending.answer.unpack()
		}
	}
}

func (a *answers) join(key string) (pending *pendingAnswer, mustAsk bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if other := a.pending[key]; other != nil {
		return other, false
	}
	if a.pending == nil {
		a.pending = map[string]*pendingAnswer{}
	}
	a.pending[key] = &pendingAnswer{done: make(chan struct{})}
	return a.pending[key], true
}

func (a *answers) ask(ctx context.Context, q question, pending *pendingAnswer) answer {
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.pending, q.key)
		close(pending.done)
	}()
	got, known := a.lookup(q.key)
	if !known {
		got.rows, got.err = q.ask()
		if got.err == nil || q.keepRefusal && IsRefusal(got.err) {
			a.remember(q.key, got)
		}
	}
	if got.err == nil || ctx.Err() == nil {
		pending.answer = &got
	}
	return got
}

func (a *answers) lookup(key string) (answer, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.since) > answerLifetime {
		a.known = nil
	}
	known, ok := a.known[key]
	return known, ok
}

func (a *answers) remember(key string, known answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.known == nil {
		a.known = map[string]answer{}
		a.since = time.Now()
	}
	a.known[key] = known
}

func (a *answers) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.known = nil
}
