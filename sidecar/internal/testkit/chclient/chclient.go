// Package chclient gives tests a ClickHouse client.
package chclient

import (
	"testing"

	"outrigger/sidecar/internal/clickhouse"
)

// Open returns a client that is closed when the test ends.
func Open(t testing.TB, url string) *clickhouse.Client {
	t.Helper()
	client, err := clickhouse.New(clickhouse.Options{URL: url, StreamedInserts: true}, clickhouse.NewPool())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}
