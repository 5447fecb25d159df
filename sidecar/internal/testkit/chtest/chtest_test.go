package chtest_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"outrigger/sidecar/internal/testkit/chtest"
)

func TestPartsReportsCommittedInserts(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec("CREATE TABLE t (n UInt64) ORDER BY n SETTINGS non_replicated_deduplication_window = 10",
		"INSERT INTO t VALUES (1), (2)", "INSERT INTO t VALUES (1), (2)")
	parts := db.Parts("t")
	if len(parts) != 1 || parts[0].Type != "Compact" || parts[0].Rows != 2 || parts[0].BlockBytes != 16 {
		t.Errorf("parts = %+v, want one Compact part of 2 rows and 16 bytes", parts)
	}
	if _, err := chtest.Shared(t).Try("SELECT * FROM t"); err == nil {
		t.Error("a fresh database holds another's table")
	}
}

func TestOptionsAndDataSurviveARestart(t *testing.T) {
	writer := chtest.User{Name: "writer", Password: "p<&>@/w", Grants: []string{"GRANT INSERT ON otel.*"}}
	port := chtest.FreePort(t)
	server := chtest.Start(t, chtest.Options{
		Users:     []chtest.User{writer},
		TCPPort:   port,
		Clusters:  map[string][]int{"one": {port}},
		TimeZone:  "Asia/Kolkata",
		MergeTree: map[string]string{"min_bytes_for_wide_part": "1234"},
	})
	server.Exec("CREATE TABLE t (n UInt64) ORDER BY n", "INSERT INTO t VALUES (7)")
	server.Stop()
	server.Restart()

	got := server.Query("SELECT n, timezone(), getMergeTreeSetting('min_bytes_for_wide_part') FROM cluster(one, otel.t)")
	if want := "7\tAsia/Kolkata\t1234"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	response, err := http.Post(writer.As("http://"+server.HTTPAddr()), "text/plain", strings.NewReader("SELECT * FROM otel.t"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "ACCESS_DENIED") {
		t.Errorf("a user who may only insert got %q", body)
	}
}
