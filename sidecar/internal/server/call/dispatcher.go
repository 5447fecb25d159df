// Package call takes each call from its first frame to its reply. A call is a state machine: state.go
// has its states and the one function that changes them, and events.go all that can happen to it.
//
// One lock, Dispatcher.mu, guards all calls, sessions and queues. Pings do not need it, but every other
// call does, so nothing under it waits for a disk, a server, the log or the collector.
package call

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/config/limits"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/metrics"
	"outrigger/sidecar/internal/server/admit"
	"outrigger/sidecar/internal/write"
	"outrigger/sidecar/internal/write/ledger"
)

const (
	// programBytes of the memory are for the runtime and the ledger's keys, unless that is over half.
	programBytes = 44 << 20
	// waitingRoomBytes is the most that bodies take which came before their turn.
	waitingRoomBytes = 6 << 20
	// shrinkAfter is the idle time after which spare buffers go back to the system.
	shrinkAfter = 12 * time.Second
)

var errClosing = protocol.Errorf(protocol.Closed, "the sidecar is shutting down")

// Options are what a Dispatcher is made of.
type Options struct {
	Config  config.Config
	Sizing  limits.Sizing
	Release string
	// Writer is closed with the Dispatcher.
	Writer  *write.Writer
	Ledger  *ledger.Ledger
	Metrics *metrics.Recorder
	Log     *slog.Logger
}

// A Dispatcher runs the calls of all connections.
type Dispatcher struct {
	options Options
	// budget holds admitted calls. The waiting room holds bodies that came before their turn, apart,
	// so that no call waits for the budget while holding some of it.
	budget, waitingRoom *memory.Budget
	// Small payloads have workers of their own, so that they pass a large one.
	smallWork, largeWork *workers
	stopped              chan struct{}
	goroutines           sync.WaitGroup

	mu        sync.Mutex
	admission *admit.Controller
	queues    queues
	// retry is set while a queue waits for memory.
	retry *time.Timer
	// unfinished counts the calls and recovered batches.
	unfinished int
	lastActive time.Time
	// drained is nil until Close, and is closed when nothing is unfinished.
	drained chan struct{}
}

// NewDispatcher starts a dispatcher, and with it the batches that an earlier sidecar left unfinished.
func NewDispatcher(options Options, recovered []*ledger.Batch) *Dispatcher {
	total := options.Sizing.MemoryBytes
	// A thirty-second more is for waiting calls and garbage.
	setAside := min(programBytes, total/2) + total/32
	d := &Dispatcher{options: options, budget: memory.NewBudget(total - setAside), stopped: make(chan struct{})}
	d.waitingRoom = d.budget.Split(min(waitingRoomBytes, total/32))
	d.admission = admit.New(admit.Limits{Budget: d.budget, Threads: options.Sizing.Threads, MaxWaitingBytes: setAside / 4})
	d.queues = queues{dispatcher: d, settings: options.Config.Tenants, tenants: map[string]*tenant{}}
	d.smallWork = startWorkers(max(options.Sizing.Threads, 1), &d.goroutines)
	d.largeWork = startWorkers(max(options.Sizing.Threads, 1), &d.goroutines)

	d.unfinished = len(recovered)
	for _, frozen := range recovered {
		options.Writer.Recover(frozen, options.Config.Tenants, func() {
			d.lock()
			defer d.unlock()
			d.finishOne()
		})
	}
	d.goroutines.Go(d.tidy)
	return d
}

func (d *Dispatcher) lock() { d.mu.Lock() }

// unlock first starts the calls that the changes under the lock have made room for.
func (d *Dispatcher) unlock() {
	d.admit()
	d.mu.Unlock()
}

func (d *Dispatcher) admit() {
	for {
		ticket, account := d.admission.Next()
		if ticket == nil {
			break
		}
		ticket.Call.(*call).onAdmitted(account)
	}
	if d.retry == nil && d.admission.Starved() {
		d.retry = time.AfterFunc(admit.RetryEvery, func() {
			d.lock()
			defer d.unlock()
			d.retry = nil
			d.admission.Retry()
		})
	}
}

// MemoryBytes is the memory that calls hold.
func (d *Dispatcher) MemoryBytes() int { return d.budget.Used() + d.waitingRoom.Used() }

// Reconfigure takes new tenants. Calls that have begun finish with the settings that they began with.
func (d *Dispatcher) Reconfigure(tenants map[string]config.Tenant) {
	d.lock()
	defer d.unlock()
	d.queues.reconfigure(tenants)
}

// Flush sends every open batch.
func (d *Dispatcher) Flush() {
	d.lock()
	defer d.unlock()
	for q := range d.queues.all {
		q.flush()
	}
}

// Close refuses new calls and finishes the others until ctx ends. It returns how many calls and
// batches it left unfinished. Frozen batches among them stay in the state directory.
func (d *Dispatcher) Close(ctx context.Context) int {
	d.lock()
	d.drained = make(chan struct{})
	if d.unfinished == 0 {
		close(d.drained)
	}
	d.unlock()
	d.Flush()
	select {
	case <-d.drained:
	case <-ctx.Done():
	}

	d.lock()
	left := d.unfinished
	for q := range d.queues.all {
		q.failWaiting(errClosing)
	}
	d.unlock()
	close(d.stopped)
	d.smallWork.close()
	d.largeWork.close()
	d.goroutines.Wait()
	d.options.Writer.Close()
	return left
}

func (d *Dispatcher) closing() bool { return d.drained != nil }

func (d *Dispatcher) finishOne() {
	d.lastActive = time.Now()
	d.unfinished--
	if d.unfinished == 0 && d.closing() {
		close(d.drained)
	}
}

// tidy gives back what idle tables, tenants and buffers hold.
func (d *Dispatcher) tidy() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var shrunk time.Time
	for {
		select {
		case <-d.stopped:
			return
		case <-ticker.C:
		}
		d.options.Ledger.Expire()
		d.lock()
		d.queues.closeIdle(d.options.Config.IdleAfter)
		idle := d.unfinished == 0 && shrunk.Before(d.lastActive) && time.Since(d.lastActive) > shrinkAfter
		d.unlock()
		if idle {
			// Twice, since a sync.Pool keeps its contents through one collection.
			d.budget.Shrink()
			d.budget.Shrink()
			shrunk = time.Now()
		}
	}
}
