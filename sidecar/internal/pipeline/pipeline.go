// Package pipeline takes each call from its first frame to its reply: it admits calls as memory and
// credit allow, and runs their payloads through the stages.
//
// One lock, Pipeline.mu, guards all calls, sessions, lanes and tenants. It is taken before the locks
// of the batcher, the ledger and the budget, and is never held while a payload is worked on.
package pipeline

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/config/limits"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/write/ledger"
)

const (
	maxCallsPerSession = 32768
	// shrinkAfter is the idle time after which spare buffers go back to the system.
	shrinkAfter = 12 * time.Second
)

// Options are what a Pipeline is made of.
type Options struct {
	Config  config.Config
	Sizing  limits.Sizing
	Release string
	Ledger  *ledger.Ledger
	Metrics *metrics.Recorder
	Log     *slog.Logger
}

// A Pipeline serves the calls of all connections.
type Pipeline struct {
	Options
	// budget holds admitted calls. The waiting room holds bodies that came before their turn, apart,
	// so that no call waits for the budget while holding some of it.
	budget, waitingRoom *memory.Budget
	maxWaitingBytes     int
	// Small payloads have workers of their own, so that they pass a large one.
	smallWork, largeWork *workers

	pool       *clickhouse.Pool
	ctx        context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup

	mu           sync.Mutex
	tenants      map[string]*tenant
	retired      []*tenant
	lanes        int
	waitingBytes int // of the calls that are queued or parked, without their bodies
	// unfinished counts the calls and recovered batches, and drained closes when none is left of a
	// closing pipeline's.
	unfinished int
	drained    chan struct{}
	lastActive time.Time
}

// New starts a pipeline, and with it the batches that an earlier sidecar left unfinished.
func New(options Options, unfinished []*ledger.Batch) *Pipeline {
	// The rest of the memory is for the runtime, the ledger's keys, waiting calls and garbage.
	total := options.Sizing.MemoryBytes
	overhead := min(44<<20, total/2) + total/32
	p := &Pipeline{Options: options, budget: memory.NewBudget(total - overhead), maxWaitingBytes: overhead / 4, tenants: map[string]*tenant{}}
	p.pool = clickhouse.NewPool()
	p.waitingRoom = p.budget.Split(min(6<<20, total/32))
	p.ctx, p.stop = context.WithCancel(context.Background())
	threads := max(options.Sizing.Threads, 1)
	p.smallWork, p.largeWork = p.startWorkers(threads), p.startWorkers(threads)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finishRecovered(unfinished)
	p.goroutines.Go(p.tidy)
	return p
}

// Hello is the sidecar's side of a connection's first exchange.
func (p *Pipeline) Hello() protocol.Hello {
	return protocol.Hello{
		Version: protocol.Version, Release: p.Release, Disabled: p.Sizing.Threads == 0, DecodeInline: p.Sizing.DecodeInline,
		MaxPayloadBytes: p.Config.MaxPayloadBytes, MaxCalls: maxCallsPerSession,
		Features: []string{
			string(protocol.TypeDecode), string(protocol.TypeRows), string(protocol.TypeInsert), string(protocol.TypeInsertRows),
			string(protocol.TypeFlush), string(protocol.TypeStats), string(protocol.TypePing), protocol.FeatureLast,
		},
	}
}

// MemoryBytes is the memory that calls hold.
func (p *Pipeline) MemoryBytes() int { return p.budget.Used() + p.waitingRoom.Used() }

// Flush sends every open batch.
func (p *Pipeline) Flush() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eachLane(func(l *lane) { l.flush() })
}

// Close refuses new calls and finishes the others until ctx ends. It returns how many calls and
// batches it left unfinished. Frozen batches among them stay in the state directory.
func (p *Pipeline) Close(ctx context.Context) int {
	p.mu.Lock()
	p.drained = make(chan struct{})
	p.unfinished++
	p.finishOne()
	p.eachLane(func(l *lane) { l.flush() })
	p.mu.Unlock()
	select {
	case <-p.drained:
	case <-ctx.Done():
	}

	p.mu.Lock()
	left := p.unfinished
	p.eachLane(func(l *lane) { l.failQueued(errClosing) })
	p.mu.Unlock()
	p.stop()
	p.smallWork.close()
	p.largeWork.close()
	p.goroutines.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eachTenant((*tenant).close)
	p.pool.Close()
	return left
}

var errClosing = protocol.Errorf(protocol.Closed, "the sidecar is shutting down")

func (p *Pipeline) finishOne() {
	p.lastActive = time.Now()
	if p.unfinished--; p.unfinished == 0 && p.drained != nil {
		close(p.drained)
	}
}

// relieve is called while a call waits for need bytes. It sends the open batches only when that
// frees enough, and reports whether stalled tables leave the call a chance.
func (p *Pipeline) relieve(need int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	var inOpenBatches, stuck int
	p.eachLane(func(l *lane) {
		if l.batcher == nil {
			return
		}
		if shipping, stalled := l.batcher.Progress(); stalled {
			stuck += l.held
		} else if !shipping {
			inOpenBatches += l.held
		}
	})
	if short := p.budget.Used() + need - p.budget.Capacity(); short > 0 && short <= inOpenBatches {
		p.eachTenant((*tenant).relieve)
	}
	return need <= p.budget.Capacity()-stuck
}

// hasRoomToWait reports whether a further call may queue in a lane. No lane gets all that the others
// leave, so a stalled one cannot fill the room. An empty budget lends as much again.
func (p *Pipeline) hasRoomToWait(l *lane, bytes int) bool {
	room := p.maxWaitingBytes
	if p.waitingBytes > room/2 {
		room += min(room, p.budget.Capacity()-p.budget.Used())
	}
	return l.queue.Len() == 0 || l.queuedBytes+bytes <= (room-p.waitingBytes+l.queuedBytes)*3/4
}

// tidy gives back what idle tables, tenants and buffers hold.
func (p *Pipeline) tidy() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var shrunk time.Time
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-ticker.C:
		}
		p.Ledger.Expire()
		p.mu.Lock()
		p.reap(p.Config.IdleAfter)
		idle := p.unfinished == 0 && shrunk.Before(p.lastActive) && time.Since(p.lastActive) > shrinkAfter
		p.mu.Unlock()
		if idle {
			// Twice, since a sync.Pool keeps its contents through one collection.
			p.budget.Shrink()
			p.budget.Shrink()
			shrunk = time.Now()
		}
	}
}
