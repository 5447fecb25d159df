package clickhouse

import (
	"errors"
	"strings"
	"testing"
	"time"

	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/testkit/chtest"
)

// A way is a protocol to a database.
type way struct {
	*chtest.DB
	url, address string
	native       bool
}

func ways(db *chtest.DB) map[string]way {
	return map[string]way{"tcp": {db, db.TCPURL(), db.TCPAddr(), true}, "http": {db, db.HTTPURL(), db.HTTPAddr(), false}}
}

// eachProtocol runs a test over both protocols, each with a database of its own.
func eachProtocol(t *testing.T, test func(*testing.T, way)) {
	for _, name := range []string{"tcp", "http"} {
		t.Run(name, func(t *testing.T) { test(t, ways(chtest.Shared(t))[name]) })
	}
}

func open(t *testing.T, url string) *Client {
	t.Helper()
	return openWith(t, Options{URL: url, StreamedInserts: true})
}

func openWith(t *testing.T, options Options) *Client {
	t.Helper()
	pool := NewPool()
	t.Cleanup(pool.Close)
	client, err := New(options, pool)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func insert(t *testing.T, client *Client, batch *rows.Frozen) (Report, error) {
	return client.Insert(t.Context(), client.Addresses()[0], batch)
}

func mustInsert(t *testing.T, client *Client, batch *rows.Frozen) Report {
	t.Helper()
	report, err := insert(t, client, batch)
	if err != nil {
		t.Fatalf("%s: %v", batch.Target.Format, err)
	}
	return report
}

// wantError checks every field of an Error. Its message need only contain want's.
func wantError(t *testing.T, err error, want Error) {
	t.Helper()
	got, ok := errors.AsType[*Error](err)
	if !ok {
		t.Errorf("got %v, want an Error with %q", err, want.Message)
		return
	}
	if want.Class != ViewFailed {
		want.Cause = want.Class
	}
	same := *got
	same.Message, same.cause = want.Message, nil
	if same != want || !strings.Contains(got.Message, want.Message) || strings.Contains(got.Message, "secret") {
		t.Errorf("got  %+v\nwant %+v", *got, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}
