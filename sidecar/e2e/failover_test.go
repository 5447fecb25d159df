package e2e

import (
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

func TestInsertsFindTheAddressThatHasTheirTable(t *testing.T) {
	t.Parallel()
	first, second := chtest.Start(t, chtest.Options{}), chtest.Start(t, chtest.Options{})
	for _, protocol := range []string{"tcp", "http"} {
		here, there := createNumbers(first.DB, protocol+"_here", 1)[0], createNumbers(second.DB, protocol+"_there", 1)[0]
		url, address := reach(first.DB, protocol)
		_, spare := reach(second.DB, protocol)
		proxy := faultproxy.Start(t, address)
		s := serve(t, strings.Replace(url, address, proxy.Addr()+","+spare, 1))
		for i := range 3 {
			s.rows(there, numbers(i, 1), plainRows).want(t, 1)
			s.rows(here, numbers(i, 1), plainRows).want(t, 1)
		}
		// After a failure the second address comes first, and lacks the table.
		proxy.CutNextInsert(faultproxy.BeforeRequest)
		s.rows(here, numbers(3, 1), plainRows).want(t, 1)
		s.rows("nowhere", numbers(0, 1), plainRows).wantError(t, outrigger.Misconfigured, "nowhere")
		wantOnce(t, first.DB, here, "n", 4)
		wantOnce(t, second.DB, there, "n", 3)
	}
}

func TestAnAddressThatLackedTheTableIsTriedAgain(t *testing.T) {
	t.Parallel()
	first, second := chtest.Start(t, chtest.Options{}), chtest.Start(t, chtest.Options{})
	table := createNumbers(first.DB, "late", 1)[0]
	proxy := faultproxy.Start(t, first.TCPAddr())
	s := serve(t, strings.Replace(first.TCPURL(), first.TCPAddr(), proxy.Addr()+","+second.TCPAddr(), 1))
	s.rows(table, numbers(0, 1), plainRows).want(t, 1)

	refusals := func() int { return second.Int("SELECT sum(value) FROM system.errors WHERE name = 'UNKNOWN_TABLE'") }
	before := refusals()
	proxy.Refuse()
	result := later(func() verdict { return s.rows(table, numbers(1, 1), outrigger.RowsOptions{Timeout: 15 * time.Second}) })
	eventually(t, "the second address to lack the table", func() bool { return refusals() > before })
	createNumbers(second.DB, "late", 1)
	result().want(t, 1)
	wantOnce(t, second.DB, table, "n", 1)
}
