package suite

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/pierrec/lz4/v4"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

// An insertCase sets the sidecar's CPU against the Collector's.
type insertCase struct {
	data
	note        string // what the case's name says beside its data
	total       int    // items in a round; 0 is two batches of the Collector
	inFlight    int
	threads     int
	overHTTP    bool
	jsonColumns bool
	goal        float64
}

func (c insertCase) name() string {
	if c.note == "" {
		return c.String()
	}
	return c.String() + ", " + c.note
}

// start sets up both contestants.
func (c insertCase) start(t *trial) (f feed, ours, peer *contestant) {
	batch := rig.CollectorBatchItems
	if c.inFlight > 0 {
		batch = c.inFlight * c.withDefaults().items
	}
	f = feed{t.load(c.data, t.scaled(cmp.Or(c.total, 2*rig.CollectorBatchItems)), batch), c.inFlight}
	options := rig.SidecarOptions{Threads: c.threads, OverHTTP: c.overHTTP}
	if c.jsonColumns {
		options.Config = rig.JSONColumns
	}
	return f, t.sidecar(f, options), t.collector(f, rig.CollectorOptions{Threads: c.threads, OverHTTP: c.overHTTP, JSONColumns: c.jsonColumns})
}

func (c insertCase) run(s *Suite) {
	s.try(c.name(), func(t *trial) {
		_, ours, peer := c.start(t)
		t.race(ours, peer)
		t.compare(serviceCPU, ours, peer).Goal.Ratio = c.goal
		if c.inFlight > 0 || c.threads > 0 {
			t.compare(elapsed, ours, peer)
		}
	})
}

func insertSection(s *Suite) {
	for _, d := range mainData() {
		s.try(d.String(), func(t *trial) {
			f, ours, peer := insertCase{data: d, total: 8 * rig.CollectorBatchItems}.start(t)
			floor := t.floor(f.load)
			peers := []*contestant{peer, floor}
			if !d.corpus {
				roomy := t.collector(f, rig.CollectorOptions{GOGC: 400})
				roomy.name += ", GOGC=400"
				peers = slices.Insert(peers, 1, roomy)
			}
			t.race(append([]*contestant{ours}, peers...)...)
			row := t.compare(serviceCPU, ours, peer)
			row.Goal.Ratio, row.Bar = 8, "insert, "+d.signal
			for _, other := range peers[1:] {
				t.compare(serviceCPU, ours, other)
			}
		})
	}
	for _, signal := range mainSignals {
		insertCase{data: data{signal: signal, format: "json"}, total: 4 * rig.CollectorBatchItems, goal: 4}.run(s)
		insertCase{data: data{signal: signal, items: 50}, total: 4 * rig.CollectorBatchItems, goal: 4}.run(s)
		insertCase{data: data{signal: signal, items: 1}, total: rig.CollectorBatchItems, goal: 2}.run(s)
	}
	crowd := insertCase{note: "32 of 1 MB in flight", inFlight: 32, total: 64 * usualItems}
	s.try(crowd.name(), func(t *trial) {
		_, ours, peer := crowd.start(t)
		t.race(ours, peer)
		row := t.compare(peakMemory, ours, peer)
		row.Goal.Ratio, row.Bar = 4, "32 payloads of 1 MB in flight"
		t.compare(elapsed, ours, peer)
	})
}

// floor does only the work that no service can avoid, with stock libraries: it
// gunzips the payloads, and compresses their columns with LZ4.
func (t *trial) floor(l load) *contestant {
	db := t.server.NewDatabase(t)
	sample := l.firstBatch()
	t.deliver(rig.StartSidecar(t, db, rig.SidecarOptions{}), db, feed{load: sample})
	var columns []byte
	for _, table := range rig.ItemTables(db) {
		// Sorted rows would compress more easily than rows as they arrive.
		columns = append(columns, db.Query("SELECT * FROM "+table+" ORDER BY rand() FORMAT Native")...)
	}
	emptyTables(db)
	var reader gzip.Reader
	var compressor lz4.Compressor
	compressed := make([]byte, lz4.CompressBlockBound(mebibyte))
	return &contestant{name: "gunzip and LZ4 alone", round: func() figures {
		spent := t.stopwatch(os.Getpid())
		for _, payload := range sample.payloads {
			rig.Check(t, reader.Reset(bytes.NewReader(payload.Body)))
			_, err := io.Copy(io.Discard, &reader)
			rig.Check(t, err)
		}
		for block := range slices.Chunk(columns, mebibyte) {
			_, err := compressor.CompressBlock(block, compressed)
			rig.Check(t, err)
		}
		return figures{serviceCPU: spent() / float64(sample.items)}
	}}
}

// mappedSidecar runs the manual's example of a multi-tenant table.
func (t *trial) mappedSidecar(f feed) *contestant {
	example := func(name string) string {
		text, err := os.ReadFile(t.path("docs", "examples", name))
		rig.Check(t, err)
		return string(text)
	}
	return t.sidecar(f, rig.SidecarOptions{
		Config:    example("multi-tenant.yaml"),
		Constants: map[string]string{"projectId": "0b7e1c52-6f1d-4c0e-9a53-2d8f4e6a7b10", "retentionDate": "2099-01-31"},
	}, example("multi-tenant.sql"))
}

func matrixSection(s *Suite) {
	cases := []insertCase{{data: data{signal: otlpgen.Profiles}}, {data: data{signal: otlpgen.Profiles, format: "json"}}}
	for _, variant := range otlpgen.Variants[1:] {
		for _, signal := range mainSignals {
			// Data points carry no stack traces.
			if signal != otlpgen.Metrics || variant != otlpgen.StackTraces {
				cases = append(cases, insertCase{data: data{signal: signal, variant: variant}})
			}
		}
	}
	for _, encoding := range []string{"none", "deflate", "zstd", "snappy"} {
		cases = append(cases, insertCase{data: data{encoding: encoding}})
	}
	cases = append(cases,
		insertCase{data: data{format: "json", encoding: "none"}},
		insertCase{note: "ClickHouse over HTTP", overHTTP: true},
		insertCase{note: "JSON columns", jsonColumns: true},
		insertCase{data: data{signal: otlpgen.Logs}, note: "JSON columns", jsonColumns: true},
		insertCase{note: "1 thread", threads: 1, total: 8 * rig.CollectorBatchItems},
		insertCase{note: "2 threads", threads: 2, total: 8 * rig.CollectorBatchItems},
		insertCase{data: data{items: 100_000}, note: "57 MB", total: 100_000},
	)
	for _, inFlight := range []int{1, 100, 1000} {
		cases = append(cases, insertCase{
			data: data{items: 50}, note: fmt.Sprint(inFlight, " in flight"), inFlight: inFlight, total: min(200*inFlight, 50_000),
		})
	}
	for _, c := range cases {
		c.run(s)
	}
	s.try("traces, mapped table", func(t *trial) {
		f := feed{load: t.load(data{}, t.scaled(8*rig.CollectorBatchItems), 0)}
		mapped, plain := t.mappedSidecar(f), t.sidecar(f, rig.SidecarOptions{})
		plain.name = "default tables"
		t.race(mapped, plain)
		t.compare(serviceCPU, mapped, plain).Goal.Ratio = 1 / 1.3
	})
}
