package call

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/server/admit"
	"outrigger/sidecar/internal/write"
)

// largestBatch bounds the batches of a table whose own limit is far above the usual.
const largestBatch = 256 << 20

// queues has the tenants and tables that are in use. Each is made by its first call, and closed when idle.
type queues struct {
	dispatcher *Dispatcher
	settings   map[string]config.Tenant
	// fault is why settings may lack a tenant.
	fault   error
	tenants map[string]*tenant
	// retired are tenants whose settings have changed, and whose calls are still running.
	retired []*tenant
	count   int
}

type tenant struct {
	settings    config.Tenant
	destination *write.Destination
	memory      admit.Tenant
	queues      map[queueKey]*queue
}

// A queueKey names a queue within its tenant. The queues of calls with long replies belong to one
// connection, so that a slow reader delays no other.
type queueKey struct {
	signal  protocol.Signal
	table   string
	session *Session
}

// A queue joins the calls that wait for a target to that target.
type queue struct {
	admission *admit.Queue
	// intake admits the calls that are only checked and written to the disk, whatever their table does.
	intake   *admit.Queue
	watchers map[*Session]*watcher
	// tenant and target are nil for decode.
	tenant *tenant
	target *write.Target
	key    queueKey
	// tables are those that the target had when it last passed its gate.
	tables *write.Tables
	// calls counts those that have not ended.
	calls    int
	lastUsed time.Time
}

// find returns the queue of a call that needs a tenant.
func (qs *queues) find(tenantName string, key queueKey) (*queue, error) {
	t, err := qs.tenant(tenantName)
	if err != nil {
		return nil, err
	}
	if q := t.queues[key]; q != nil {
		return q, nil
	}
	if key.session == nil && !t.destination.TakesInserts() {
		return nil, protocol.Errorf(protocol.Misconfigured, "the sidecar has no ClickHouse to insert into; set --clickhouse, or name a tenant that has one")
	}
	if qs.count >= qs.dispatcher.options.Config.MaxTables && !qs.closeIdlest() {
		return nil, protocol.Errorf(protocol.Busy, "%d tables are in use, which is the limit (--max-tables)", qs.count)
	}
	return qs.open(t, key), nil
}

func (qs *queues) tenant(name string) (*tenant, error) {
	if t := qs.tenants[name]; t != nil {
		return t, nil
	}
	settings, known := qs.settings[name]
	if !known && qs.fault != nil {
		return nil, protocol.Errorf(protocol.Misconfigured, "the sidecar has no usable settings for this tenant: %v", qs.fault)
	}
	if !known {
		return nil, protocol.Errorf(protocol.Misconfigured, "the config file has no tenant %q", name)
	}
	destination, err := qs.dispatcher.options.Writer.Open(name, settings)
	if err != nil {
		return nil, protocol.AsError(err, protocol.Misconfigured)
	}
	t := &tenant{settings: settings, destination: destination, queues: map[queueKey]*queue{}}
	t.memory.ShareBytes = int(settings.MemoryShare * float64(qs.dispatcher.budget.Capacity()))
	qs.tenants[name] = t
	return t, nil
}

func (qs *queues) open(t *tenant, key queueKey) *queue {
	q := &queue{tenant: t, key: key, watchers: map[*Session]*watcher{}}
	q.intake = qs.dispatcher.admission.NewQueue(admit.QueueOptions{})
	q.target = t.destination.Target(write.TargetOptions{
		Signal: key.signal, Table: key.table, ReadOnly: key.session != nil,
		MaxBatchBytes: min(t.memory.ShareBytes*3/4, largestBatch),
		Changed:       func(fault *protocol.Error) { qs.targetChanged(q, fault) },
	})
	options := admit.QueueOptions{HasSchema: q.hasSchema}
	if q.target.Batcher != nil {
		options.Tenant = &t.memory
		options.Batcher = q.target.Batcher
	}
	q.admission = qs.dispatcher.admission.NewQueue(options)
	t.queues[key] = q
	qs.count++
	return q
}

func (qs *queues) targetChanged(q *queue, fault *protocol.Error) {
	qs.dispatcher.lock()
	defer qs.dispatcher.unlock()
	q.admission.Wake()
	if fault == nil {
		return
	}
	failWaiting(q.admission, fault)
	if q.calls == 0 {
		qs.close(q)
	}
}

// all yields every queue that has a tenant.
func (qs *queues) all(yield func(*queue) bool) {
	for _, t := range slices.AppendSeq(slices.Clone(qs.retired), maps.Values(qs.tenants)) {
		for _, q := range t.queues {
			if !yield(q) {
				return
			}
		}
	}
}

func (qs *queues) reconfigure(settings map[string]config.Tenant, fault error) {
	qs.settings = settings
	qs.fault = fault
	for name, t := range qs.tenants {
		if reflect.DeepEqual(t.settings, settings[name]) {
			continue
		}
		delete(qs.tenants, name)
		qs.retired = append(qs.retired, t)
		t.destination.Retire()
		for _, q := range t.queues {
			q.flush()
		}
	}
}

func (qs *queues) close(q *queue) {
	if q.tenant.queues[q.key] != q {
		return
	}
	delete(q.tenant.queues, q.key)
	q.admission.Close()
	qs.count--
	qs.dispatcher.lastActive = time.Now()
}

func (qs *queues) closeIdlest() bool {
	var idlest *queue
	for q := range qs.all {
		if q.calls == 0 && (idlest == nil || q.lastUsed.Before(idlest.lastUsed)) {
			idlest = q
		}
	}
	if idlest != nil {
		qs.close(idlest)
	}
	return idlest != nil
}

// closeIdle closes the queues that have been idle for so long, and the tenants that have none left.
func (qs *queues) closeIdle(idle time.Duration) {
	for q := range qs.all {
		if q.calls == 0 && time.Since(q.lastUsed) >= idle {
			qs.close(q)
		}
	}
	qs.retired = slices.DeleteFunc(qs.retired, (*tenant).closeIfUnused)
	maps.DeleteFunc(qs.tenants, func(_ string, t *tenant) bool { return t.closeIfUnused() })
}

func (t *tenant) closeIfUnused() bool {
	if len(t.queues) > 0 {
		return false
	}
	t.destination.Close()
	return true
}

func (q *queue) hasSchema() bool {
	q.tables = q.target.Tables()
	return q.tables != nil
}

func (q *queue) flush() {
	if q.target.Batcher != nil {
		q.target.Batcher.Flush()
	}
}

func failWaiting(entrance *admit.Queue, err *protocol.Error) {
	for ticket := entrance.Oldest(); ticket != nil; ticket = entrance.Oldest() {
		ticket.Call.(*call).fail(err)
	}
}

// refusal is the error of a call that is held back for this reason.
func (q *queue) refusal(reason admit.Reason) *protocol.Error {
	if reason == admit.Schema {
		return cmp.Or(q.target.Outage(), reason.Refusal())
	}
	return reason.Refusal()
}
