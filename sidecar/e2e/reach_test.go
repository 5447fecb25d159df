package e2e

import (
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"strings"
	"testing"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

func TestBehindAProxyThatDropsURLParameters(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	proxy := faultproxy.Start(t, faultproxy.StartNarrow(t, db.HTTPAddr()))
	s := serve(t, "http://"+proxy.Addr()+"/"+db.Name)

	s.rows("numbers", numbers(0, 10), outrigger.RowsOptions{Key: "a"}).want(t, 10)
	s.rows("numbers", numbers(0, 10), outrigger.RowsOptions{Key: "b"}).want(t, 10)
	if got := db.Count("numbers"); got != 20 {
		t.Errorf("equal rows under two keys left %d rows, want 20", got)
	}
	s.rows("numbers", []byte(`{"typo":1}`), plainRows).wantError(t, outrigger.Misconfigured, "typo")

	db.Exec("TRUNCATE numbers")
	for i, moment := range faultproxy.Moments {
		cut := proxy.CutNextInsert(moment)
		if v := s.rows("numbers", numbers(100*i, 100), plainRows); v.err != nil {
			t.Fatalf("cut %v: %v", moment, v.err)
		}
		<-cut
	}
	wantOnce(t, db, "numbers", "n", 100*len(faultproxy.Moments))
	s.otlp(numberedLogs(0, 50, 1), outrigger.InsertOptions{}).want(t, 50)
}

func TestPastedURLs(t *testing.T) {
	t.Parallel()
	server := chtest.Start(t, chtest.Options{})
	dead := fmt.Sprint("127.0.0.1:", chtest.FreePort(t))
	for i, url := range []string{
		server.TCPURL() + "?dial_timeout=10s&compress=lz4&async_insert=true&enable_json_type=1",
		server.HTTPURL() + "?request_timeout=60000&compression_request=true&clickhouse_setting_wait_for_async_insert=0",
		"tcp://" + dead + ",tcp://" + server.TCPAddr() + "?database=otel",
	} {
		serve(t, url).otlp(numberedLogs(10*i, 10, 1), outrigger.InsertOptions{}).want(t, 10)
	}
	if got := server.Count("otel.otel_logs"); got != 30 {
		t.Errorf("the URLs' database has %d rows, want 30", got)
	}
}

func TestACertificateFileCanHoldItsKey(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, address string) {
		db.Exec(numbersTable)
		files := faultproxy.NewCertificates(t, t.TempDir())
		s := newSidecar(t)
		both := s.writeFile("both.pem", string(must(os.ReadFile(files.CertFile)))+string(must(os.ReadFile(files.KeyFile))))
		s.start("--clickhouse", faultproxy.StartTLS(t, address, files.Server).URL(url)+"?secure=true", "--ca-file", files.CAFile, "--cert-file", both)
		s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
	})
}

func TestTheEnvironmentNamesAProxy(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = db.HTTPAddr() }})
	t.Cleanup(proxy.Close)
	// Nothing listens there. Like 127.0.0.1 it means this machine, but it is not exempt from proxies.
	s := newSidecar(t, "--clickhouse", fmt.Sprintf("http://0.0.0.0:%d/%s", chtest.FreePort(t), db.Name))
	command := s.command()
	command.Env = append(os.Environ(), "HTTP_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
	s.run(command)
	s.rows("numbers", numbers(0, 1), plainRows).want(t, 1)
}

func TestAProfileChangesNeitherTablesNorInserts(t *testing.T) {
	t.Parallel()
	var users []chtest.User
	for name, value := range map[string]int{"use_query_cache": 1, "limit": 10, "max_result_rows": 10, "data_type_default_nullable": 1} {
		users = append(users, chtest.User{Name: name + "_user", Grants: []string{"GRANT ALL ON *.*"}, Profile: fmt.Sprintf("<%s>%d</%[1]s>", name, value)})
	}
	users = append(users, chtest.User{
		Name: "fixed_limit", Grants: []string{"GRANT ALL ON *.*"}, Profile: "<limit>10</limit><constraints><limit><readonly/></limit></constraints>",
	})
	server := chtest.Start(t, chtest.Options{Users: users})
	for _, user := range users {
		for protocol, url := range server.URLs() {
			t.Run(user.Name+" over "+protocol, func(t *testing.T) {
				database := user.Name + "_" + protocol
				s := serve(t, user.As(strings.TrimSuffix(url, server.Name)+database))
				s.otlp(numberedLogs(0, 50, 1), outrigger.InsertOptions{}).want(t, 50)
				if got := server.Count("system.columns WHERE type LIKE 'Nullable%' AND database = '" + database + "'"); got != 0 {
					t.Errorf("%d columns are Nullable", got)
				}
			})
		}
	}
}

func TestAColumnInMidRenameCostsNoRows(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec(numbersTable+deduplicated, "ALTER TABLE numbers ADD COLUMN old UInt8")
		s := serve(t, url, "--max-wait", "100ms")
		renamed, keyed := []byte(`{"n":0,"new":1}`), outrigger.RowsOptions{Key: "k"}
		s.rows("numbers", renamed, keyed).wantError(t, outrigger.Misconfigured, `"new"`)
		s.rows("numbers", append(numbers(1, 1), renamed...), outrigger.RowsOptions{SkipBadRows: true}).wantSkipped(t, 1, 1)

		// A queued call is kept aside, and holds up no later one.
		queued := outrigger.RowsOptions{Ack: outrigger.Queued}
		s.rows("numbers", renamed, queued)
		s.rows("numbers", numbers(2, 1), queued)
		eventually(t, "the later call to land", func() bool { return db.Count("numbers") == 2 })

		db.Exec("ALTER TABLE numbers RENAME COLUMN old TO new")
		s.rows("numbers", renamed, keyed).want(t, 1)
		wantOnce(t, db, "numbers", "n", 3)
	})
}

func TestAHostsAsyncSettingsAreHarmless(t *testing.T) {
	overBoth(t, func(t *testing.T, db *chtest.DB, url, _ string) {
		db.Exec(numbersTable + deduplicated + ", async_insert = 1")
		settings := map[string]string{"async_insert": "1", "wait_for_async_insert": "0", "async_insert_max_data_size": "10485760"}
		serve(t, url).rows("numbers", numbers(0, 10), outrigger.RowsOptions{Settings: settings}).want(t, 10)
		wantOnce(t, db, "numbers", "n", 10)
	})
}
