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

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
	"outrigger/sidecar/internal/testkit/frozen"
)

func TestACutConnectionEndsInOneCopyOfTheRows(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		const rows = 20_000
		w.Exec(frozen.NumbersTable)
		proxy, stored := faultproxy.Start(t, w.address), 0
		for _, streamed := range []bool{true, false} {
			client := openWith(t, Options{URL: proxy.URL(w.url), StreamedInserts: streamed})
			for _, moment := range faultproxy.Moments {
				for _, batch := range frozen.Numbers(rows)[:2] {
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
		w.Exec(frozen.NumbersTable)
		proxy := faultproxy.Start(t, w.address)
		client := open(t, proxy.URL(w.url))
		for range 5 {
			for _, batch := range frozen.Numbers(1) {
				mustInsert(t, client, batch)
				proxy.CutAll()
			}
			_, err := client.Query(t.Context(), Query{SQL: "DESCRIBE numbers"})
			equal(t, "error", err, nil)
			proxy.CutAll()
		}
		equal(t, "rows", w.Count("numbers"), 15)
	})
}

func TestAConnectionIsReusedUntilClose(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable)
		proxy := faultproxy.Start(t, w.address)
		client := open(t, proxy.URL(w.url))
		for _, batch := range frozen.Numbers(1) {
			mustInsert(t, client, batch)
		}
		for range 3 {
			equal(t, "error", client.Exec(t.Context(), Statement{SQL: "SYSTEM FLUSH LOGS"}), nil)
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
		client.pool.idle.timeout = time.Millisecond
		_, err := client.Version(t.Context())
		equal(t, "error", err, nil)
		eventually(t, "the connection is closed", func() bool { return proxy.Connections() == 0 })
	})
}

func TestAFrozenServerHoldsNoCallAndSurvivesIt(t *testing.T) {
	server := chtest.Start(t, chtest.Options{})
	server.Exec(frozen.NumbersTable)
	for _, w := range ways(server.DB) {
		client, batch := open(t, w.url), frozen.Numbers(1)[0]
		mustInsert(t, client, frozen.Numbers(1)[0])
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
		w.Exec(frozen.NumbersTable)
		dead, stalled := faultproxy.Start(t, w.address), faultproxy.Start(t, w.address)
		dead.Refuse()
		stalled.Stall()
		client := open(t, strings.Replace(w.url, w.address, dead.Addr()+","+stalled.Addr()+","+w.address, 1))
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := client.Query(ctx, Query{SQL: "DESCRIBE numbers"})
		equal(t, "gave up", errors.Is(err, context.DeadlineExceeded), true)
		_, err = client.Query(t.Context(), Query{SQL: "DESCRIBE numbers"})
		equal(t, "error of the next call", err, nil)
		_, err = insert(t, client, frozen.Numbers(1)[0])
		wantError(t, err, Error{Class: Transient, Message: dead.Addr()})
	})
}

func TestTLSWithAPrivateCAAndAClientCertificate(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable)
		files := faultproxy.NewCertificates(t, t.TempDir())
		secure := faultproxy.StartTLS(t, w.address, files.Server).URL(w.url) + "?secure=true"
		client := openWith(t, Options{URL: secure, CAFile: files.CAFile, CertFile: files.CertFile, KeyFile: files.KeyFile})
		for _, batch := range frozen.Numbers(10) {
			mustInsert(t, client, batch)
		}
		mustInsert(t, openWith(t, Options{URL: secure + "&skip_verify=true", CertFile: files.CertFile, KeyFile: files.KeyFile}), frozen.Numbers(1)[0])
		for message, options := range map[string]Options{
			"unknown authority":  {URL: secure, CertFile: files.CertFile, KeyFile: files.KeyFile},
			"no PEM certificate": {URL: secure, CAFile: files.KeyFile},
			"client certificate": {URL: secure, CAFile: files.CAFile, CertFile: files.CertFile},
		} {
			_, err := insert(t, openWith(t, options), frozen.Numbers(1)[0])
			wantError(t, err, Error{Class: Setup, Message: message})
		}
		// The server's alert can lose a race with its reset, so not every attempt learns the cause.
		eventually(t, "the missing certificate is named", func() bool {
			_, err := openWith(t, Options{URL: secure, CAFile: files.CAFile}).Version(t.Context())
			return strings.Contains(err.Error(), "TLS failed: remote error: tls: certificate required")
		})
		equal(t, "rows", w.Count("numbers"), 31)
	})
}

func TestThePasswordFileCanBeRotated(t *testing.T) {
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{chtest.Writer}})
	for _, protocol := range []string{"http", "tcp"} { // a failed native login ends the embedded server
		w, file := ways(server.DB)[protocol], filepath.Join(t.TempDir(), "password")
		options := Options{URL: strings.Replace(w.url, "://", "://writer@", 1), PasswordFile: file}
		client := openWith(t, options)
		_, err := client.Version(t.Context())
		wantError(t, err, Error{Class: Setup, Message: "cannot read the ClickHouse password file"})
		equal(t, "error", os.WriteFile(file, []byte(byteOrderMark+chtest.Writer.Password+"\r\n \n"), 0o600), nil)
		_, err = client.Version(t.Context())
		equal(t, "error", err, nil)
		equal(t, "error", os.WriteFile(file, []byte("secret"), 0o600), nil)
		_, err = openWith(t, options).Version(t.Context())
		wantError(t, err, Error{Class: Setup, Code: int(proto.ErrAuthenticationFailed), Message: "writer"})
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
	db.Exec(frozen.NumbersTable)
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
	_, err := insert(t, open(t, address), frozen.Numbers(1)[0])
	wantError(t, err, Error{Class: Setup, Message: "OUTRIGGER_STREAMED_INSERTS=false"})
	client := openWith(t, Options{URL: address})
	mustInsert(t, client, frozen.Numbers(1)[0])
	for code, want := range map[int64]Error{
		413: {Class: TooLarge, Message: "413"},
		429: {Class: Transient},
		504: {Class: Transient, MaybeWritten: true},
		403: {Class: Setup},
		200: {Class: Setup, MaybeWritten: true, Message: "not ClickHouse's own"},
	} {
		status.Store(code)
		_, err := insert(t, client, frozen.Numbers(1)[0])
		wantError(t, err, want)
	}
	equal(t, "rows", db.Count("numbers"), 1)
}

func TestASettingThatTheServerLacksIsLeftOutIfOptional(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		settings := insertSettings(frozen.JSON("t"))
		settings[1].Key = "of_a_later_version"
		value, err := oneValue(open(t, w.url).query(t.Context(), &request{sql: "SELECT toString(getSetting('max_insert_block_size'))", settings: settings}))
		if err != nil || value != unlimitedRows {
			t.Errorf("got %v, %v", value, err)
		}
		// A misspelt pin would be left out too.
		names := sqltext.Each(pins, func(p pin) string { return sqltext.QuoteText(p.name) })
		equal(t, "known pins", w.Count("system.settings WHERE name IN ("+strings.Join(names, ",")+")"), len(pins))
	})
}
