package pipeline

import (
	"container/list"
	"context"
	"fmt"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/batch"
	"outrigger/sidecar/internal/route"
	"outrigger/sidecar/internal/rows/lines"
)

const (
	// workingCredit bounds what a lane has reserved for calls that are not yet batched or answered.
	workingCredit = 4 << 20
	// replyCredit bounds the replies that a host has not read.
	replyCredit = 16 << 20
	// A schema is read again in the background after schemaLife, to follow an ALTER.
	schemaLife    = 5 * time.Second
	schemaTimeout = 20 * time.Second
	// largestBatch bounds the batches of a table whose own limit is far above the usual.
	largestBatch = 256 << 20
	maxLayouts   = 256
)

// A laneKey names a lane within its tenant. The lanes of calls with long replies belong to one
// connection, so that a slow reader delays no other.
type laneKey struct {
	signal  protocol.Signal
	table   string
	session *Session
}

// A lane admits, in their order, the calls that share credit: the inserts into one table or signal
// of a tenant, or one connection's decode or rows calls.
type lane struct {
	*Pipeline
	key laneKey
	// tenant and resolver are nil for decode, and batcher for all but inserts.
	tenant   *tenant
	resolver *route.Resolver
	batcher  *batch.Batcher
	layouts  map[string]*lines.Layout

	route     *route.Route
	readAt    time.Time
	resolving bool
	// suspect means that route must not be used until it has been read again.
	suspect bool

	queue       list.List // of *call
	queuedBytes int
	// reserving is the call at the head of the queue while it waits for the budget.
	reserving             *call
	working, workingBytes int
	// held is the memory of its batched handoffs, or of its unsent replies.
	held     int
	calls    int
	lastUsed time.Time
}

func (p *Pipeline) laneFor(c *call) (*lane, error) {
	if c.Type == protocol.TypeDecode {
		return c.session.decodeLane, nil
	}
	t, err := p.tenantNamed(c.Tenant)
	if err != nil {
		return nil, err
	}
	key := laneKey{signal: c.Signal, table: c.Table}
	if !c.inserts() {
		key.session = c.session
	} else if t.outlet == nil {
		return nil, protocol.Errorf(protocol.Misconfigured, "the sidecar has no ClickHouse to insert into; set --clickhouse, or name a tenant that has one")
	}
	if l := t.lanes[key]; l != nil {
		return l, nil
	}
	if p.lanes >= p.Config.MaxTables && !p.closeIdlestLane() {
		return nil, protocol.Errorf(protocol.Busy, "%d tables are in use, which is the limit (--max-tables)", p.lanes)
	}
	l := &lane{Pipeline: p, key: key, tenant: t, resolver: &route.Resolver{
		Tenant: t.config, Signal: key.signal, Table: key.table, ReadOnly: !c.inserts(), MaxBatchBytes: min(t.share*3/4, largestBatch),
	}}
	if t.outlet != nil {
		l.resolver.Client = t.outlet.Client
	}
	if c.inserts() {
		l.batcher = batch.NewBatcher(t.outlet, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			l.advance()
		})
	}
	t.lanes[key] = l
	p.lanes++
	return l, nil
}

func (p *Pipeline) closeIdlestLane() bool {
	var idlest *lane
	p.eachLane(func(l *lane) {
		if l.calls == 0 && (idlest == nil || l.lastUsed.Before(idlest.lastUsed)) {
			idlest = l
		}
	})
	if idlest != nil {
		idlest.close()
	}
	return idlest != nil
}

func (l *lane) close() {
	if l.tenant.lanes[l.key] == l {
		delete(l.tenant.lanes, l.key)
		l.lanes--
		l.lastActive = time.Now()
	}
}

func (l *lane) flush() {
	if l.batcher != nil {
		l.batcher.Flush()
	}
}

// advance admits queued calls for as long as it can. Whatever stops it calls it again when it has passed.
func (l *lane) advance() {
	for l.queue.Len() > 0 && l.reserving == nil && l.ctx.Err() == nil && l.routed() && l.hasCredit() {
		c := l.next()
		if c == nil {
			return
		}
		account := l.budget.TryReserve(c.need)
		if account == nil {
			l.waitForMemory(c)
			return
		}
		c.admit(account)
	}
}

// next returns the oldest queued call that would not have to wait for a silent host.
func (l *lane) next() *call {
	for place := l.queue.Front(); place != nil; place = place.Next() {
		if c := place.Value.(*call); c.session.stuck == 0 || len(c.body) == c.Size {
			return c
		}
	}
	return nil
}

// routed reports whether the route can be used, and sees to it that it stays current.
func (l *lane) routed() bool {
	if l.resolver == nil {
		return true
	}
	l.suspect = l.suspect || l.resolver.Stale()
	if !l.resolving && (l.route == nil || l.suspect || time.Since(l.readAt) > schemaLife) {
		l.resolving = true
		l.goroutines.Go(l.resolve)
	}
	return l.route != nil && !l.suspect
}

func (l *lane) resolve() {
	ctx, cancel := context.WithTimeout(l.ctx, schemaTimeout)
	defer cancel()
	next, err := l.resolver.Resolve(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resolving, l.suspect, l.readAt = false, false, time.Now()
	if err == nil {
		l.route = next
	} else if fault := protocol.AsError(err, protocol.Unavailable); l.route == nil || fault.Code != protocol.Unavailable {
		// During an outage the last schema serves, so that batches can wait for the server to return.
		l.Log.Warn("cannot use a table", "tenant", l.tenant.name, "code", fault.Code, "error", fault)
		l.route = nil
		l.failQueued(fault)
		if l.calls == 0 {
			l.close()
		}
	}
	l.advance()
}

func (l *lane) hasCredit() bool {
	if l.workersBehind() {
		return false
	}
	if l.batcher == nil {
		return l.held < replyCredit
	}
	if l.tenant.held >= l.tenant.share {
		l.tenant.starved[l] = struct{}{}
		l.tenant.relieve()
		return false
	}
	return l.batcher.HasCredit(l.held)
}

func (l *lane) workersBehind() bool {
	return l.workingBytes >= workingCredit && l.working > l.Sizing.Threads
}

func (l *lane) waitForMemory(c *call) {
	ctx, cancel := context.WithCancel(l.ctx)
	l.reserving, c.stopWaiting = c, cancel
	need := c.need
	l.goroutines.Go(func() {
		defer cancel()
		account, err := l.budget.Reserve(ctx, need, l.relieve)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.reserving, c.stopWaiting = nil, nil
		if err == nil && c.stage == queued {
			c.admit(account)
		} else if err == nil {
			account.Close()
		}
		l.advance()
	})
}

func (l *lane) failQueued(err *protocol.Error) {
	for l.queue.Len() > 0 {
		l.queue.Front().Value.(*call).fail(err)
	}
}

// obstacle says what keeps the lane's calls waiting.
func (l *lane) obstacle() *protocol.Error {
	switch {
	case l.resolver != nil && (l.route == nil || l.suspect):
		return protocol.Errorf(protocol.Unavailable, "ClickHouse has not answered the query for the table's schema")
	case l.reserving != nil:
		return protocol.Errorf(protocol.Busy, "the sidecar's memory budget of %d bytes is spent (--memory)", l.Sizing.MemoryBytes)
	case l.workersBehind():
		return protocol.Errorf(protocol.Busy, "payloads come faster than the sidecar's %d threads read them (--threads)", l.Sizing.Threads)
	case l.queue.Len() > 0 && l.next() == nil:
		return protocol.Errorf(protocol.Busy, "the host has stopped sending the bodies of its earlier calls")
	case l.batcher == nil:
		return protocol.Errorf(protocol.Busy, "the host has not read its earlier replies")
	case l.tenant.held >= l.tenant.share:
		return protocol.Errorf(protocol.Busy, "the tenant's batches hold its whole share of memory, %d bytes (memory-share)", l.tenant.share)
	default:
		return protocol.Errorf(protocol.Busy, "rows come faster than ClickHouse takes them, and the table's credit is spent")
	}
}

// layoutFor returns the one layout of all handoffs with this call's columns and settings.
func (l *lane) layoutFor(c *call) *lines.Layout {
	var key string
	if len(c.Columns)+len(c.Settings) > 0 {
		key = fmt.Sprintf("%q%q", c.Columns, c.Settings)
	}
	layout := l.layouts[key]
	if layout == nil {
		if l.layouts == nil || len(l.layouts) == maxLayouts {
			l.layouts = map[string]*lines.Layout{}
		}
		layout = lines.NewLayout(c.Table, c.Columns, c.Settings)
		l.layouts[key] = layout
	}
	return layout
}
