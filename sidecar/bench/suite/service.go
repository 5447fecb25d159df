package suite

import (
	"cmp"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
)

// streamingSenders keeps either service busy.
const streamingSenders = 4

// A feed is a load on its way to a service.
type feed struct {
	load
	// inFlight is the number of senders, each of which awaits the storage of one
	// payload before it sends the next. At 0, senders await only acceptance.
	inFlight int
}

// sidecar starts a sidecar on a database of its own, as a contestant for a feed.
func (t *trial) sidecar(f feed, options rig.SidecarOptions, ddl ...string) *contestant {
	db := t.server.NewDatabase(t)
	db.Exec(ddl...)
	return t.service("Outrigger", t.startSidecar(db, options), db, f)
}

// collector does the same for a Collector.
func (t *trial) collector(f feed, options rig.CollectorOptions) *contestant {
	db := t.server.NewDatabase(t)
	options.Signal, options.AwaitsStorage = f.payloads[0].Signal, f.inFlight > 0
	return t.service("Collector", rig.StartCollector(t, db, options), db, f)
}

func (t *trial) service(name string, service rig.Service, db *chtest.DB, f feed) *contestant {
	warmUp := f
	warmUp.load = f.firstBatch()
	t.deliver(service, db, warmUp)
	return &contestant{name: name, round: func() figures {
		if f.inFlight > 0 {
			// A round continues a steady load, in which each call follows a reply.
			rig.Check(t, rig.Store(service, f.payloads[0]))
		}
		serviceSpent, senderSpent, start := t.stopwatch(service.Process().PID()), t.stopwatch(os.Getpid()), time.Now()
		peak := peakResident(service.Process(), func() { t.deliver(service, db, f) })
		items := float64(f.items)
		result := figures{
			serviceCPU:    serviceSpent() / items,
			senderCPU:     senderSpent() / items,
			elapsed:       float64(time.Since(start)) / items,
			peakMemory:    peak / mebibyte,
			memoryPerItem: peak / (items / float64(len(f.payloads))),
		}
		emptyTables(db)
		return result
	}}
}

// deliver sends a feed, and returns when ClickHouse holds exactly its rows more than before.
func (t *trial) deliver(service rig.Service, db *chtest.DB, f feed) {
	want := rig.Rows(db) + f.items
	waits := make([]func() error, len(f.payloads))
	var next atomic.Int64
	var senders errgroup.Group
	for range cmp.Or(f.inFlight, streamingSenders) {
		senders.Go(func() (err error) {
			for i := int(next.Add(1)) - 1; i < len(waits) && err == nil; i = int(next.Add(1)) - 1 {
				waits[i], err = service.Send(f.payloads[i])
				if err == nil && f.inFlight > 0 {
					err = waits[i]()
				}
			}
			return err
		})
	}
	rig.Check(t, senders.Wait())
	rig.Check(t, rig.Finish(service, waits...))
	t.awaitRows(service, db, want)
}

// awaitRows returns when ClickHouse holds exactly so many rows, and the service is done with them.
func (t *trial) awaitRows(service rig.Service, db *chtest.DB, want int) {
	// A service with a queue answers before it inserts.
	for deadline := time.Now().Add(time.Minute); rig.Rows(db) < want && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
	}
	rig.Check(t, service.Drain())
	if got := rig.Rows(db); got != want {
		t.Fatalf("ClickHouse holds %d rows, want %d\n%s", got, want, service.Process().Output())
	}
}

// emptyTables keeps one round's merges out of the next.
func emptyTables(db *chtest.DB) {
	db.Exec("TRUNCATE ALL TABLES FROM " + db.Name)
}
