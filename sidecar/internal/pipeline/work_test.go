package pipeline

import (
	"log/slog"
	"strings"
	"testing"

	"outrigger/protocol"
)

func TestAPanicFailsItsCallAndLogsNoPayload(t *testing.T) {
	var log strings.Builder
	p := &Pipeline{Options: Options{Log: slog.New(slog.NewTextHandler(&log, nil))}}
	_, err := guarded(p, func() (int, error) { panic("the payload's secret") })
	if err == nil || protocol.AsError(err, "").Code != protocol.BadPayload {
		t.Fatal(err)
	}
	if !strings.Contains(log.String(), "work_test.go") || strings.Contains(log.String()+err.Error(), "secret") {
		t.Fatalf("the log should have the stack and no more: %s", &log)
	}
}
