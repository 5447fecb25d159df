package clickhouse

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/ClickHouse/ch-go/proto"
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

func (e *Error) Error() string { return e.Message }

// Unwrap returns the network's or the context's error, if there is one.
func (e *Error) Unwrap() error { return e.cause }

func (e *Error) is(code proto.Error) bool { return e != nil && e.Code == int(code) }

// asError returns the Error within err, or nil.
func asError(err error) *Error {
	e, _ := errors.AsType[*Error](err)
	return e
}

// IsMissingTable reports whether err says that the table, or its database, does not exist.
func IsMissingTable(err error) bool {
	return isSetupFault(err, proto.ErrUnknownTable) || IsMissingDatabase(err)
}

// IsMissingDatabase reports whether err says that the database does not exist.
func IsMissingDatabase(err error) bool { return isSetupFault(err, proto.ErrUnknownDatabase) }

// IsDenied reports whether err says that the user lacks a grant.
func IsDenied(err error) bool { return isSetupFault(err, proto.ErrAccessDenied) }

// IsBadLogin reports whether err says that the server does not accept the user or the password.
func IsBadLogin(err error) bool {
	e := asError(err)
	return e != nil && loginCodes[proto.Error(e.Code)]
}

// IsTooManyParts reports whether err says that the table's merges are behind.
func IsTooManyParts(err error) bool {
	e := asError(err)
	return e.is(proto.ErrTooManyParts) && e.Cause == Transient
}

// isSetupFault leaves out the faults of views and shards.
func isSetupFault(err error, code proto.Error) bool {
	e := asError(err)
	return e.is(code) && e.Class == Setup && !e.ShardFault
}

// IsRefusal reports whether a server has answered, and would say the same again.
func IsRefusal(err error) bool {
	e := asError(err)
	return e != nil && e.Code != 0 && e.Class != Transient
}

// SetupError returns an Error of the class Setup.
func SetupError(format string, args ...any) *Error {
	return &Error{Class: Setup, Cause: Setup, Message: fmt.Sprintf(format, args...)}
}

// IsTLSRefusal reports whether err says that a certificate was refused, or that the port has no TLS.
func IsTLSRefusal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	network, ok := errors.AsType[*net.OpError](err)
	return untrusted || notTLS || ok && network.Op == "remote error"
}
