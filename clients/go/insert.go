package outrigger

import (
	"context"
	"crypto/rand"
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

const (
	// maxUnaccepted pieces of one call keep the socket busy without holding much.
	maxUnaccepted = 4
	// withdrawTimeout is how long a cancelled call waits to hear that nothing was taken.
	withdrawTimeout = 250 * time.Millisecond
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
	// Tenant is a destination named in the sidecar's config file.
	Tenant string
	// Constants are the values of a mapping's per-handoff columns.
	Constants map[string]string
	// Timeout replaces the client's.
	Timeout time.Duration
}

// RowsOptions are the options of InsertRows.
type RowsOptions struct {
	// Key makes a repeated call write nothing twice. The client makes one up if it is empty.
	Key string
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
	// Timeout replaces the client's. It holds for each piece of long rows.
	Timeout time.Duration
}

// Insert hands over an OTLP request, and returns when the sidecar has accepted it. ctx bounds that
// wait alone. An error is an *Error, or the fallback's own.
func (c *Client) Insert(ctx context.Context, payload Payload, options InsertOptions) (*Pending, error) {
	job := insertion{
		header: protocol.Header{
			Type: protocol.TypeInsert, Signal: payload.Signal, ContentType: payload.ContentType, ContentEncoding: payload.ContentEncoding,
			Key: options.Key, Tenant: options.Tenant, Constants: options.Constants,
		},
		pieces:  &cutter{buffered: payload.Body, whole: true},
		timeout: options.Timeout,
	}
	if fallback := c.options.Fallback.Insert; fallback != nil {
		job.fallback = func() (Receipt, error) { return fallback(ctx, payload, options) }
	}
	return c.insert(ctx, job)
}

// InsertRows hands over rows for an existing table, and returns when the sidecar has accepted the
// last of them. ctx bounds that wait alone. Long rows travel in pieces, so after an error some may
// have landed: see Error.Written. An error is an *Error, or the fallback's own.
func (c *Client) InsertRows(ctx context.Context, table string, rows Rows, options RowsOptions) (*Pending, error) {
	pieces := rows.open()
	defer pieces.close()
	pieces.whole, pieces.skipsBadRows = options.DedupToken != "", options.SkipBadRows
	pieces.limit = func() int { return c.payloadLimit(ctx) }
	job := insertion{
		header: protocol.Header{
			Type: protocol.TypeInsertRows, Table: table, Key: options.Key, Tenant: options.Tenant,
			Columns: options.Columns, Settings: options.Settings, DedupToken: options.DedupToken, SkipBadRows: options.SkipBadRows,
		},
		pieces:  pieces,
		timeout: options.Timeout,
	}
	if fallback := c.options.Fallback.InsertRows; fallback != nil {
		job.fallback = func() (Receipt, error) {
			return fallback(ctx, table, Rows{rows.source, func() *cutter { return pieces }}, options)
		}
	}
	return c.insert(ctx, job)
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

// An insertion is a call of either kind.
type insertion struct {
	header   protocol.Header
	pieces   *cutter
	timeout  time.Duration
	fallback func() (Receipt, error)
}

func (c *Client) insert(ctx context.Context, job insertion) (*Pending, error) {
	header := &job.header
	p := &Pending{client: c, ownKey: header.Key == "", open: 1, done: make(chan struct{})}
	if p.ownKey {
		header.Key = rand.Text()
	}
	p.name = keyName{header.Tenant, header.Table, header.Key, header.Signal}
	if c.disabled.covers(job.header.Type) {
		if job.fallback == nil {
			failure := errKillSwitch()
			failure.Key = p.Key()
			return nil, failure
		}
		return p.fallBack(job.fallback)
	}

	if diverted := c.sendPieces(ctx, job, p); diverted {
		return p.fallBack(job.fallback)
	}
	c.mu.Lock()
	p.receipt.Rejected = append(job.pieces.skipped, p.receipt.Rejected...)
	p.release()
	failed := p.failure != nil
	c.mu.Unlock()
	if !failed {
		return p, nil
	}
	return nil, c.conclude(ctx, p)
}

// sendPieces returns when every piece is accepted, one has failed, or the first was diverted.
func (c *Client) sendPieces(ctx context.Context, job insertion, p *Pending) (diverted bool) {
	var unaccepted []*call
	// A piece goes alone until the one before it was new to the sidecar. The first settles whether
	// the fallback gets the call, and a repeated call must stop where its bytes differ.
	alone := true
	for firstRow := 0; ; job.header.Piece++ {
		body, last, err := job.pieces.next()
		if ctx.Err() != nil {
			err = interrupted(ctx)
		}
		piece := newCall(job.header, body)
		piece.pending, piece.firstRow, piece.isLast = p, firstRow, last
		piece.mayFallBack = job.fallback != nil && job.header.Piece == 0

		c.mu.Lock()
		if p.failure != nil {
			c.mu.Unlock()
			return false
		}
		if job.header.Piece == 0 {
			p.knownKey = !p.ownKey && c.taken.has(p.name)
		}
		if p.open++; err != nil {
			c.settle(piece, err)
		} else {
			c.submit(piece, job.timeout)
		}
		c.mu.Unlock()

		unaccepted = append(unaccepted, piece)
		for len(unaccepted) > 0 && (last || alone || len(unaccepted) == maxUnaccepted) {
			oldest := unaccepted[0]
			c.awaitAcceptance(ctx, oldest)
			alone = isClosed(oldest.done) && oldest.receipt != nil && oldest.receipt.Duplicate
			unaccepted = unaccepted[1:]
		}
		// A piece that was accepted cannot be diverted later, and one that was not has ended.
		if job.header.Piece == 0 && isClosed(piece.done) && piece.diverted {
			job.pieces.unread(body)
			return true
		}
		if last || isClosed(piece.done) && piece.err != nil {
			return false
		}
		firstRow += countRows(body)
	}
}

func (c *Client) awaitAcceptance(ctx context.Context, piece *call) {
	select {
	case <-piece.accepted:
		return
	case <-ctx.Done():
	}
	c.mu.Lock()
	piece.interruption = interrupted(ctx)
	sent := c.link != nil && c.link.inFlight[piece.header.ID]
	c.withdraw(piece)
	c.mu.Unlock()
	if sent {
		select {
		case <-piece.accepted:
		case <-time.After(withdrawTimeout):
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !isClosed(piece.accepted) {
		c.giveUp(piece, piece.interruption)
	}
}

// conclude waits for the other pieces of a failed call, so that the error says what landed.
func (c *Client) conclude(ctx context.Context, p *Pending) error {
	if !isClosed(p.done) && c.flush(ctx, func(of *Pending) bool { return of == p }) != nil {
		c.mu.Lock()
		for _, piece := range c.calls {
			if piece.pending == p {
				c.giveUp(piece, interrupted(ctx))
			}
		}
		c.mu.Unlock()
	}
	return p.failure
}
