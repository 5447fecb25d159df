package clickhouse

import (
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/rows"
)

func TestAShardThatDiesIsNoBadRow(t *testing.T) {
	for text, want := range map[string]Class{
		"Attempt to read after eof: while receiving packet from 127.0.0.1:9000: Insertion status:": Transient,
		"Attempt to read after eof. (ATTEMPT_TO_READ_AFTER_EOF)":                                   Transient,
		"Attempt to read after eof: (at row 3)":                                                    BadRow,
	} {
		got := (&exception{code: proto.ErrAttemptToReadAfterEOF, text: text}).explain(&request{batch: &rows.Frozen{}})
		if got.Class != want || got.MaybeWritten != (want == Transient) {
			t.Errorf("%s: %+v", text, *got)
		}
	}
}
