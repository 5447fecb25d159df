package e2e

import (
	"fmt"
	"slices"
	"testing"

	outrigger "outrigger/clients/go"
)

func TestOneLogOfTheYear2200CostsOnlyItself(t *testing.T) {
	t.Parallel()
	s := openStore(t, "")
	var records [][]byte
	for n := range 999 {
		records = append(records, fmt.Appendf(nil, `{"timeUnixNano":"1700000000000000000","body":"%d"}`, n))
	}
	payload := logsOf(slices.Insert(records, 7, []byte(`{"timeUnixNano":"7258118400000000000"}`)))
	s.otlp(payload, plainOTLP).wantError(t, outrigger.Rejected, "logRecords[7]")
	v := s.otlp(payload, outrigger.InsertOptions{SkipBadRows: true})
	v.wantSkipped(t, 999, 7)
	if path := v.Rejected[0].Path; path != "resourceLogs[0].scopeLogs[0].logRecords[7]" {
		t.Errorf("the path is %q", path)
	}
	wantOnce(t, s.db, "otel_logs", "Body", 999)
}
