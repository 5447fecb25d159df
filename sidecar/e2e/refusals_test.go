package e2e

import (
	"fmt"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
)

// A lateRefusal is a row that ClickHouse parses, and refuses only when it writes the row's partition.
// By then it has committed the insert's earlier partitions.
type lateRefusal struct {
	name, columns, engine string
	good, bad             string
}

var lateRefusals = []lateRefusal{
	{"a sign of 0", "v Int8", "CollapsingMergeTree(v)", "1", "0"},
	{"a vector of the wrong length", "v Array(Float32), INDEX i v TYPE vector_similarity('hnsw', 'L2Distance', 2)", "MergeTree", "[1,2]", "[1,2,3]"},
	{"a bad sumMap value", "v SimpleAggregateFunction(sumMap, Tuple(Array(UInt8), Array(UInt64)))", "AggregatingMergeTree", "[[1],[1]]", "[[1,2],[1]]"},
}

// partitionKeys each put the days 0, 1 and 2 in three partitions.
var partitionKeys = map[string]string{
	"by day":               "toDate(day)",
	"by a hash":            "cityHash64(toString(day), 'salt')",
	"by a tuple":           "(day % 2, intDiv(day, 2))",
	"by a computed column": "shelf",
}

// create makes the table anew. It does not merge, as that would fold a second copy into the first.
func (r lateRefusal) create(db *chtest.DB, table, partitionKey, settings string) {
	db.Exec(fmt.Sprintf("CREATE TABLE %s (n UInt64, day UInt16, shelf UInt32 MATERIALIZED day * 7, %s) ENGINE = %s PARTITION BY %s ORDER BY n%s",
		table, r.columns, r.engine, partitionKey, settings), "SYSTEM STOP MERGES "+table)
}

// threeDays returns the rows 3*call, 3*call+1 and 3*call+2, one for each day.
func (r lateRefusal) threeDays(call int, lastIsBad bool) (lines []byte) {
	for day := range 3 {
		value := r.good
		if lastIsBad && day == 2 {
			value = r.bad
		}
		lines = fmt.Appendf(lines, `{"n":%d,"day":%d,"v":%s}`+"\n", 3*call+day, day, value)
	}
	return lines
}

const (
	// badCall is the one of callsInBatch whose last row is refused.
	callsInBatch, badCall = 5, 2
	neighboursRows        = 3 * (callsInBatch - 1)
)

// wantTrueRefusal checks the verdicts of a batch against the table.
func wantTrueRefusal(t *testing.T, db *chtest.DB, table string, verdicts []verdict) {
	t.Helper()
	fault := verdicts[badCall].wantError(t, outrigger.Rejected)
	if stored := db.Count(fmt.Sprintf("%s WHERE intDiv(n, 3) = %d", table, badCall)); stored != fault.Written {
		t.Fatalf("the error says that %d rows were written, and %d are stored", fault.Written, stored)
	}
	if fault.Row != 0 && fault.Row != 3 {
		t.Errorf("the error blames row %d", fault.Row)
	}
	wantOnce(t, db, table, "n", neighboursRows+fault.Written)
	wantNeighboursServed(t, verdicts)
}

func wantNeighboursServed(t *testing.T, verdicts []verdict) {
	t.Helper()
	for call, v := range verdicts {
		if call != badCall {
			v.want(t, 3)
		}
	}
}

var windows = map[string]string{"with a window": deduplicated, "without a window": ""}

func TestARowThatIsRefusedAfterParsingLeavesTrueVerdicts(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		s := serve(t, url)
		tables := 0
		try := func(name string, refusal lateRefusal, partitionKey, window string) {
			sendBatch := func(skipBadRows bool) (table string, verdicts []verdict) {
				tables++
				table = fmt.Sprint("t", tables)
				refusal.create(db, table, partitionKey, window)
				return table, s.together(callsInBatch, func(call int) (*outrigger.Pending, error) {
					options := outrigger.RowsOptions{Key: fmt.Sprint(call), SkipBadRows: skipBadRows}
					return s.InsertRows(t.Context(), table, outrigger.Lines(refusal.threeDays(call, call == badCall)), options)
				})
			}
			t.Run(name+", skipped", func(t *testing.T) {
				table, verdicts := sendBatch(true)
				wantOnce(t, db, table, "n", neighboursRows+2)
				verdicts[badCall].wantSkipped(t, 2, 2)
				wantNeighboursServed(t, verdicts)
			})
			t.Run(name+", refused and resent", func(t *testing.T) {
				table, verdicts := sendBatch(false)
				wantTrueRefusal(t, db, table, verdicts)
				again := outrigger.RowsOptions{Key: fmt.Sprint(badCall), SkipBadRows: true}
				v := s.together(1, func(int) (*outrigger.Pending, error) {
					return s.InsertRows(t.Context(), table, outrigger.Lines(refusal.threeDays(badCall, true)), again)
				})[0]
				// The first send may have stored both good rows.
				v.Duplicate = false
				v.wantSkipped(t, 2, 2)
				wantOnce(t, db, table, "n", neighboursRows+2)
			})
		}
		for windowName, window := range windows {
			for _, refusal := range lateRefusals[1:] {
				try(refusal.name+", "+windowName, refusal, partitionKeys["by day"], window)
			}
			for keyName, key := range partitionKeys {
				try(lateRefusals[0].name+", "+keyName+", "+windowName, lateRefusals[0], key, window)
			}
		}
	})
}

func TestALogThatIsRefusedAfterParsingLeavesTrueVerdicts(t *testing.T) {
	t.Parallel()
	const config = "mappings: [{table: t, signal: logs, columns: {n: log.attributes.n, day: log.attributes.day, v: log.attributes.v}}]"
	sign := lateRefusals[0]
	for windowName, window := range windows {
		for keyName, key := range partitionKeys {
			t.Run(keyName+", "+windowName, func(t *testing.T) {
				s := openStore(t, config)
				sign.create(s.db, "t", key, window)
				var payloads []outrigger.Payload
				for call := range callsInBatch {
					payloads = append(payloads, logsWithAttributes(sign.threeDays(call, call == badCall)))
				}
				wantTrueRefusal(t, s.db, "t", s.send(payloads...))
			})
		}
	}
}
