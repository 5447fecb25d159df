package suite

import (
	"slices"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
)

const (
	// sdkBatchItems is the most that a stock SDK exports at once.
	sdkBatchItems = 512
	// So many requests make a round, this far apart.
	timedRequests   = 200
	requestInterval = 20 * time.Millisecond

	collectorOnDisk = "Collector, queue on disk"
)

func queueSection(s *Suite) {
	for _, signal := range mainSignals {
		s.try("queued insert: "+signal, func(t *trial) {
			f := feed{load: t.load(data{signal: signal}, t.scaled(16*rig.CollectorBatchItems), rig.CollectorBatchItems)}
			queued := t.sidecar(f, rig.SidecarOptions{Ack: outrigger.Queued})
			stored := t.sidecar(f, rig.SidecarOptions{})
			stored.name = "ourselves, stored"
			peer := t.collector(f, rig.CollectorOptions{QueueDir: rig.TempDir(t)})
			peer.name = collectorOnDisk
			t.race(queued, stored, peer)
			t.compare(serviceCPU, queued, stored).Goal.Ratio = 1 / 1.15
			t.compare(serviceCPU, queued, peer).Goal.Ratio = 6
		})
	}

	exports := data{items: sdkBatchItems, encoding: "none"}
	s.try("otlpEndpoint: "+exports.String(), func(t *trial) {
		l := t.load(exports, t.scaled(timedRequests*sdkBatchItems), rig.CollectorBatchItems)
		collector := func(queueDir string) func(*chtest.DB) rig.Service {
			return func(db *chtest.DB) rig.Service {
				return rig.StartCollector(t, db, rig.CollectorOptions{Signal: l.payloads[0].Signal, QueueDir: queueDir})
			}
		}
		ours := t.replies("Outrigger", l, func(db *chtest.DB) rig.Service {
			return rig.StartEndpoint(t, t.startSidecar(db, rig.SidecarOptions{}), t.nodeCommand("endpoint.js"))
		})
		inMemory := t.replies("Collector", l, collector(""))
		onDisk := t.replies(collectorOnDisk, l, collector(rig.TempDir(t)))
		t.race(ours, inMemory, onDisk)
		for _, peer := range []*contestant{inMemory, onDisk} {
			t.compare(medianReply, ours, peer).Goal.Ratio = 1
			t.compare(slowReply, ours, peer).Goal.Ratio = 1
		}
	})
}

// replies times a service's answers to one sender with one request in flight, as an SDK has.
func (t *trial) replies(name string, l load, start func(*chtest.DB) rig.Service) *contestant {
	db := t.server.NewDatabase(t)
	service := start(db)
	send := func(interval time.Duration) (milliseconds []float64) {
		for _, payload := range l.payloads {
			sent := time.Now()
			_, err := service.Send(payload)
			rig.Check(t, err)
			milliseconds = append(milliseconds, 1000*time.Since(sent).Seconds())
			time.Sleep(time.Until(sent.Add(interval)))
		}
		t.awaitRows(service, db, l.items)
		emptyTables(db)
		return milliseconds
	}
	send(0) // to warm up
	return &contestant{name: name, round: func() figures {
		took := send(requestInterval)
		slices.Sort(took)
		return figures{medianReply: took[len(took)/2], slowReply: took[len(took)*99/100]}
	}}
}
