package clickhouse

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse/sqltext"
)

func TestCheckSettings(t *testing.T) {
	equal(t, "error", CheckSettings(map[string]string{
		"async_insert": "1", "wait_for_async_insert": "0", "wait_end_of_query": "1", "insert_quorum": "2",
		"deduplicate_insert": "'enable'", "date_time_input_format": "basic",
	}), nil)
	for name, value := range map[string]string{
		"insert_distributed_sync": "false", "input_format_allow_errors_ratio": "0.1",
		"insert_deduplicate": "0", "insert_deduplication_token": "x", "max_insert_block_size": "10", "profile": "p",
		"database": "other", "query": "DROP TABLE t", "param_x": "1", "a=1&b": "1", "async insert": "1", "": "",
	} {
		err := CheckSettings(map[string]string{name: value})
		if refusal, ok := errors.AsType[*protocol.Error](err); !ok || refusal.Code != protocol.Misconfigured || !strings.Contains(refusal.Message, name) {
			t.Errorf("%s = %s gives %v", name, value, err)
		}
	}
}

func TestTheManualListsEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/clickhouse.md")
	equal(t, "error", err, nil)
	listed := sqltext.Each(pins, func(p pin) string { return p.name + "=" + p.value })
	for _, entry := range slices.Concat(listed, withoutEffect, slices.Collect(maps.Keys(refused))) {
		if !strings.Contains(string(manual), "`"+entry+"`") {
			t.Errorf("docs/clickhouse.md lacks %s", entry)
		}
	}
}
