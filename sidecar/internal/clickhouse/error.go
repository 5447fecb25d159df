package clickhouse

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

// A Class says what to do about an Error.
type Class int

const (
	// Transient is overload, too many parts or a network fault: back off and send the same again.
	Transient Class = iota
	// TooLarge is a batch past one of the server's limits: send less at once.
	TooLarge
	// BadRow is a row that the server refuses.
	BadRow
	// Setup is a fault that an operator must mend: a table, column, type, grant, login, certificate or setting.
	Setup
	// ViewFailed is the failure of a materialized view. The table itself may have the rows.
	ViewFailed
)

func (c Class) String() string {
	return [...]string{"transient", "too_large", "bad_row", "setup", "view_failed"}[c]
}

// An Error is a failure of the server or of the way to it.
type Error struct {
	Class Class
	// Cause is the class of a view's own failure, and otherwise equals Class.
	Cause Class
	// Code is ClickHouse's, or 0.
	Code int
	// Row is the refused row of the batch, counted from 1, or 0 if it is not known.
	Row int
	// MaybeWritten is false only if this attempt surely committed nothing.
	MaybeWritten bool
	// ShardFault means that a shard behind a Distributed table failed. The others may have their rows.
	ShardFault bool
	// AfterParsing means that the server had read the whole batch when it refused it. Through a
	// Distributed table, other shards may then have their rows, and Row may count one shard's share,
	// whatever MaybeWritten and ShardFault say: the server does not always tell that a refusal is a shard's.
	AfterParsing bool
	// Message holds no password and no value of a row.
	Message string

	cause error
}

func (e *Error) blameShard() {
	// A shard numbers its own share of the rows.
	e.ShardFault, e.MaybeWritten, e.Row, e.Message = true, true, 0, "a shard failed: "+e.Message
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the network's or the context's error, if there is one.
func (e *Error) Unwrap() error { return e.cause }

// IsMissingTable reports whether err says that the table, or its database, does not exist.
func IsMissingTable(err error) bool { return hasCode(err, codeUnknownTable) || IsMissingDatabase(err) }

// IsMissingDatabase reports whether err says that the database does not exist.
func IsMissingDatabase(err error) bool { return hasCode(err, codeUnknownDatabase) }

// IsDenied reports whether err says that the user lacks a grant.
func IsDenied(err error) bool { return hasCode(err, codeAccessDenied) }

// IsBadLogin reports whether err says that the server does not accept the user or the password.
func IsBadLogin(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && loginCodes[e.Code]
}

// IsTooManyParts reports whether err says that the table's merges are behind.
func IsTooManyParts(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == codeTooManyParts && e.Cause == Transient
}

func hasCode(err error, code int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code && e.Class == Setup && !e.ShardFault
}

// IsRefusal reports whether a server has answered, and would say the same again.
func IsRefusal(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code != 0 && e.Class != Transient
}

// SetupError returns an Error of the class Setup.
func SetupError(format string, args ...any) *Error {
	return &Error{Class: Setup, Cause: Setup, Message: fmt.Sprintf(format, args...)}
}

// classify turns a transport's error into an Error. An insert that was not delivered has written nothing.
func classify(ctx context.Context, err error, address string, r *request, delivered bool) *Error {
	if refusal, ok := errors.AsType[*exception](err); ok {
		result := refusal.explain(r)
		// The attempt that is still running under this id may commit.
		result.MaybeWritten = result.MaybeWritten && delivered || result.Code == codeSameQueryID
		result.AfterParsing = result.AfterParsing && delivered
		return result
	}
	result := Error{MaybeWritten: true, Message: err.Error(), cause: err}
	if known, ok := errors.AsType[*Error](err); ok {
		result = *known
	} else if IsTLSRefusal(err) {
		result.Class, result.Cause, result.Message = Setup, Setup, "TLS failed: "+strings.TrimPrefix(err.Error(), "read: ")
	} else if errors.Is(ctx.Err(), context.Canceled) {
		result.Message, result.cause = "the attempt was given up", ctx.Err()
	} else if ctx.Err() != nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		result.Message, result.cause = "no answer in time", context.DeadlineExceeded
	} else if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		result.Message = "the connection was closed before an answer came"
	} else if network, ok := errors.AsType[*net.OpError](err); ok {
		result.Message = network.Err.Error()
	}
	result.MaybeWritten = result.MaybeWritten && delivered
	result.Message = "ClickHouse at " + address + ": " + result.Message
	return &result
}

// IsTLSRefusal reports whether err says that a certificate was refused, or that the port has no TLS.
func IsTLSRefusal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	network, ok := errors.AsType[*net.OpError](err)
	return untrusted || notTLS || ok && network.Op == "remote error"
}
