package send

import (
	"errors"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
)

var errTokenSpent = protocol.Errorf(protocol.UnknownOutcome,
	"ClickHouse may know this dedupToken without holding all of its rows, as it restarted or shards at random; look for the rows, and send the missing ones under a new token")

// IsTokenSpent reports whether a call has failed because its own dedupToken can no longer be trusted.
func IsTokenSpent(err *protocol.Error) bool { return err.Message == errTokenSpent.Message }

// Explain turns a failure on the way to ClickHouse into the error that a caller gets.
func Explain(err error, mayBeWritten bool) *protocol.Error {
	explained := protocol.AsError(err, protocol.Unavailable)
	if refusal, ok := errors.AsType[*clickhouse.Error](err); ok {
		explained.ClickHouseCode = refusal.Code
		switch refusal.Cause {
		case clickhouse.Setup:
			explained.Code = protocol.Misconfigured
		case clickhouse.BadRow:
			explained.Code = protocol.Rejected
		case clickhouse.TooLarge:
			explained.Code = protocol.TooLarge
		case clickhouse.Transient, clickhouse.ViewFailed:
		}
	}
	// A refusal of the rows themselves stays final, as asking again could only double them.
	if mayBeWritten && explained.Code.Retryable() && !errors.Is(err, errTokenSpent) {
		explained.Message += "; the rows may be written, so ask again with the same key"
		if explained.Code != protocol.Misconfigured {
			explained.Code = protocol.UnknownOutcome
		}
	}
	return explained
}
