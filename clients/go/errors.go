package outrigger

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"outrigger/protocol"
)

// A Code is the stable name of a failure.
type Code = protocol.Code

// The codes. Busy, Unavailable, Timeout, Closed and Disabled promise that nothing was written.
const (
	BadPayload     = protocol.BadPayload
	TooLarge       = protocol.TooLarge
	Rejected       = protocol.Rejected
	KeyReused      = protocol.KeyReused
	Busy           = protocol.Busy
	Unavailable    = protocol.Unavailable
	Timeout        = protocol.Timeout
	Closed         = protocol.Closed
	Disabled       = protocol.Disabled
	Misconfigured  = protocol.Misconfigured
	UnknownOutcome = protocol.UnknownOutcome
)

// An Error is a failed call.
type Error struct {
	Code    Code
	Message string
	// Key is the insert's key, also when the client made it up. After UnknownOutcome, the same call
	// with this key writes only what is missing.
	Key string
	// Written counts the call's rows that ClickHouse is known to hold.
	Written int
	// Row is the refused row, counted from 1 within the call, or 0 if it is not known.
	Row            int
	ClickHouseCode int
	// EarlierStored goes with KeyReused. It means that ClickHouse holds all of the earlier call with this key.
	EarlierStored bool

	// retryable is the sidecar's word, which matters for a code that is newer than this client.
	retryable bool
	cause     error
}

func (e *Error) Error() string {
	if e.Row > 0 && findRow(e.Message, e.Row) == nil {
		return fmt.Sprintf("%s: row %d: %s", e.Code, e.Row, e.Message)
	}
	return fmt.Sprintf("%s: %s", e.Code, e.Message)
}

// Unwrap returns the error of the system, context or reader that caused the failure, if any.
func (e *Error) Unwrap() error { return e.cause }

// Because returns a copy of the error that unwraps to cause, for a fallback to return.
func (e Error) Because(cause error) *Error {
	e.cause = cause
	return &e
}

// Retryable reports whether the same call can succeed later.
func (e *Error) Retryable() bool { return e.retryable || e.Code.Retryable() }

// CodeOf returns the code of the Error in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Code
	}
	return ""
}

func fromSidecar(reply *protocol.Error) *Error {
	if reply == nil {
		return &Error{Code: UnknownOutcome, Message: "the sidecar sent an error without a code"}
	}
	return &Error{
		Code: reply.Code, Message: reply.Message, Written: reply.Written, Row: reply.Row, ClickHouseCode: reply.ClickHouseCode,
		EarlierStored: reply.EarlierStored, retryable: reply.Retryable,
	}
}

// findRow returns where a message first names a row, or nil.
func findRow(message string, row int) []int {
	return regexp.MustCompile(fmt.Sprintf(`\brow %d\b`, row)).FindStringIndex(message)
}

// afterRows restates the error of a piece for a call that has this many rows before it.
func (e Error) afterRows(before int) *Error {
	if e.Row == 0 {
		return &e
	}
	at := findRow(e.Message, e.Row)
	e.Row += before
	if at != nil {
		e.Message = fmt.Sprintf("%srow %d%s", e.Message[:at[0]], e.Row, e.Message[at[1]:])
	}
	return &e
}

// inDoubt turns a code which promises that nothing was written into one that does not.
func (e Error) inDoubt(why string) *Error {
	if e.Code.NotTaken() {
		e.Code = UnknownOutcome
		e.Message += "; " + why + ", so ask again with the same key"
	}
	return &e
}

func interrupted(ctx context.Context) *Error {
	code := Closed
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		code = Timeout
	}
	return &Error{Code: code, Message: context.Cause(ctx).Error(), cause: ctx.Err()}
}

func errClosed() *Error { return &Error{Code: Closed, Message: "the client is closed"} }

func errKillSwitch() *Error {
	return &Error{Code: Disabled, Message: "OUTRIGGER_DISABLED switches this call off, and it has no fallback"}
}
