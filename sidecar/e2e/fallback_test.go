package e2e

import (
	"bytes"
	"context"
	"io"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	outrigger "outrigger/clients/go"
	"outrigger/clients/go/clickhouse"
	"outrigger/sidecar/internal/testkit/chtest"
)

// withFallback returns a sidecar that is not yet started, whose client has a fallback.
func withFallback(t *testing.T, fallback outrigger.Fallback, args ...string) *sidecar {
	s := newSidecar(t, args...)
	s.Client = outrigger.New(outrigger.Options{Socket: s.socket(), Fallback: fallback, Breaker: outrigger.Breaker{Failures: 1000}})
	t.Cleanup(func() { _ = s.Close(context.Background()) })
	return s
}

func TestTheFallbackStoresWhatWasSentOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	open := func(address string) clickhouse.Conn {
		conn := must(driver.Open(must(driver.ParseDSN(address))))
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	for name, connect := range map[string]func(*chtest.DB) clickhouse.Conn{
		"clickhouse-go":           func(db *chtest.DB) clickhouse.Conn { return open(db.TCPURL()) },
		"clickhouse-go over HTTP": func(db *chtest.DB) clickhouse.Conn { return open(db.HTTPURL()) },
		"net/http":                func(db *chtest.DB) clickhouse.Conn { return clickhouse.HTTP(nil, db.HTTPURL()) },
		"database/sql": func(db *chtest.DB) clickhouse.Conn {
			pool := driver.OpenDB(must(driver.ParseDSN(db.TCPURL())))
			t.Cleanup(func() { _ = pool.Close() })
			return clickhouse.SQL(pool)
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, eu := chtest.Shared(t), chtest.Shared(t)
			db.Exec(numbersTable+deduplicated, "CREATE TABLE `o'dd` (`a b` String, n UInt8) ORDER BY n")
			eu.Exec(numbersTable + deduplicated)
			s := withFallback(t, clickhouse.Fallback(connect(db), map[string]clickhouse.Conn{"eu": connect(eu)}))
			type options = outrigger.RowsOptions

			// These are longer than the server's max_query_size.
			s.rows("numbers", append([]byte("\ufeff\r\n"), numbers(0, 50_000)...), options{}).want(t, 50_000)
			s.rows("numbers", numbers(0, 3), options{Tenant: "eu"}).want(t, 3)
			s.rows("numbers", numbers(0, 3), options{Tenant: "eu"}).want(t, 3)
			s.rows("numbers", numbers(0, 3), options{Tenant: "us"}).wantError(t, outrigger.Misconfigured, `"us"`)
			s.rows("numbers", []byte(`{"n":1,"m":2}`), options{}).wantError(t, outrigger.Misconfigured, "no column")
			s.rows("numbers", []byte("{\"n\":1}\n{\"n\":\"secret\"}"), options{}).wantError(t, outrigger.Rejected, "row 2")
			s.rows("numbers", []byte(`{"n":1}{"n":2}`), options{}).wantError(t, outrigger.Rejected, "one a line")
			s.rows("numbers", []byte(`{"n":"x"}`), options{SkipBadRows: true}).wantError(t, outrigger.Unavailable, "only the sidecar")
			s.rows("numbers", numbers(0, 1), options{Settings: map[string]string{"input_format_allow_errors_num": "9"}}).wantError(t, outrigger.Misconfigured)
			s.rows("numbers", numbers(0, 1), options{Settings: map[string]string{"async_inserts": "1"}}).wantError(t, outrigger.Misconfigured, "async_inserts")
			s.rows("missing", numbers(0, 1), options{}).wantError(t, outrigger.Misconfigured, "missing")
			wantOnce(t, db, "numbers", "n", 50_000)

			const text = "? $1 @a {a:String} \\ ' ; -- é"
			rows := outrigger.Values([][]any{{1, text}, {math.NaN(), ""}, {2, text}})
			await(s.InsertRows(t.Context(), db.Name+".`o'dd`", rows, options{Columns: []string{"n", "a b"}, SkipBadRows: true})).wantSkipped(t, 2, 1)
			if got := db.Int("SELECT sum(n) FROM `o'dd` WHERE `a b` = " + chtest.Quote(text)); got != 3 || eu.Count("numbers") != 6 {
				t.Errorf("the sum is %d, and the tenant has %d rows", got, eu.Count("numbers"))
			}
		})
	}
}

func TestAKeyThatTheFallbackStoredWritesOnce(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	fallback := clickhouse.Fallback(clickhouse.HTTP(nil, db.HTTPURL()), nil)
	s := withFallback(t, fallback, "--clickhouse", db.TCPURL(), "--max-wait", "20ms")
	keyed, lines := outrigger.RowsOptions{Key: "job"}, numbers(0, 60_000)
	await(s.InsertRows(t.Context(), "numbers", outrigger.Reader(bytes.NewReader(lines)), keyed)).want(t, 60_000)
	// Another process has only the token to go by.
	withFallback(t, fallback).rows("numbers", lines, keyed).want(t, 60_000)

	s.start()
	eventually(t, "the client connects", func() bool { return s.Ping(t.Context()) == nil })
	for _, again := range []verdict{
		s.rows("numbers", lines, keyed),
		s.rows("numbers", numbers(1, 5), outrigger.RowsOptions{Key: "job", OnKeyReuse: outrigger.ReuseIsDuplicate}),
	} {
		if again.err != nil || !again.Duplicate || again.Rows != 60_000 {
			t.Errorf("%+v", again)
		}
	}
	if failure := s.rows("numbers", numbers(0, 60_001), keyed).wantError(t, outrigger.KeyReused); !failure.EarlierStored {
		t.Error(failure)
	}
	wantOnce(t, db, "numbers", "n", 60_000)
}

func TestLongRowsThatAreBuiltAnewWriteOnce(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	s := serve(t, db.TCPURL(), "--max-wait", "20ms")
	rebuilt := outrigger.RowsOptions{Key: "job", OnKeyReuse: outrigger.ReuseIsDuplicate}
	s.rows("numbers", numbers(0, 60_000), rebuilt).want(t, 60_000)
	s.restart()
	for _, lines := range [][]byte{numbers(7, 1), numbers(7, 200_000), slices.Concat(numbers(0, 59_000), numbers(7, 100_000))} {
		if again := s.rows("numbers", lines, rebuilt); again.err != nil || !again.Duplicate || again.Rows != 60_000 {
			t.Errorf("%+v", again)
		}
	}
	wantOnce(t, db, "numbers", "n", 60_000)
}

func TestTheFallbackHasTheSidecarsSettings(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	var lastInsert atomic.Value
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse("http://" + db.HTTPAddr())))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		r.Body = io.NopCloser(bytes.NewReader(body))
		if text := r.URL.Query().Get("query") + string(body); strings.HasPrefix(text, "INSERT") {
			lastInsert.Store(text)
		}
		forward.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	address := strings.Replace(db.HTTPURL(), db.HTTPAddr(), proxy.Listener.Addr().String(), 1)

	settingsOf := func(s *sidecar) map[string]string {
		own := map[string]string{"date_time_input_format": "basic", "async_insert": "1", "insert_deduplicate": "true"}
		s.rows("numbers", numbers(0, 1), outrigger.RowsOptions{Settings: own, DedupToken: "token"}).want(t, 1)
		settings := map[string]string{}
		for _, match := range regexp.MustCompile(`(\w+)='(\w*)'`).FindAllStringSubmatch(lastInsert.Load().(string), -1) {
			settings[match[1]] = match[2]
		}
		// The sidecar leaves this out for a table that it knows to have no need of it.
		delete(settings, "max_insert_delayed_streams_for_parallel_write")
		return settings
	}
	want := settingsOf(serve(t, address))
	got := settingsOf(withFallback(t, clickhouse.Fallback(clickhouse.HTTP(nil, address), nil)))
	if !maps.Equal(got, want) || len(want) < 10 {
		t.Errorf("the fallback has\n%v\nand the sidecar\n%v", got, want)
	}
}
