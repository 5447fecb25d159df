package protocol

import (
	"errors"
	"fmt"
)

// A Code is the stable name of a failure.
type Code string

// The error codes. Busy, Unavailable, Timeout, Closed and Disabled promise that nothing was written.
const (
	BadPayload     Code = "bad_payload"
	TooLarge       Code = "too_large"
	Rejected       Code = "rejected"
	KeyReused      Code = "key_reused"
	Busy           Code = "busy"
	Unavailable    Code = "unavailable"
	Timeout        Code = "timeout"
	Closed         Code = "closed"
	Disabled       Code = "disabled"
	Misconfigured  Code = "misconfigured"
	UnknownOutcome Code = "unknown_outcome"
)

// Codes lists every code.
var Codes = []Code{
	BadPayload, TooLarge, Rejected, KeyReused, Busy, Unavailable, Timeout, Closed, Disabled, Misconfigured, UnknownOutcome,
}

// Retryable reports whether the same call can succeed later.
func (c Code) Retryable() bool {
	return c.NotTaken() || c == Misconfigured || c == UnknownOutcome
}

// NotTaken reports whether the code promises that nothing was or will be written.
func (c Code) NotTaken() bool {
	return c == Busy || c == Unavailable || c == Timeout || c == Closed || c == Disabled
}

// An Error is a failed call as the host sees it. Its message holds no payload and no password.
type Error struct {
	Code    Code   `msgpack:"code"`
	Message string `msgpack:"message"`
	// Retryable means that the same call can succeed later. It serves a client that does not know Code.
	Retryable bool `msgpack:"retryable,omitempty"`
	// Written counts the call's rows that ClickHouse is known to hold.
	Written int `msgpack:"written,omitempty"`
	// Row is the refused row, counted from 1 within the call, or 0 if it is not known.
	Row            int `msgpack:"row,omitempty"`
	ClickHouseCode int `msgpack:"clickhouseCode,omitempty"`
	// EarlierStored goes with KeyReused. It means that ClickHouse holds all of the earlier call.
	EarlierStored bool `msgpack:"earlierStored,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Header returns the frame that ends a call with this error or, with the id 0, a connection.
func (e *Error) Header(id uint32) *Header {
	sent := *e
	sent.Retryable = e.Code.Retryable()
	return &Header{Type: TypeError, ID: id, Error: &sent}
}

// Errorf returns an Error with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// AsError returns a copy of the Error in err's chain with err's whole message, or, if there is
// none, an Error with the fallback code.
func AsError(err error, fallback Code) *Error {
	result := Error{Code: fallback}
	if known, ok := errors.AsType[*Error](err); ok {
		result = *known
	}
	result.Message = err.Error()
	return &result
}
