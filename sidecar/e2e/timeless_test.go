package e2e

import "testing"

func TestALogWithoutATimeOutlivesTheTTL(t *testing.T) {
	t.Parallel()
	s := openStore(t, "builtin: {ttl: 1d}")
	s.otlp(logsOf([][]byte{[]byte(`{"body":"timeless"}`), []byte(`{"body":"old","timeUnixNano":"5"}`)}), plainOTLP).want(t, 2)
	s.db.Exec("OPTIMIZE TABLE otel_logs FINAL")
	s.wantRows(t, "SELECT Body FROM otel_logs WHERE Timestamp > now() - 3600", "timeless")
	if expired := s.stats().Skipped["expired"]; expired != 1 {
		t.Errorf("%d rows were counted as expired, want 1", expired)
	}
}
