package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

func TestACutConnectionEndsInOneCopyOfTheRows(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		const rows = 20_000
		w.Exec(numbersTable)
		proxy, stored := faultproxy.Start(t, w.address), 0
		for _, streamed := range []bool{true, false} {
			client := openWith(t, config.ClickHouse{URL: proxy.URL(w.url), StreamedInserts: streamed})
			for _, moment := range faultproxy.Moments {
				for _, batch := range numberBatches(rows)[:2] {
					name := fmt.Sprint(batch.Target.Format, " cut ", moment)
					cut := proxy.CutNextInsert(moment)
					_, err := insert(t, client, batch)
					<-cut
					failure, failed := errors.AsType[*Error](err)
					switch written := w.Count("numbers") - stored; {
					case !failed && moment == faultproxy.BeforeRequest:
						// To HTTP this looks like an idle connection that was closed.
					case !failed || failure.Class != Transient || moment != faultproxy.BeforeRequest && !failure.MaybeWritten:
						t.Errorf("%s: %+v", name, err)
					case moment <= faultproxy.BeforeCommit && written != 0, moment == faultproxy.AfterCommit && written != rows:
						t.Errorf("%s: %d rows are written", name, written)
					}
					eventually(t, "a retry succeeds", func() bool { _, err := insert(t, client, batch); return err == nil })
					stored += rows
					equal(t, name+": rows", w.Count("numbers"), stored)
				}
			}
		}
	})
}

func TestAnIdleConnectionThatWasClosedCostsNoAttempt(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(numbersTable)
		proxy := faultproxy.Start(t, w.address)
		client := open(t, proxy.URL(w.url))
		for range 5 {
			for _, batch := range numberBatches(1) {
				mustInsert(t, client, batch)
				proxy.CutAll()
			}
			_, err := client.Describe(t.Context(), "numbers")
			equal(t, "error", err, nil)
			proxy.CutAll()
		}
		equal(t, "rows", w.Count("numbers"), 15)
	})
}

func TestAConnectionIsReusedUntilClose(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(numbersTable)
		proxy := faultproxy.Start(t, w.address)
		client := open(t, proxy.URL(w.url))
		for _, batch := range numberBatches(1) {
			mustInsert(t, client, batch)
		}
		for range 3 {
			equal(t, "error", client.Exec(t.Context(), "SYSTEM FLUSH LOGS"), nil)
		}
		equal(t, "connections", proxy.Connections(), 1)
		client.Close()
		eventually(t, "the connection is closed", func() bool { return proxy.Connections() == 0 })
	})
}

func TestAnIdleConnectionIsReaped(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		proxy := faultproxy.Start(t, w.address)
		client := open(t, proxy.URL(w.url))
		switch transport := client.transport.(type) {
		case *nativeTransport:
			transport.idleTimeout = time.Millisecond
		case *httpTransport:
			transport.connections.IdleConnTimeout = time.Millisecond
		}
		_, err := client.Version(t.Context())
		equal(t, "error", err, nil)
		eventually(t, "the connection is closed", func() bool { return proxy.Connections() == 0 })
	})
}

func TestAFrozenServerHoldsNoCallAndSurvivesIt(t *testing.T) {
	server := chtest.Start(t, chtest.Options{})
	server.Exec(numbersTable)
	for _, w := range ways(server.DB) {
		client, batch := open(t, w.url), numberBatches(1)[0]
		mustInsert(t, client, numberBatches(1)[0])
		server.Stop()
		eventually(t, "the signal has taken effect", func() bool {
			_, err := open(t, server.HTTPURL()).queryAt(t.Context(), server.HTTPAddr(), &request{sql: "SELECT '1'", timeout: 300 * time.Millisecond})
			return err != nil
		})
		for range 2 { // on the idle connection, then on a new one
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			_, err := client.Insert(ctx, w.address, batch)
			cancel()
			wantError(t, err, Error{Class: Transient, Message: "no answer in time"})
		}
		_, err := client.queryAt(t.Context(), w.address, &request{sql: "SELECT '1'", timeout: 100 * time.Millisecond})
		wantError(t, err, Error{Class: Transient, Message: "no answer in time"})
		server.Continue()
		eventually(t, "a retry succeeds", func() bool { _, err := insert(t, client, batch); return err == nil })
	}
	equal(t, "rows", server.Count("numbers"), 4)
}

func TestQueriesFailOverAndInsertsDoNot(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(numbersTable)
		dead, stalled := faultproxy.Start(t, w.address), faultproxy.Start(t, w.address)
		dead.Refuse()
		stalled.Stall()
		client := open(t, strings.Replace(w.url, w.address, dead.Addr()+","+stalled.Addr()+","+w.address, 1))
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := client.Describe(ctx, "numbers")
		equal(t, "gave up", errors.Is(err, context.DeadlineExceeded), true)
		_, err = client.Describe(t.Context(), "numbers")
		equal(t, "error of the next call", err, nil)
		_, err = insert(t, client, numberBatches(1)[0])
		wantError(t, err, Error{Class: Transient, Message: dead.Addr()})
	})
}

func TestTLSWithAPrivateCAAndAClientCertificate(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(numbersTable)
		files := faultproxy.NewCertificates(t, t.TempDir())
		secure := faultproxy.StartTLS(t, w.address, files.Server).URL(w.url) + "?secure=true"
		client := openWith(t, config.ClickHouse{URL: secure, CAFile: files.CAFile, CertFile: files.CertFile, KeyFile: files.KeyFile})
		for _, batch := range numberBatches(10) {
			mustInsert(t, client, batch)
		}
		mustInsert(t, openWith(t, config.ClickHouse{URL: secure + "&skip_verify=true", CertFile: files.CertFile, KeyFile: files.KeyFile}), numberBatches(1)[0])
		for message, cfg := range map[string]config.ClickHouse{
			"unknown authority":  {URL: secure, CertFile: files.CertFile, KeyFile: files.KeyFile},
			"no PEM certificate": {URL: secure, CAFile: files.KeyFile},
			"client certificate": {URL: secure, CAFile: files.CAFile, CertFile: files.CertFile},
		} {
			_, err := insert(t, openWith(t, cfg), numberBatches(1)[0])
			wantError(t, err, Error{Class: Setup, Message: message})
		}
		// The server's alert can lose a race with its reset, so not every attempt learns the cause.
		eventually(t, "the missing certificate is named", func() bool {
			_, err := openWith(t, config.ClickHouse{URL: secure, CAFile: files.CAFile}).Version(t.Context())
			return strings.Contains(err.Error(), "TLS failed: remote error: tls: certificate required")
		})
		equal(t, "rows", w.Count("numbers"), 31)
	})
}

func TestThePasswordFileCanBeRotated(t *testing.T) {
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{writer}})
	for _, protocol := range []string{"http", "tcp"} { // a failed native login ends the embedded server
		w, file := ways(server.DB)[protocol], filepath.Join(t.TempDir(), "password")
		cfg := config.ClickHouse{URL: strings.Replace(w.url, "://", "://writer@", 1), PasswordFile: file}
		client := openWith(t, cfg)
		_, err := client.Version(t.Context())
		wantError(t, err, Error{Class: Setup, Message: "cannot read the ClickHouse password file"})
		equal(t, "error", os.WriteFile(file, []byte(byteOrderMark+writer.Password+"\r\n \n"), 0o600), nil)
		_, err = client.Version(t.Context())
		equal(t, "error", err, nil)
		equal(t, "error", os.WriteFile(file, []byte("secret"), 0o600), nil)
		_, err = openWith(t, cfg).Version(t.Context())
		wantError(t, err, Error{Class: Setup, Code: 516, Message: "writer"})
	}
}

// gateway stands for an HTTP proxy. It passes each insert to handle, and queries to ClickHouse.
func gateway(t *testing.T, db *chtest.DB, handle func(http.ResponseWriter, *http.Request, http.Handler)) string {
	backend := http.StripPrefix("/clickhouse", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: db.HTTPAddr()}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("query") {
			handle(w, r, backend)
		} else {
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL + "/clickhouse?database=" + db.Name
}

func TestBehindAnHTTPProxy(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec(numbersTable)
	var status atomic.Int64
	address := gateway(t, db, func(w http.ResponseWriter, r *http.Request, backend http.Handler) {
		switch {
		case r.ContentLength < 0:
			w.WriteHeader(http.StatusLengthRequired)
		case status.Load() == 0:
			backend.ServeHTTP(w, r)
		default:
			_ = r.ParseForm()
			if status.Load() != http.StatusRequestEntityTooLarge {
				_, _ = httputil.DumpRequest(r, true)
			}
			w.WriteHeader(int(status.Load()))
		}
	})
	_, err := insert(t, open(t, address), numberBatches(1)[0])
	wantError(t, err, Error{Class: Setup, Message: "OUTRIGGER_STREAMED_INSERTS=false"})
	client := openWith(t, config.ClickHouse{URL: address})
	mustInsert(t, client, numberBatches(1)[0])
	for code, want := range map[int64]Error{
		413: {Class: TooLarge, Message: "413"},
		429: {Class: Transient},
		504: {Class: Transient, MaybeWritten: true},
		403: {Class: Setup},
		200: {Class: Setup, MaybeWritten: true, Message: "not ClickHouse's own"},
	} {
		status.Store(code)
		_, err := insert(t, client, numberBatches(1)[0])
		wantError(t, err, want)
	}
	equal(t, "rows", db.Count("numbers"), 1)
}

func TestASettingThatTheServerLacksIsLeftOutIfOptional(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		settings := append(pinnedSettings(jsonBatch("t")), plainAnswers...)
		settings[0].Key = "of_a_later_version"
		row, err := oneRow(open(t, w.url).query(t.Context(), &request{sql: "SELECT toString(getSetting('max_insert_block_size'))", settings: settings}))
		if err != nil || row[0] != unlimitedRows {
			t.Errorf("got %v, %v", row, err)
		}
		// A misspelt pin would be left out too.
		names := mapped(pins, func(p pin) string { return sqltext.QuoteText(p.name) })
		equal(t, "known pins", w.Count("system.settings WHERE name IN ("+strings.Join(names, ",")+")"), len(pins))
	})
}
