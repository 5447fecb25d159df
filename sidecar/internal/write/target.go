package write

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/write/batch"
	"outrigger/sidecar/internal/write/partsize"
	"outrigger/sidecar/internal/write/send"
)

const (
	// A schema is read again in the background after schemaLife, to follow an ALTER.
	schemaLife    = 5 * time.Second
	schemaTimeout = 20 * time.Second
)

// TargetOptions name either the tables of a Signal or one Table.
type TargetOptions struct {
	Signal protocol.Signal
	Table  string
	// ReadOnly makes a target that only maps payloads. It creates no table, and has no batcher.
	ReadOnly bool
	// MaxBatchBytes is the largest batch that memory allows.
	MaxBatchBytes int
	// Changed is called, with no lock held, when calls that wait for the target may be able to go on.
	// With a fault, its tables cannot be used, and they should fail.
	Changed func(fault *protocol.Error)
}

// A Target is the tables that some calls write to, with their schemas kept current and their batches.
type Target struct {
	// Batcher is nil for a read-only target.
	Batcher *batch.Batcher

	destination *Destination
	options     TargetOptions
	assumed     func() (*Assumed, error)
	finisher    finisher

	mu     sync.Mutex
	tables *Tables
	// askedAt is when the reading began that gave them, and readAt when it ended.
	askedAt, readAt time.Time
	reading         bool
	// suspect means that tables must not be used until they have been read again. They stay so until a
	// reading has begun after doubtedAt.
	suspect   bool
	doubtedAt time.Time
	// columns has every name that a single table's columns have had.
	columns map[string]bool
	// outage is why the first reading has not succeeded yet.
	outage  *protocol.Error
	backoff send.Backoff
}

// Tables are a target's tables as they were last read. They never change.
type Tables struct {
	// Plan maps OTLP payloads. It is nil for a single table.
	Plan   *mapping.Plan
	ByName map[string]*batch.Table

	// layouts is set for a single table.
	layouts *layouts
}

// Target returns a new target, which reads its schemas when it is first asked for them.
func (d *Destination) Target(options TargetOptions) *Target {
	t := &Target{destination: d, options: options, columns: map[string]bool{}}
	t.assumed = sync.OnceValues(t.assume)
	if !options.ReadOnly {
		t.Batcher = batch.New(t.send)
	}
	return t
}

func (t *Target) send(sealed *batch.Batch) {
	t.destination.writer.spawn(func(ctx context.Context) {
		t.destination.sender.Send(ctx, sealed)
		if ctx.Err() == nil {
			sealed.Finish()
			t.options.Changed(nil)
		}
	})
}

// Tables returns the tables, or nil while they are being read. It never waits for that.
func (t *Target) Tables() *Tables {
	t.mu.Lock()
	defer t.mu.Unlock()
	// After a pause, the schema could be from long before an ALTER, and give a value another meaning.
	if t.tables != nil && (t.tables.stale() || (!t.reading && time.Since(t.readAt) > 2*schemaLife)) {
		t.suspect = true
	}
	if !t.reading && (t.tables == nil || t.suspect || time.Since(t.readAt) > schemaLife) {
		t.reading = true
		previous := t.tables
		t.destination.writer.spawn(func(ctx context.Context) { t.refresh(ctx, previous) })
	}
	if t.suspect {
		return nil
	}
	return t.tables
}

// LastTables returns the tables as they were last read, however doubtful, or nil.
func (t *Target) LastTables() *Tables {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tables
}

// Recheck reports whether tables may have changed before a moment. If so, Tables is nil until that is known.
func (t *Target) Recheck(tables *Tables, moment time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.askedAt.Before(moment) {
		t.suspect = true
		t.doubtedAt = slices.MaxFunc([]time.Time{t.doubtedAt, moment}, time.Time.Compare)
	}
	return t.askedAt.Before(moment) || tables != t.tables
}

// MaxWait is the longest that a call's rows wait in an open batch.
func (t *Target) MaxWait() time.Duration { return t.batching(t.options.Table).MaxWait }

func (t *Target) batching(table string) config.Batching {
	if batching, overridden := t.destination.tenant.Tables[table]; overridden {
		return batching
	}
	return t.destination.tenant.Batching
}

// SettingNames lists the settings that the config file gives to inserts into the target's tables.
func (t *Target) SettingNames() []string {
	tenant := &t.destination.tenant
	names := slices.Collect(maps.Keys(tenant.InsertSettings.For(t.options.Table, nil)))
	for _, m := range tenant.Mappings {
		if m.Signal == t.options.Signal {
			names = slices.AppendSeq(names, maps.Keys(tenant.InsertSettings.For(m.Table, nil)))
		}
	}
	return names
}

// Outage says why Tables is still nil, if ClickHouse has failed to answer.
func (t *Target) Outage() *protocol.Error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.outage
}

func (ts *Tables) stale() bool {
	for _, table := range ts.ByName {
		if table.Model.Stale() {
			return true
		}
	}
	return false
}

func (t *Target) refresh(ctx context.Context, previous *Tables) {
	askedAt := time.Now()
	next, fault := t.read(ctx, previous)
	if ctx.Err() != nil {
		return
	}
	outage := fault != nil && fault.Code == protocol.Unavailable
	if outage && previous != nil {
		// The last schema serves, so that batches can wait for the server to return.
		t.finishReading(previous, askedAt)
		t.options.Changed(nil)
		return
	}
	if fault != nil {
		t.destination.writer.options.Log.Warn("cannot use a table", "tenant", t.destination.name, "code", fault.Code, "error", fault)
	}
	if outage {
		// The calls wait, as they would for a batch. If any still does, it starts the next reading.
		t.waitOut(ctx, fault)
		fault = nil
	}
	t.finishReading(next, askedAt)
	t.options.Changed(fault)
}

func (t *Target) waitOut(ctx context.Context, outage *protocol.Error) {
	t.mu.Lock()
	t.outage = outage
	next := t.backoff.Next()
	t.mu.Unlock()
	send.SleepUntil(ctx, next)
}

func (t *Target) finishReading(tables *Tables, askedAt time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tables = tables
	t.noteColumns()
	t.askedAt = askedAt
	t.readAt = time.Now()
	t.reading = false
	t.suspect = askedAt.Before(t.doubtedAt)
	if tables != nil {
		t.outage = nil
		t.backoff = send.Backoff{}
	}
}

// read asks for the schemas. It returns previous if nothing has changed.
func (t *Target) read(ctx context.Context, previous *Tables) (*Tables, *protocol.Error) {
	var known map[string]*batch.Table
	if previous != nil {
		known = previous.ByName
	}
	for _, table := range known {
		table.Model.SetStale(false)
	}
	described, err := t.describe(ctx)
	if err != nil {
		return nil, send.Explain(err, false)
	}

	next := &Tables{ByName: map[string]*batch.Table{}}
	changed := false
	for _, live := range described {
		if live.Schema.Refusal != "" && !t.options.ReadOnly {
			return nil, protocol.Errorf(protocol.Misconfigured, "table %s: %s; %s", live.Schema.Name, live.Schema.Refusal, live.Schema.Remedy)
		}
		table := known[live.Schema.Name]
		if table == nil {
			table = t.newTable(live)
			changed = true
		} else if !reflect.DeepEqual(table.Model.Schema(), live.Schema) {
			table.Model.SetSchema(live.Schema)
			changed = true
		}
		next.ByName[live.Schema.Name] = table
	}
	if !changed && previous != nil {
		return previous, nil
	}
	if t.options.Signal != "" {
		next.Plan, err = mapping.Compile(t.options.Signal, described)
	} else {
		next.layouts = t.newLayouts(described[0].Schema)
	}
	if err != nil {
		return nil, protocol.AsError(err, protocol.Misconfigured)
	}
	return next, nil
}

func (t *Target) describe(ctx context.Context) ([]mapping.Table, error) {
	ctx, cancel := context.WithTimeout(ctx, schemaTimeout)
	defer cancel()
	d := t.destination
	if t.options.Signal != "" {
		resolver := Resolver{Server: d.server, Tenant: d.tenant}
		if t.options.ReadOnly {
			resolver.Builtin = AssumeIfMissing
		}
		tables, err := resolver.Tables(ctx, t.options.Signal)
		if err == nil && t.finishTables(tables) {
			return resolver.Tables(ctx, t.options.Signal)
		}
		return tables, err
	}
	live, err := d.server.Describe(ctx, t.options.Table)
	return []mapping.Table{{Schema: live}}, err
}

func (t *Target) newTable(live mapping.Table) *batch.Table {
	batching := t.batching(live.Schema.Name)
	maxBytes := t.options.MaxBatchBytes
	if batching.TargetBytes > 0 {
		maxBytes = min(maxBytes, batching.TargetBytes)
	}
	return &batch.Table{Model: partsize.NewModel(live.Schema, maxBytes), MaxWait: batching.MaxWait}
}
