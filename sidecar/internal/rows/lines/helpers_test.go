package lines

import (
	"crypto/rand"
	"math"
	"strings"
	"testing"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/testkit/chclient"
	"outrigger/sidecar/internal/testkit/chtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tableOf takes columns such as "a UInt8" and "b String DEFAULT 'x'".
func tableOf(columns ...string) *schema.Schema {
	table := &schema.Schema{Name: "t", TimeZone: "UTC"}
	for _, text := range columns {
		name, rest, _ := strings.Cut(text, " ")
		typ, expression, _ := strings.Cut(rest, " DEFAULT ")
		table.Columns = append(table.Columns, schema.Column{Name: name, Type: typ, DefaultExpression: expression})
	}
	return table
}

// A reading is what became of some lines.
type reading struct {
	ranges []rows.Range
	faults map[int]Fault
	err    error
}

func inputFor(faults map[int]Fault, columns []string) Input {
	return Input{Columns: columns, MaxRows: math.MaxInt32, MaxOutputBytes: 64 << 20, MaxPartitions: 1000, Reject: func(row int, fault Fault) error {
		faults[row] = fault
		return nil
	}}
}

func read(t testing.TB, l *Layout, text string, columns ...string) reading {
	account := memory.NewBudget(256 << 20).Open()
	t.Cleanup(account.Close)
	result := reading{faults: map[int]Fault{}}
	segments, err := l.Read([]byte(text), account, inputFor(result.faults, columns))
	result.err = err
	for _, segment := range segments {
		result.ranges = append(result.ranges, rows.Range{Segment: segment, To: segment.Rows()})
	}
	return result
}

// A liveTable is the table t on a real server.
type liveTable struct {
	*chtest.DB
	t        *testing.T
	client   *clickhouse.Client
	layout   *Layout
	settings map[string]string
}

func create(t *testing.T, columns, clauses string, settings map[string]string) *liveTable {
	t.Helper()
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE t (" + columns + ") ENGINE = MergeTree " + clauses + " SETTINGS allow_suspicious_low_cardinality_types = 1")
	client := chclient.Open(t, db.TCPURL())
	return &liveTable{db, t, client, must(NewLayout(must(catalog.New(client).Describe(t.Context(), "t")), settings)), settings}
}

func (l *liveTable) send(ranges []rows.Range) (rows.Format, clickhouse.Report) {
	l.t.Helper()
	body := must(rows.EncodeInMemory(func(w *rows.Writer) error { return l.layout.Encode(w, ranges) }))
	frozen := &rows.Frozen{Target: l.layout.Target(ranges), Token: rand.Text(), Body: body}
	if l.settings != nil {
		frozen.Target.Settings = l.settings
	}
	report, err := l.client.Insert(l.t.Context(), l.TCPAddr(), frozen)
	if err != nil {
		l.t.Fatalf("as %s: %v", frozen.Target.Format, err)
	}
	return frozen.Target.Format, report
}
