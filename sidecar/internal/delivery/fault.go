package delivery

import (
	"errors"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
)

// Explain turns a failure on the way to ClickHouse into the error that a caller gets.
func Explain(err error, mayBeWritten bool) *protocol.Error {
	explained := protocol.AsError(err, protocol.Unavailable)
	if fault, ok := errors.AsType[*clickhouse.Error](err); ok {
		explained.ClickHouseCode = fault.Code
		class := fault.Class
		if class == clickhouse.ViewFailed {
			class = fault.Cause
		}
		switch class {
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
