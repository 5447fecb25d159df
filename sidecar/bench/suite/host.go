package suite

import (
	"time"

	"outrigger/sidecar/bench/rig"
)

func hostSection(s *Suite) {
	for _, d := range []data{{items: 500}, {items: usualItems}} {
		s.try("Node: "+d.String(), func(t *trial) {
			j := t.payloadJob("insert", t.load(d, t.scaled(24_000), 0))
			j.RoundMs *= 3 // our main thread does so little that the measuring would show in less
			ours, peers := t.raceInserts(j)
			for _, peer := range peers {
				t.compare(mainThreadCPU, ours, peer).Goal.AtMost = 100
			}
			for _, peer := range peers {
				t.compare(totalCPU, ours, peer)
			}
		})
	}
	s.try("Node: traces, 8,192 a second", func(t *trial) {
		j := t.payloadJob("insert", t.load(data{}, t.scaled(8*usualItems), 0))
		j.RoundMs = 0
		j.IntervalMs = 250
		j.InFlight = len(j.Files)
		j.WatchLoop = true
		ours, peers := t.raceInserts(j)
		for _, peer := range peers {
			row := t.compare(loopDelay, ours, peer)
			row.Goal.Ratio, row.Bar = 10, "Node host at 8,192 spans a second"
		}
	})
	for _, d := range []data{{items: 1}, {items: 50}} {
		s.try("Go: "+d.String(), func(t *trial) {
			_, ours, peer := insertCase{data: d, total: min(d.items, 4) * rig.CollectorBatchItems}.start(t)
			peer.name = "net/http to the Collector"
			t.race(ours, peer)
			t.compare(senderCPU, ours, peer)
		})
	}
	s.try("outrigger send: traces", func(t *trial) {
		f := feed{load: t.load(data{}, t.scaled(8*rig.CollectorBatchItems), 0)}
		ours, peer := t.sendCommand(f.load), t.sidecar(f, rig.SidecarOptions{})
		peer.name = "the Go client"
		t.race(ours, peer)
		t.compare(senderCPU, ours, peer)
		t.compare(elapsed, ours, peer)
	})
}

// raceInserts races `insert` against hosts that decode, build rows and insert them themselves.
func (t *trial) raceInserts(j job) (ours *contestant, peers []*contestant) {
	db := t.server.NewDatabase(t)
	inserts := j
	inserts.Primer = t.files(t.load(data{items: 1}, 1, 0))[0]
	inserts.InFlight = len(j.Files)                     // the sidecar's credit is the bound
	ours = t.host(inserts, viaOutrigger, db).contestant // creates the table for all
	for _, j.Streams = range []bool{true, false} {
		peer := t.host(j, viaInline, db).contestant
		peer.name = map[bool]string{true: "inline, streamed insert", false: "inline, array insert"}[j.Streams]
		peers = append(peers, peer)
	}
	t.race(append([]*contestant{ours}, peers...)...)
	return ours, peers
}

func (t *trial) sendCommand(l load) *contestant {
	db := t.server.NewDatabase(t)
	sidecar := rig.StartSidecar(t, db, rig.SidecarOptions{})
	t.deliver(sidecar, db, feed{load: l.firstBatch()})
	args := append([]string{"send", "--socket", sidecar.Socket}, t.files(l)...)
	return &contestant{name: "outrigger send", round: func() figures {
		emptyTables(db)
		cmd, start := rig.Command(t, "outrigger", args...), time.Now()
		output, err := cmd.CombinedOutput()
		took := time.Since(start)
		if got := rig.Rows(db); err != nil || got != l.items {
			t.Fatalf("%d rows of %d: %v\n%s", got, l.items, err, output)
		}
		return figures{
			senderCPU: float64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()) / float64(l.items),
			elapsed:   float64(took) / float64(l.items),
		}
	}}
}
