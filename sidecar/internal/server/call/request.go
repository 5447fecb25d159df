package call

import (
	"slices"
	"strings"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/otlp"
	"outrigger/sidecar/internal/write/ledger"
	diskqueue "outrigger/sidecar/internal/write/queue"
)

const (
	defaultTimeout = 30 * time.Second
	longestTimeout = 24 * time.Hour
	// replyTime is what an answer needs to reach a caller before its own timeout.
	replyTime    = 250 * time.Millisecond
	maxNameBytes = 1024
	// callBytes is about what the sidecar keeps for a call beside its header and its body.
	callBytes = 1300
	// queuedHeaderBytes stands for the header of a call that is read from the queue, and for its entry.
	queuedHeaderBytes = 512
)

// A request is what a call asks for. It never changes.
type request struct {
	header       protocol.Header
	labelledJSON bool
	key          ledger.Key
	arrived      time.Time
	// lastMoment is when an answer must leave to be in time.
	lastMoment time.Time
	// firstSent is zero unless the client is repeating the call by itself.
	firstSent time.Time
}

// newRequest reads a call's first frame. With an error, the call is refused by its header alone.
func newRequest(frame *protocol.Frame, options *Options) (request, error) {
	r := request{header: frame.Header, arrived: time.Now()}
	timeout := defaultTimeout
	if frame.TimeoutMs > 0 {
		timeout = time.Duration(min(frame.TimeoutMs, longestTimeout.Milliseconds())) * time.Millisecond
	}
	r.lastMoment = r.arrived.Add(timeout - min(timeout/10, replyTime))
	if frame.ResentAfterMs > 0 {
		r.firstSent = time.UnixMilli(r.arrived.UnixMilli() - frame.ResentAfterMs)
	}
	if r.inserts() {
		r.key = r.keyOf(frame.Piece)
	}
	err := r.check(frame.Unknown, options)
	if err == nil && frame.Type != protocol.TypeInsertRows {
		r.labelledJSON, err = otlp.IsJSON(frame.ContentType)
	}
	return r, err
}

// requestOf returns the request of a call that was checked when it was queued.
func requestOf(queued *diskqueue.Call) request {
	r := request{header: queued.Header, key: queued.Key, arrived: time.Unix(0, queued.ReceivedAt)}
	r.labelledJSON, _ = otlp.IsJSON(r.header.ContentType)
	return r
}

func (r *request) check(unknownKey error, options *Options) error {
	h := &r.header
	isRows := h.Type == protocol.TypeInsertRows
	switch {
	case unknownKey != nil:
		return protocol.Errorf(protocol.Misconfigured, "sidecar %s lacks an option of this call (%v); upgrade it", options.Release, unknownKey)
	case !r.inserts() && h.Type != protocol.TypeDecode && h.Type != protocol.TypeRows:
		return protocol.Errorf(protocol.Misconfigured, "sidecar %s lacks the call %.40q; upgrade it", options.Release, h.Type)
	case h.Size > options.Config.MaxPayloadBytes:
		return protocol.Errorf(protocol.TooLarge, "the body has %d bytes, and the limit is %d (--max-payload-bytes)", h.Size, options.Config.MaxPayloadBytes)
	case max(len(h.Key), len(h.Table), len(h.Tenant), len(h.DedupToken)) > maxNameBytes:
		return protocol.Errorf(protocol.TooLarge, "a key, table, tenant or dedupToken has at most %d bytes", maxNameBytes)
	case r.inserts() && h.Key == "":
		return protocol.Errorf(protocol.BadPayload, "an insert needs a key")
	case h.Ack != "" && (!r.inserts() || (h.Ack != protocol.Stored && h.Ack != protocol.Queued)):
		return protocol.Errorf(protocol.BadPayload, "the ack is %.40q; an insert takes stored or queued, and other calls none", h.Ack)
	case h.OnKeyReuse != "" && (!r.inserts() || (h.OnKeyReuse != protocol.ReuseIsError && h.OnKeyReuse != protocol.ReuseIsDuplicate)):
		return protocol.Errorf(protocol.BadPayload, "onKeyReuse is %.40q; an insert takes error or duplicate, and other calls none", h.OnKeyReuse)
	case isRows && (strings.TrimSpace(h.Table) == "" || h.Signal != "" || h.ContentEncoding != "" || h.Constants != nil):
		return protocol.Errorf(protocol.BadPayload, "insertRows needs a table, and takes no signal, contentEncoding or constants")
	case isRows:
		return clickhouse.CheckSettings(h.Settings)
	case h.Table != "" || h.Columns != nil || h.DedupToken != "":
		return protocol.Errorf(protocol.BadPayload, "only insertRows takes a table, columns or dedupToken")
	case (h.SkipBadRows || h.Settings != nil) && !r.inserts():
		return protocol.Errorf(protocol.BadPayload, "only insert and insertRows take skipBadRows or settings")
	case !slices.Contains(protocol.Signals, h.Signal):
		return protocol.Errorf(protocol.BadPayload, "the signal is %.40q; it must be traces, logs, metrics or profiles", h.Signal)
	}
	return clickhouse.CheckSettings(h.Settings)
}

func (r *request) inserts() bool {
	return r.header.Type == protocol.TypeInsert || r.header.Type == protocol.TypeInsertRows
}

func (r *request) isResent() bool { return !r.firstSent.IsZero() }

func (r *request) isCompressed() bool {
	encoding := r.header.ContentEncoding
	return encoding != "" && encoding != "none" && encoding != "identity"
}

// mayHaveOtherPieces reports whether the call can be one piece of long rows.
func (r *request) mayHaveOtherPieces() bool {
	h := &r.header
	return h.Type == protocol.TypeInsertRows && h.DedupToken == "" && (h.Piece > 0 || !h.Last)
}

// isLast reports whether it is sure that no further piece follows. An older client never says.
func (r *request) isLast() bool { return r.header.Last || !r.mayHaveOtherPieces() }

func (r *request) keyOf(piece int) ledger.Key {
	h := &r.header
	return ledger.NewKey(h.Tenant, string(h.Signal)+"/"+h.Table, h.Key, piece)
}

// estimate is the memory to reserve for the body and its stages. An account grows past that while
// the budget has room, so it need not be right.
func (r *request) estimate(capacity int) int {
	size, growth := r.header.Size, 3
	if r.isCompressed() {
		growth = 16
	}
	// The size of a buffer is rounded up, by a quarter at most.
	return max(min(size*growth, capacity/8), size+size/4) + 1024
}
