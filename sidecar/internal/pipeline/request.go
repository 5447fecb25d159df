package pipeline

import (
	"slices"
	"strings"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/otlp"
	"outrigger/sidecar/internal/write/ledger"
)

const (
	defaultTimeout = 30 * time.Second
	longestTimeout = 24 * time.Hour
	maxNameBytes   = 1024
	// callBytes is about what the sidecar keeps for a call beside its header and its body.
	callBytes = 900
)

func newCall(s *Session, frame *protocol.Frame) *call {
	c := &call{Header: frame.Header, session: s, arrived: time.Now(), overhead: callBytes + 2*frame.HeaderBytes}
	timeout := defaultTimeout
	if c.TimeoutMs > 0 {
		timeout = time.Duration(min(c.TimeoutMs, longestTimeout.Milliseconds())) * time.Millisecond
	}
	c.deadline = c.arrived.Add(timeout)
	if c.ResentAfterMs > 0 {
		c.firstSent = time.UnixMilli(c.arrived.UnixMilli() - c.ResentAfterMs)
	}
	if c.inserts() {
		c.key = c.keyOf(c.Piece)
	}
	// An account grows past this estimate while the budget has room, so it need not be right.
	growth := 3
	if c.ContentEncoding != "" && c.ContentEncoding != "none" && c.ContentEncoding != "identity" {
		growth = 16
	}
	capacity := s.budget.Capacity()
	c.need = min(max(min(c.Size*growth, capacity/8), c.Size+c.Size/4)+c.overhead+1024, capacity)
	return c
}

func (c *call) inserts() bool {
	return c.Type == protocol.TypeInsert || c.Type == protocol.TypeInsertRows
}

func (c *call) keyOf(piece int) ledger.Key {
	return ledger.NewKey(c.Tenant, string(c.Signal)+"/"+c.Table, c.Key, piece)
}

// isOfLongRows reports whether the call's key is known to have several pieces.
func (c *call) isOfLongRows() bool {
	return c.Piece > 0 || c.session.Ledger.Status(c.keyOf(1), time.Time{}).Known
}

// mayHaveNextPiece reports whether the call is long enough for a client to have cut its rows here.
func (c *call) mayHaveNextPiece() bool {
	return c.Type == protocol.TypeInsertRows && c.Size >= protocol.MaxChunkBytes/8
}

// check refuses a call by its header alone.
func (c *call) check(unknownKey error) error {
	isRows := c.Type == protocol.TypeInsertRows
	switch {
	case unknownKey != nil:
		return protocol.Errorf(protocol.Misconfigured, "sidecar %s lacks an option of this call (%v); upgrade it", c.session.Release, unknownKey)
	case !c.inserts() && c.Type != protocol.TypeDecode && c.Type != protocol.TypeRows:
		return protocol.Errorf(protocol.Misconfigured, "sidecar %s lacks the call %.40q; upgrade it", c.session.Release, c.Type)
	case c.Size > c.session.Config.MaxPayloadBytes:
		return protocol.Errorf(protocol.TooLarge, "the body has %d bytes, and the limit is %d (--max-payload-bytes)", c.Size, c.session.Config.MaxPayloadBytes)
	case max(len(c.Key), len(c.Table), len(c.Tenant), len(c.DedupToken)) > maxNameBytes:
		return protocol.Errorf(protocol.TooLarge, "a key, table, tenant or dedupToken has at most %d bytes", maxNameBytes)
	case c.inserts() && c.Key == "":
		return protocol.Errorf(protocol.BadPayload, "an insert needs a key")
	case isRows && (strings.TrimSpace(c.Table) == "" || c.Signal != "" || c.ContentEncoding != "" || c.Constants != nil):
		return protocol.Errorf(protocol.BadPayload, "insertRows needs a table, and takes no signal, contentEncoding or constants")
	case isRows:
		return clickhouse.CheckSettings(c.Settings)
	case c.Table != "" || c.Columns != nil || c.Settings != nil || c.DedupToken != "" || c.SkipBadRows:
		return protocol.Errorf(protocol.BadPayload, "only insertRows takes a table, columns, settings, dedupToken or skipBadRows")
	case !slices.Contains(protocol.Signals, c.Signal):
		return protocol.Errorf(protocol.BadPayload, "the signal is %.40q; it must be traces, logs, metrics or profiles", c.Signal)
	}
	var err error
	c.labelledJSON, err = otlp.IsJSON(c.ContentType)
	return err
}
