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
	diskqueue "outrigger/sidecar/internal/write/queue"
)

const (
	// programBytes of the memory are for the runtime and the first keys, unless that is over half.
	programBytes = 44 << 20
	// freeKeysPart of the memory, which is among those bytes, holds keys before the budget pays for them.
	freeKeysPart = 32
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
	Queue   *diskqueue.Queue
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
	// drainSession has the calls that are read back from the queue.
	drainSession *Session
	stopped      chan struct{}
	goroutines   sync.WaitGroup

	mu        sync.Mutex
	admission *admit.Controller
	queues    queues
	lines     map[diskqueue.Address]*line
	// intakes are the keys of the calls on their way to the queue. keyWaiters are parked behind such a
	// key, or behind one that is in the queue.
	intakes    map[ledger.Key]bool
	keyWaiters map[ledger.Key][]*call
	// applying means that an action on the refused calls is running.
	applying bool
	// retry is set while a queue waits for memory.
	retry *time.Timer
	// unfinished counts the calls and recovered batches.
	unfinished int
	lastActive time.Time
	// drained is nil until Close, and gets a value when nothing is unfinished.
	drained chan struct{}
}

// budgetOf is the part of the sidecar's memory that is for payloads and keys. A thirty-second is for
// waiting calls and garbage.
func budgetOf(memoryBytes int) int {
	return memoryBytes - min(programBytes, memoryBytes/2) - memoryBytes/32
}

// KeyLimits says how much of the sidecar's memory the ledger's keys may take, and how many queued calls
// it allows. When both are at their limits, half of the budget is left.
func KeyLimits(memoryBytes int) (ledgerBytes, queuedCalls int) {
	budget := budgetOf(memoryBytes)
	return budget/3 + memoryBytes/freeKeysPart, budget / 6 / diskqueue.BytesPerCall
}

// NewDispatcher starts a dispatcher, and with it the batches and queued calls that an earlier sidecar left unfinished.
func NewDispatcher(options Options, recovered []*ledger.Batch) *Dispatcher {
	total := options.Sizing.MemoryBytes
	setAside := total - budgetOf(total)
	d := &Dispatcher{
		options: options, budget: memory.NewBudget(budgetOf(total)), stopped: make(chan struct{}),
		lines: map[diskqueue.Address]*line{}, intakes: map[ledger.Key]bool{}, keyWaiters: map[ledger.Key][]*call{},
	}
	d.waitingRoom = d.budget.Split(min(waitingRoomBytes, total/32))
	d.admission = admit.New(admit.Limits{Budget: d.budget, Threads: options.Sizing.Threads, MaxWaitingBytes: setAside / 4})
	d.queues = queues{dispatcher: d, settings: options.Config.Tenants, fault: options.Config.Fault, tenants: map[string]*tenant{}}
	d.smallWork = startWorkers(max(options.Sizing.Threads, 1), &d.goroutines)
	d.largeWork = startWorkers(max(options.Sizing.Threads, 1), &d.goroutines)

	d.drainSession = d.Open(nil)
	d.setKeysAside()

	d.lock()
	defer d.unlock()
	for _, address := range options.Queue.Addresses() {
		d.lineAt(address).startDraining()
	}
	d.unfinished += len(recovered)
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
// A fault is why a tenant may be missing.
func (d *Dispatcher) Reconfigure(tenants map[string]config.Tenant, fault error) {
	d.lock()
	defer d.unlock()
	d.queues.reconfigure(tenants, fault)
}

// Flush sends every open batch.
func (d *Dispatcher) Flush() {
	d.lock()
	defer d.unlock()
	for q := range d.queues.all {
		q.flush()
	}
}

// Close refuses new calls and finishes the others, and drains the queue, until ctx ends. It returns how
// much it left unfinished. Frozen batches and queued calls stay in the state directory.
func (d *Dispatcher) Close(ctx context.Context) int {
	d.lock()
	d.drained = make(chan struct{}, 1)
	d.signalIfDrained()
	d.unlock()
	d.Flush()
	d.awaitDrained(ctx)

	d.lock()
	left := d.unfinished
	close(d.stopped)
	for q := range d.queues.all {
		failWaiting(q.admission, errClosing)
		failWaiting(q.intake, errClosing)
	}
	d.unlock()
	d.smallWork.close()
	d.largeWork.close()
	d.goroutines.Wait()
	d.options.Writer.Close()
	return left
}

// spawn runs work in the background, unless the dispatcher has stopped. It is called under the lock.
func (d *Dispatcher) spawn(work func()) {
	if !d.hasStopped() {
		d.goroutines.Go(work)
	}
}

func (d *Dispatcher) hasStopped() bool {
	select {
	case <-d.stopped:
		return true
	default:
		return false
	}
}

func (d *Dispatcher) closing() bool { return d.drained != nil }

func (d *Dispatcher) finishOne() {
	d.lastActive = time.Now()
	d.unfinished--
	d.signalIfDrained()
}

func (d *Dispatcher) signalIfDrained() {
	if d.unfinished == 0 && d.closing() {
		select {
		case d.drained <- struct{}{}:
		default:
		}
	}
}

// awaitDrained looks again after each signal, as the end of a queued call can start its next turn.
func (d *Dispatcher) awaitDrained(ctx context.Context) {
	for drained := false; !drained; {
		select {
		case <-d.drained:
		case <-ctx.Done():
			return
		}
		d.lock()
		drained = d.unfinished == 0
		d.unlock()
	}
}

// setKeysAside shrinks the budget by the memory that keys take beyond their free part.
func (d *Dispatcher) setKeysAside() {
	keys := d.options.Ledger.MemoryBytes() + d.options.Queue.MemoryBytes()
	d.budget.SetAside(max(keys-d.options.Sizing.MemoryBytes/freeKeysPart, 0))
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
		d.setKeysAside()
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
