package suite

import (
	"fmt"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

// eventColumns are those of the rows in node/src/events.ts: 200 bytes of JSON in 20 columns.
const eventColumns = `(id UInt64, ts DateTime, org UInt32, usr String, ev LowCardinality(String), url String,
	ms Float64, ok Bool, cc LowCardinality(String), os LowCardinality(String),
	a UInt16, b UInt16, c UInt16, d UInt8, e UInt8, f UInt8, g Int8, h Int8, i UInt8, j UInt8)`

// spanColumns are those of the rows in node/src/spans.ts: about 2 KB of JSON.
const spanColumns = `(id UUID, createdAt DateTime, expiresAt DateTime, project String, service LowCardinality(String),
	serviceKey LowCardinality(String), host String, scope String, traceId String, spanId String, parentSpanId String,
	traceState String, name String, title String, kind LowCardinality(String), path String, startTime DateTime64(9),
	endTime DateTime64(9), startNanos UInt64, duration Int64, failed Bool, statusMessage String, events String,
	attributes Map(String, String), attributeKeys Array(String))`

const rowsPer100MB = 500_000

// rowsHost starts a host that inserts events into tables of its own.
func (t *trial) rowsHost(j job, via string) *contestant {
	j.Work = "insertRows"
	j.Tables = max(j.Tables, 1)
	j.items = j.Calls * j.RowsPerCall
	return t.host(j, via, t.eventsDatabase(j.Tables)).contestant
}

// eventsDatabase returns a new database with so many tables of events.
func (t *trial) eventsDatabase(tables int) *chtest.DB {
	db := t.server.NewDatabase(t)
	for i := range tables {
		// With the usual limits, the peer's one-row inserts end in "too many parts".
		db.Exec(fmt.Sprintf(`CREATE TABLE events_%d %s ORDER BY (org, id)
			SETTINGS non_replicated_deduplication_window = 1000, parts_to_delay_insert = 20000, parts_to_throw_insert = 20000`, i, eventColumns))
	}
	return db
}

// spanRowsCase races hosts that insert the rows that they have built from decoded traces.
func spanRowsCase(t *trial) {
	l := t.load(data{corpus: len(corpusRequests(otlpgen.Traces)) > 0}, t.scaled(40_000), 0)
	start := func(via string) *contestant {
		db := t.server.NewDatabase(t)
		db.Exec("CREATE TABLE events_0 " + spanColumns + " ORDER BY (service, startTime) SETTINGS non_replicated_deduplication_window = 1000")
		// Without RoundMs a round is one pass, so no row is serialized twice.
		j := job{Work: "insertRows", Source: "spans", Files: t.files(l), Calls: len(l.payloads), InFlight: 4, Tables: 1, items: l.items}
		return t.host(j, via, db).contestant
	}
	ours, array := start(viaOutrigger), start(viaClient)
	array.name += ", array"
	t.race(ours, array)
	t.compare(mainThreadCPU, ours, array).Goal.Ratio = 1.5
	t.compare(totalCPU, ours, array).Goal.Ratio = 2
	t.compare(serverCPU, ours, array)
}

func insertRowsSection(s *Suite) {
	s.try("objects, and the same as a Buffer", func(t *trial) {
		start := func(source, via, peerName string, streams bool) *contestant {
			host := t.rowsHost(job{Source: source, Streams: streams, RoundMs: t.scaled(600), Calls: 4, InFlight: 4, RowsPerCall: t.scaled(25_000)}, via)
			host.name += peerName
			return host
		}
		objects, buffer := start("objects", viaOutrigger, "", false), start("buffer", viaOutrigger, "", false)
		stream, array := start("objects", viaClient, ", stream", true), start("objects", viaClient, ", array", false)
		raw := start("buffer", viaClient, ", Buffer", false)
		t.race(objects, buffer, stream, array, raw)

		t.name = "objects"
		for _, peer := range []*contestant{stream, array} {
			row := t.compare(mainThreadCPU, objects, peer)
			row.Goal.Ratio, row.Bar = 2, "insertRows, objects"
			t.compare(totalCPU, objects, peer).Goal.Ratio = 2
		}
		t.compare(serverCPU, objects, array)
		t.name = "a Buffer of JSON lines"
		t.compare(mainThreadCPU, buffer, stream).Goal.Ratio = 20
		t.compare(mainThreadCPU, buffer, array).Goal.Ratio = 20
		t.compare(mainThreadCPU, buffer, raw)
		t.compare(totalCPU, buffer, raw)
	})

	s.try("objects built from spans", spanRowsCase)

	s.try("1 GB from an iterable", func(t *trial) {
		t.rounds = 1
		stream := func(rows int) *contestant {
			return t.rowsHost(job{Source: "iterable", Calls: 1, InFlight: 1, RowsPerCall: t.scaled(rows)}, viaOutrigger)
		}
		large, small := stream(10*rowsPer100MB), stream(rowsPer100MB)
		small.name = "ourselves, 100 MB"
		t.race(large, small)
		t.compare(hostMemory, large, small).Goal.Ratio = tenfoldGoal
		t.compare(totalCPU, large, small).Goal.Ratio = tenfoldGoal
	})

	for _, c := range []struct {
		name string
		job
	}{
		{"10,000 one-row calls in flight", job{Calls: 10_000, InFlight: 10_000, RowsPerCall: 1}},
		{"100 workers that await one row each", job{Calls: 1000, InFlight: 100, RowsPerCall: 1}},
		{"1,000 calls of 100 rows, 1 table", job{Calls: 1000, InFlight: 1000, RowsPerCall: 100}},
		{"1,000 calls of 100 rows, 500 tables", job{Calls: 1000, InFlight: 1000, RowsPerCall: 100, Tables: 500}},
	} {
		s.try(c.name, func(t *trial) {
			t.rounds = 1 // the peer makes an insert of each call, which takes long
			c.Source = "objects"
			c.Calls = t.scaled(c.Calls)
			c.Tables = t.scaled(c.Tables)
			ours, peer := t.rowsHost(c.job, viaOutrigger), t.rowsHost(c.job, viaClient)
			t.race(ours, peer)
			for _, m := range []measure{elapsed, mainThreadCPU, serverCPU} {
				t.compare(m, ours, peer)
			}
		})
	}
}
