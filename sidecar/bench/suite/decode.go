package suite

import (
	"outrigger/sidecar/internal/testkit/otlpgen"
)

const decodeItems = 8 * usualItems

// raceHosts races a job done through Outrigger against other ways to the same result.
func (t *trial) raceHosts(j job, vias ...string) (ours *contestant, peers []*contestant) {
	first := t.host(j, viaOutrigger, t.server.DB)
	for _, via := range vias {
		peer := t.host(j, via, t.server.DB)
		if peer.digest != first.digest {
			t.Fatalf("%s and Outrigger give different results", via)
		}
		peers = append(peers, peer.contestant)
	}
	t.race(append([]*contestant{first.contestant}, peers...)...)
	return first.contestant, peers
}

func decodeSection(s *Suite) {
	for _, work := range []string{"decode", "rows"} {
		for _, d := range mainData() {
			if work == "rows" && d.corpus {
				continue // the peers' row builder knows only the kinds of value that are generated
			}
			s.try(work+": "+d.String(), func(t *trial) {
				ours, peers := t.raceHosts(t.payloadJob(work, t.load(d, t.scaled(decodeItems), 0)), viaInline, viaPool, viaJSONPool)
				for _, peer := range peers {
					if row := t.compare(mainThreadCPU, ours, peer); peer.name != viaInline {
						row.Goal.Ratio, row.Bar = 8, work
					}
				}
				for _, peer := range peers {
					if row := t.compare(totalCPU, ours, peer); peer.name != viaInline && work == "decode" {
						row.Goal.Ratio = 2
					}
				}
			})
		}
	}

	against := func(d data, items int, via string, goal float64) {
		s.try("decode: "+d.String(), func(t *trial) {
			ours, peers := t.raceHosts(t.payloadJob("decode", t.load(d, t.scaled(items), 0)), via)
			t.compare(mainThreadCPU, ours, peers[0]).Goal.Ratio = goal
		})
	}
	for _, signal := range mainSignals {
		against(data{signal: signal, format: "json", encoding: "none"}, decodeItems, viaInline, 2)
	}
	against(data{signal: otlpgen.Profiles}, decodeItems, viaPool, 8)
	against(data{items: 180}, decodeItems, viaPool, 8) // 100 KB
	for _, variant := range otlpgen.Variants[1:] {
		against(data{variant: variant}, decodeItems, viaPool, 8)
	}
	against(data{items: 50}, decodeItems, viaInline, 0)
	against(data{items: 1}, 4000, viaInline, 0)

	s.try("decode: traces, 16 MiB", func(t *trial) {
		j := t.payloadJob("decode", t.load(data{items: t.scaled(29_000)}, 1, 0))
		j.WatchLoop, j.RoundMs = true, 0
		ours, peers := t.raceHosts(j, viaPool)
		t.compare(longestTurn, ours, peers[0]).Goal.AtMost = 5
	})
}
