package e2e

import (
	"fmt"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// commentColumn shows the log_comment with which each row was inserted.
const commentColumn = "comment String DEFAULT toString(getSetting('log_comment'))"

func commented(text string) map[string]string { return map[string]string{"log_comment": text} }

func TestInsertsShareABatchOnlyWithEqualSettings(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		s := serveWith(t, url, "settings: {log_comment: file}")
		s.otlp(numberedLogs(0, 1, 1), outrigger.InsertOptions{}).want(t, 1)
		db.Exec("ALTER TABLE otel_logs ADD COLUMN "+commentColumn, "TRUNCATE otel_logs")
		for i, settings := range []map[string]string{nil, commented("it's"), nil, commented("it's")} {
			s.otlp(numberedLogs(i, 1, 1), outrigger.InsertOptions{Settings: settings, Ack: outrigger.Queued}).want(t, 1)
		}
		eventually(t, "the queue to drain", func() bool { return db.Count("otel_logs") == 4 })
		if got := db.Query("SELECT comment FROM otel_logs ORDER BY Body FORMAT Values"); got != `('file'),('it\'s'),('file'),('it\'s')` {
			t.Fatalf("the rows were inserted with %s", got)
		}
		unsafe := outrigger.InsertOptions{Settings: map[string]string{"insert_deduplicate": "0"}}
		s.otlp(numberedLogs(0, 1, 1), unsafe).wantError(t, outrigger.Misconfigured, "insert_deduplicate")
	})
}

func TestAFrozenBatchKeepsTheSettingsOfItsFile(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE numbers (n UInt64, " + commentColumn + ") ENGINE = MergeTree ORDER BY n" + deduplicated)
	proxy := faultproxy.Start(t, db.TCPAddr())
	s := serveWith(t, proxy.URL(db.TCPURL()), "tables: {numbers: {settings: {log_comment: before}}}")
	cut := proxy.CutNextInsert(faultproxy.BeforeCommit)
	must(s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(0, 10)), plainRows))
	<-cut
	proxy.Refuse()
	s.process.Kill()
	proxy.Resume()
	s.start()
	eventually(t, "the batch to land", func() bool { return db.Count("numbers") == 10 })
	wantOnce(t, db, "numbers WHERE comment = 'before'", "n", 10)
}

func TestQueuedCallsWaitOutABadSettingOfTheFile(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	for i, fault := range []string{"insert_qorum: 2", "max_threads: many", "insert_null_as_default: perhaps"} {
		table := createNumbers(db, fmt.Sprint("t", i), 1)[0]
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			s := serveWith(t, db.TCPURL(), "max-wait: 100ms\nsettings: {"+fault+"}")
			s.rows(table, numbers(0, 1), outrigger.RowsOptions{Ack: outrigger.Queued, Settings: commented("sound")}).want(t, 1)
			s.rows(table, numbers(1, 1), outrigger.RowsOptions{Ack: outrigger.Queued}).want(t, 1)
			s.rows(table, numbers(9, 1), plainRows).wantError(t, outrigger.Misconfigured)

			s.writeConfig("max-wait: 100ms\nsettings: {insert_quorum: 0}")
			eventually(t, "the waiting calls to land", func() bool { return db.Count(table) == 2 })

			// A call's own fault is still its own, and holds up no other.
			for _, own := range []map[string]string{{"insert_qorum": "2"}, {"max_threads": "many"}, {"insert_null_as_default": "perhaps"}} {
				s.rows(table, numbers(9, 1), outrigger.RowsOptions{Ack: outrigger.Queued, Settings: own}).want(t, 1)
			}
			s.rows(table, numbers(2, 1), outrigger.RowsOptions{Ack: outrigger.Queued}).want(t, 1)
			eventually(t, "the queue to drain", func() bool { return db.Count(table+" WHERE n = 2") == 1 })
			wantOnce(t, db, table, "n", 3)
		})
	}
}
