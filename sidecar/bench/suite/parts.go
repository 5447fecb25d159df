package suite

import (
	"time"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
)

const smallBatchRows = 500

func partsSection(s *Suite) {
	for _, signal := range mainSignals {
		d := data{signal: signal, items: smallBatchRows, distinct: true}
		s.try(signal, func(t *trial) {
			f := feed{load: t.load(d, t.scaled(100_000), rig.CollectorBatchItems)}
			collector := func(unbatched bool) func(*chtest.DB) rig.Service {
				return func(db *chtest.DB) rig.Service {
					return rig.StartCollector(t, db, rig.CollectorOptions{Signal: signal, Unbatched: unbatched})
				}
			}
			ours := t.storage("Outrigger", f, func(db *chtest.DB) rig.Service { return rig.StartSidecar(t, db, rig.SidecarOptions{}) })
			peer := t.storage("Collector", f, collector(false))
			contestants := []*contestant{ours, peer}
			if signal == mainSignals[0] {
				contestants = append(contestants, t.storage("batches of 500 rows", f, collector(true)))
			}
			t.race(contestants...)
			for _, other := range contestants[1:] {
				for _, m := range []measure{partsWritten, filesWritten, serverCPU, mergedCPU, diskBytes} {
					if row := t.compare(m, ours, other); other == peer && (m == serverCPU || m == diskBytes) {
						row.Goal.Ratio = 1 / 1.02
					}
				}
			}
		})
	}
}

// storage measures what a service's inserts cost ClickHouse, in new tables each round.
func (t *trial) storage(name string, f feed, start func(*chtest.DB) rig.Service) *contestant {
	return &contestant{name: name, round: func() figures {
		db := t.server.NewDatabase(t)
		service := start(db)
		before := t.server.CPUTime()
		t.deliver(service, db, f)
		settle(db)
		settled := t.server.CPUTime() - before
		for _, table := range rig.Tables(db) {
			db.Exec("OPTIMIZE TABLE " + table + " FINAL")
		}
		merged := t.server.CPUTime() - before

		items := float64(f.items)
		result := figures{
			serverCPU: float64(settled) / items,
			mergedCPU: float64(merged) / items,
			diskBytes: float64(db.Int("SELECT sum(bytes_on_disk) FROM system.parts WHERE database = currentDatabase() AND active")) / items,
		}
		result[partsWritten], result[filesWritten] = inserted(db)
		return result
	}}
}

// settle waits until ClickHouse has done the merges that it wants to do now.
func settle(db *chtest.DB) {
	for quiet := 0; quiet < 2; time.Sleep(150 * time.Millisecond) {
		quiet++
		if db.Int("SELECT count() FROM system.merges") > 0 {
			quiet = 0
		}
	}
}

// inserted counts the parts that inserts have written to a database, and their files.
func inserted(db *chtest.DB) (parts, files float64) {
	db.Exec("SYSTEM FLUSH LOGS")
	const newParts = " FROM system.part_log WHERE database = currentDatabase() AND event_type = 'NewPart' AND error = 0"
	return float64(db.Int("SELECT count()" + newParts)), float64(db.Int("SELECT sum(ProfileEvents['FileOpen'])" + newParts))
}
