package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// meet stores the row 0 in each table, so that the sidecar knows their schemas.
func (s *sidecar) meet(tables ...string) {
	s.t.Helper()
	for _, v := range s.together(len(tables), func(i int) (*outrigger.Pending, error) {
		return s.InsertRows(s.t.Context(), tables[i], outrigger.Lines(numbers(0, 1)), plainRows)
	}) {
		v.want(s.t, 1)
	}
}

func TestTablesWhoseInsertsHangLeaveRoomForAnother(t *testing.T) {
	t.Parallel()
	// Three inserts for each of five tables stay under the 16 that an address may have in all.
	const insertsEach = 3
	for _, hungTables := range []int{2, 5} {
		t.Run(fmt.Sprint(hungTables, " tables"), func(t *testing.T) {
			overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
				db.Exec(numbersTable)
				tables := createNumbers(db, "hung_", hungTables)
				proxy := faultproxy.Start(t, address)
				s := serve(t, proxy.URL(url), "--max-wait", "50ms")
				hold := proxy.HoldInserts("hung_")
				var hung []*outrigger.Pending
				for n := range insertsEach {
					for _, table := range tables {
						alone := outrigger.RowsOptions{DedupToken: fmt.Sprint(n), Timeout: 10 * time.Minute}
						hung = append(hung, must(s.InsertRows(t.Context(), table, outrigger.Lines(numbers(n, 1)), alone)))
					}
				}
				eventually(t, "inserts to hang", func() bool { return hold.Caught() >= min(hungTables, 4) })

				s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
				eventually(t, "a warning that names a hung table", func() bool { return s.hasWarnedOf("hung_") })
				s.rows("numbers", numbers(1, 1), plainRows).want(t, 1)

				hold.Release()
				for _, pending := range hung {
					await(pending, nil).want(t, 1)
				}
				for _, table := range tables {
					wantOnce(t, db, table, "n", insertsEach)
				}
			})
		})
	}
}

func TestACallOfWhichNothingWasSentIsNotInDoubt(t *testing.T) {
	t.Parallel()
	// With max-inserts at 1, an address has at most four inserts.
	const calls = 8
	for name, tableCount := range map[string]int{"behind its own table": 1, "behind other tables": calls} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := chtest.Shared(t)
			tables := createNumbers(db, "hung_", tableCount)
			proxy := faultproxy.Start(t, db.TCPAddr())
			s := serve(t, proxy.URL(db.TCPURL()), "--max-inserts", "1", "--max-wait", "50ms")
			s.meet(tables...)
			hold := proxy.HoldInserts("hung_")
			// A client would stop listening at its timeout, and then be in doubt whatever the sidecar says.
			conn, _ := s.dial()
			for n := 1; n <= calls; n++ {
				row := numbers(n, 1)
				conn.send(protocol.Header{
					Type: protocol.TypeInsertRows, ID: uint32(n), Table: tables[n%tableCount], Size: len(row), TimeoutMs: 3000,
					Key: fmt.Sprint(n), DedupToken: fmt.Sprint(n),
				}, row)
			}
			_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
			var unsent []string
			for len(unsent) < calls-hold.Caught() {
				frame, err := conn.reader.Next()
				if err != nil {
					t.Fatalf("%d of %d calls were sent, and only %d were told that they were not: %v", hold.Caught(), calls, len(unsent), err)
				}
				if frame.Error != nil && (frame.Error.Code == protocol.Unavailable || frame.Error.Code == protocol.Busy) {
					unsent = append(unsent, fmt.Sprint(frame.ID))
				}
			}
			if len(unsent) == 0 {
				t.Fatal("every call was sent")
			}

			hold.Release()
			s.meet(tables...)
			if rows := db.Count("merge('^hung_') WHERE n IN (" + strings.Join(unsent, ",") + ")"); rows > 0 {
				t.Errorf("%d calls were written after all", rows)
			}
		})
	}
}

func TestConnectionsToAnAddressAreBounded(t *testing.T) {
	const tableCount, tenantCount, bound = 300, 500, 4*4 + 16
	patient := outrigger.RowsOptions{Timeout: 5 * time.Minute}
	crowded := chtest.Shared(t)
	tables := createNumbers(crowded, "numbers_", tableCount)
	wantBounded := func(t *testing.T, proxy *faultproxy.Proxy, verdicts []verdict) {
		t.Helper()
		if peak := proxy.PeakConnections(); peak > bound {
			t.Errorf("%d connections were open at once, and the bound is %d", peak, bound)
		}
		for _, v := range verdicts {
			v.want(t, 1)
		}
	}
	for _, protocol := range []string{"tcp", "http"} {
		t.Run("many tables over "+protocol, func(t *testing.T) {
			url, address := reach(crowded, protocol)
			proxy := faultproxy.Start(t, address)
			s := serve(t, proxy.URL(url))
			before := crowded.Count("merge('^numbers_')")
			wantBounded(t, proxy, s.together(tableCount, func(i int) (*outrigger.Pending, error) {
				return s.InsertRows(t.Context(), tables[i], outrigger.Lines(numbers(before+i, 1)), patient)
			}))
			wantOnce(t, crowded, "merge('^numbers_')", "n", before+tableCount)
		})
		t.Run("many tenants over "+protocol, func(t *testing.T) {
			// A native connection belongs to one database, so not all tenants can share theirs.
			databases := make([]*chtest.DB, 50)
			for i := range databases {
				databases[i] = chtest.Shared(t)
				databases[i].Exec(numbersTable)
			}
			_, address := reach(databases[0], protocol)
			proxy := faultproxy.Start(t, address)
			config := []byte("tenants:\n")
			for i := range tenantCount {
				url, _ := reach(databases[i%len(databases)], protocol)
				config = fmt.Appendf(config, "  t%d:\n    clickhouse: %s\n", i, proxy.URL(url))
			}
			s := newSidecar(t)
			s.start("--config", s.writeConfig(string(config)))
			wantBounded(t, proxy, s.together(tenantCount, func(i int) (*outrigger.Pending, error) {
				options := patient
				options.Tenant = fmt.Sprint("t", i)
				return s.InsertRows(t.Context(), "numbers", outrigger.Lines(numbers(i, 1)), options)
			}))
			for _, db := range databases {
				wantOnce(t, db, "numbers", "n", tenantCount/len(databases))
			}
		})
	}
}
