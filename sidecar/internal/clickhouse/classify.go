package clickhouse

import (
	"context"
	"errors"
	"io"
	"net"
	"os"

	"github.com/ClickHouse/ch-go/proto"
)

// classify turns a transport's error into an Error. An insert that was not delivered has written nothing.
func classify(ctx context.Context, err error, address string, r *request, delivered bool) *Error {
	if refusal, ok := errors.AsType[*exception](err); ok {
		result := refusal.explain(r)
		// The attempt that is still running under this id may commit.
		result.MaybeWritten = result.MaybeWritten && delivered || result.is(proto.ErrQueryWithSameIDIsAlreadyRunning)
		result.AfterParsing = result.AfterParsing && delivered
		return result
	}
	result := wayError(ctx, err, address)
	result.MaybeWritten = delivered && (asError(err) == nil || asError(err).MaybeWritten)
	return result
}

// wayError describes a failure on the way to a server, as opposed to the server's refusal.
func wayError(ctx context.Context, err error, address string) *Error {
	result := Error{Message: err.Error(), cause: err}
	network, ofNetwork := errors.AsType[*net.OpError](err)
	switch {
	case asError(err) != nil:
		result = *asError(err)
	case IsTLSRefusal(err):
		if ofNetwork {
			result.Message = network.Error() // without what net/http puts in front
		}
		result = Error{Class: Setup, Cause: Setup, Message: "TLS failed: " + result.Message, cause: err}
	case errors.Is(ctx.Err(), context.Canceled):
		result = Error{Message: "the attempt was given up", cause: ctx.Err()}
	case ctx.Err() != nil, errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, context.DeadlineExceeded):
		result = Error{Message: "no answer in time", cause: context.DeadlineExceeded}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		result.Message = "the connection was closed before an answer came"
	case ofNetwork:
		result.Message = network.Err.Error()
	}
	result.Message = "ClickHouse at " + address + ": " + result.Message
	return &result
}
