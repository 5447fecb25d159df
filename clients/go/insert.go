package outrigger

import (
	"context"
	"time"

	"outrigger/protocol"
)

// A Signal is a kind of OTLP telemetry.
type Signal = protocol.Signal

// The signals.
const (
	Traces   = protocol.Traces
	Logs     = protocol.Logs
	Metrics  = protocol.Metrics
	Profiles = protocol.Profiles
)

// An Ack says when an insert has its receipt.
type Ack = protocol.Ack

// The two answers.
const (
	// Stored is when ClickHouse holds the rows.
	Stored = protocol.Stored
	// Queued is when the call is checked and on the sidecar's disk. The sidecar sees to the rest.
	Queued = protocol.Queued
)

// A KeyReuse says what becomes of a call whose key an earlier call has used for other bytes.
type KeyReuse = protocol.KeyReuse

// The two choices.
const (
	// ReuseIsError fails the call with KeyReused.
	ReuseIsError = protocol.ReuseIsError
	// ReuseIsDuplicate gives it the earlier call's receipt, if all of that call is stored. It is for jobs that build their rows anew.
	ReuseIsDuplicate = protocol.ReuseIsDuplicate
)

// A Payload is an OTLP/HTTP request as it came.
type Payload struct {
	Signal Signal
	// Body must stay untouched until the call has failed or its Pending is done.
	Body []byte
	// ContentType and ContentEncoding are the header values. Empty means protobuf, not compressed.
	ContentType     string
	ContentEncoding string
}

// InsertOptions are the options of Insert.
type InsertOptions struct {
	// Key makes a repeated call write nothing twice. The client makes one up if it is empty.
	Key string
	// OnKeyReuse says what the call gets if an earlier one with its key had other bytes. It defaults to ReuseIsError.
	OnKeyReuse KeyReuse
	// Tenant is a destination named in the sidecar's config file.
	Tenant string
	// Constants are the values of a mapping's per-call columns.
	Constants map[string]string
	// Settings are ClickHouse settings for the insert.
	Settings map[string]string
	// SkipBadRows lets the good items land, and lists the others in the receipt by their paths.
	SkipBadRows bool
	// Ack says when the receipt comes. It defaults to Stored.
	Ack Ack
	// Timeout replaces the client's.
	Timeout time.Duration
}

// RowsOptions are the options of InsertRows.
type RowsOptions struct {
	// Key makes a repeated call write nothing twice. The client makes one up if it is empty.
	Key string
	// OnKeyReuse says what the call gets if an earlier one with its key had other bytes. It defaults to ReuseIsError.
	OnKeyReuse KeyReuse
	// Tenant is a destination named in the sidecar's config file.
	Tenant string
	// Columns names the values of rows that are arrays. Without it, rows are objects.
	Columns []string
	// Settings are ClickHouse settings for the insert.
	Settings map[string]string
	// DedupToken makes the rows one insert under this token, which holds across sidecars.
	DedupToken string
	// SkipBadRows lets the good rows land, and lists the others in the receipt.
	SkipBadRows bool
	// Ack says when the receipt comes. It defaults to Stored.
	Ack Ack
	// Timeout replaces the client's. It holds for each piece of long rows.
	Timeout time.Duration
}

// Insert hands over an OTLP request, and returns when the sidecar has accepted it. ctx bounds that
// wait alone. An error is an *Error, or the fallback's own.
func (c *Client) Insert(ctx context.Context, payload Payload, options InsertOptions) (*Pending, error) {
	insert := insertCall{
		header: protocol.Header{
			Type: protocol.TypeInsert, Signal: payload.Signal, ContentType: payload.ContentType, ContentEncoding: payload.ContentEncoding,
			Key: options.Key, Tenant: options.Tenant, Constants: options.Constants, SkipBadRows: options.SkipBadRows, Ack: options.Ack,
			Settings:   options.Settings,
			OnKeyReuse: options.OnKeyReuse,
		},
		pieces:  &cutter{buffered: payload.Body, whole: true},
		timeout: options.Timeout,
	}
	if fallback := c.options.Fallback.Insert; fallback != nil {
		insert.fallback = func() (Receipt, error) { return fallback(ctx, payload, options) }
	}
	return c.insert(ctx, insert)
}

// InsertRows hands over rows for an existing table, and returns when the sidecar has accepted the
// last of them. ctx bounds that wait alone. Long rows travel in pieces, so after an error some may
// have landed: see Error.Written. An error is an *Error, or the fallback's own.
func (c *Client) InsertRows(ctx context.Context, table string, rows Rows, options RowsOptions) (*Pending, error) {
	pieces := rows.open()
	defer pieces.close()
	pieces.whole = options.DedupToken != ""
	pieces.skipsBadRows = options.SkipBadRows
	pieces.limit = func() int { return c.payloadLimit(ctx) }
	insert := insertCall{
		header: protocol.Header{
			Type: protocol.TypeInsertRows, Table: table, Key: options.Key, Tenant: options.Tenant, Ack: options.Ack, OnKeyReuse: options.OnKeyReuse,
			Columns: options.Columns, Settings: options.Settings, DedupToken: options.DedupToken, SkipBadRows: options.SkipBadRows,
		},
		pieces:  pieces,
		timeout: options.Timeout,
	}
	if fallback := c.options.Fallback.InsertRows; fallback != nil {
		insert.fallback = func() (Receipt, error) {
			return fallback(ctx, table, Rows{source: rows.source, start: func() *cutter { return pieces }}, options)
		}
	}
	return c.insert(ctx, insert)
}

// payloadLimit returns the sidecar's max-payload-bytes, or its default if the sidecar is not there.
func (c *Client) payloadLimit(ctx context.Context) int {
	_ = c.Ping(ctx) // only to connect
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == nil {
		return 64 << 20
	}
	return c.link.hello.MaxPayloadBytes
}
