package suite

import (
	"outrigger/sidecar/bench/rig"
)

const steadySenderMs = 250

func waitingSection(s *Suite) {
	for _, c := range []struct {
		name    string
		workers job
		goal    float64
	}{
		{"1 worker", job{InFlight: 1, RoundMs: 4000}, 0.7},
		{"10 workers", job{InFlight: 10, RoundMs: 4000}, 2},
		{"100 workers", job{InFlight: 100, RoundMs: 4000}, 10},
		{"10 workers, jobs of 0 to 2 s", job{InFlight: 10, RoundMs: 20_000, LongestJobMs: 2000}, 0.5},
	} {
		s.raceWorkers(c.name, c.workers, c.goal)
		c.workers.SteadyMs = steadySenderMs
		s.raceWorkers(c.name+", and a steady sender", c.workers, c.goal)
	}
}

func (s *Suite) raceWorkers(name string, j job, goal float64) {
	s.try(name, func(t *trial) {
		// How long a call waits depends on the gaps before it, so the work is not broken up into rounds.
		t.rounds = 1
		t.warmUpServer()
		ours, peer := t.workers(j, viaOutrigger), t.workers(j, viaClient)
		t.race(ours, peer)
		t.compare(jobTime, ours, peer).Goal.Ratio = goal
		t.compare(partsPerRow, ours, peer).Goal.Ratio = 1
	})
}

// workers starts a host whose workers each await the insert of a row before they take the next job.
func (t *trial) workers(j job, via string) *contestant {
	db := t.eventsDatabase(1)
	j.Work = "await"
	j.Via = via
	j.ClickHouse = db.HTTPURL()
	j.WarmUpMs = 500
	j.RoundMs = max(t.scaled(j.RoundMs), 1000+3*j.LongestJobMs)
	if via == viaOutrigger {
		j.Socket = t.startSidecar(db, rig.SidecarOptions{}).Socket
	}
	ask := t.startNode("workers.js", j)
	ask("warm up", new(struct{})) // only so that it has loaded before the other's turn

	return &contestant{name: via, round: func() figures {
		var round struct{ Jobs, Rows int }
		ask("round", &round)
		if got := rig.Rows(db); got != round.Rows {
			t.Fatalf("%s: ClickHouse holds %d rows, want %d", via, got, round.Rows)
		}
		parts, _ := inserted(db)
		emptyTables(db)
		return figures{
			jobTime:     float64(j.RoundMs) / float64(round.Jobs),
			partsPerRow: parts / float64(round.Rows),
		}
	}}
}

// warmUpServer spares the first contestant the second that a new ClickHouse takes over its first insert.
func (t *trial) warmUpServer() {
	db := t.server.NewDatabase(t)
	sidecar := rig.StartSidecar(t, db, rig.SidecarOptions{})
	t.deliver(sidecar, db, feed{load: t.load(data{items: 1}, 1, 0)})
	sidecar.Process().Kill()
}
