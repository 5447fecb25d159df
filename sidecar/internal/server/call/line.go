package call

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/write/batch"
	diskqueue "outrigger/sidecar/internal/write/queue"
	"outrigger/sidecar/internal/write/send"
)

// queuedPatience is how long a queued call stays in memory without reaching ClickHouse. Then it waits
// on the disk alone, and is read again.
const queuedPatience = 30 * time.Second

var (
	errLineMoved    = protocol.Errorf(protocol.Unavailable, "the line's earlier calls must end first")
	errAfterRefusal = protocol.Errorf(protocol.Rejected, "an earlier piece of these rows was refused")
	errSkippedLater = protocol.Errorf(protocol.Rejected, "some rows were left out that the receipt did not list")
)

// A line sees the queued calls of one target into ClickHouse, in their order.
//
// While ClickHouse keeps up, a call goes on to its batch straight from being written, with the rows that
// were made to check it. Otherwise the line drains: it reads each call back, and runs it again.
type line struct {
	dispatcher *Dispatcher
	address    diskqueue.Address

	// toAppend are host's calls that are checked, and appending means that a goroutine is writing them.
	toAppend  []*call
	appending bool

	// underway counts the calls that are handed out and not finished. They share sequence, within queue.
	underway int
	sequence *batch.Sequence
	queue    *queue

	// draining means that a goroutine reads the line. It waits for current to be batched or finished.
	draining bool
	current  *call
	changed  chan struct{}
	// setback is why some calls have gone back to the disk. No other starts until those can again.
	setback *protocol.Error
	backoff send.Backoff
}

func (d *Dispatcher) lineAt(address diskqueue.Address) *line {
	l := d.lines[address]
	if l == nil {
		l = &line{dispatcher: d, address: address, changed: make(chan struct{}, 1)}
		d.lines[address] = l
	}
	return l
}

// isBehind reports whether a further call would wait on the disk.
func (d *Dispatcher) isBehind(address diskqueue.Address) bool {
	l := d.lines[address]
	return l != nil && l.draining
}

// review follows any change. It forgets a line that has nothing to do.
func (l *line) review() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
	if !l.draining && !l.appending && l.underway == 0 {
		delete(l.dispatcher.lines, l.address)
	}
}

// begin makes a call the line's, for an entry that has been handed out.
func (l *line) begin(c *call, entry *diskqueue.Entry) {
	c.insert.line = l
	c.insert.entry = entry
	c.insert.digest = entry.Call.Digest
	c.request.lastMoment = time.Now().Add(queuedPatience)
	l.underway++
}

// holdBehind keeps the later calls on the disk until this one is batched or finished.
func (l *line) holdBehind(c *call) {
	l.current = c
	l.startDraining()
}

// add batches the rows of one of the line's calls, behind those of the earlier ones.
func (l *line) add(c *call, missing batch.Ranges) *protocol.Error {
	if l.setback != nil {
		return errLineMoved
	}
	if l.underway == 1 {
		l.sequence = &batch.Sequence{}
		l.queue = c.queue
	}
	rows := c.insert.rows
	// Rows under a token are sealed at once, and so would pass those in an open batch.
	if l.queue != c.queue || (rows.DedupToken != "" && l.underway > 1) {
		return errLineMoved
	}
	rows.Sequence = l.sequence
	rows.Piece = c.insert.entry.Number
	rows.Queued = true
	rows.Alone = !c.request.mayHaveOtherPieces()
	rows.Deadline = time.Now().Add(queuedPatience + 2*c.queue.target.MaxWait())
	return c.queue.target.Batcher.Add(missing, c.tables.ByName, l.dispatcher.closing() && !l.draining)
}

// onBatched lets the next call start.
func (l *line) onBatched(c *call) {
	if l.current == c {
		l.current = nil
		l.review()
	}
}

func (l *line) onStored(c *call, receipt *protocol.Receipt) {
	l.backoff = send.Backoff{}
	if receipt.MaybeDuplicated {
		l.dispatcher.options.Queue.NoteMaybeDuplicated()
	}
	if len(receipt.Rejected)+receipt.Unlisted > c.insert.entry.Call.Rejected {
		cause := *errSkippedLater
		cause.Written = receipt.Rows
		cause.Message += ", such as for this: " + receipt.Rejected[len(receipt.Rejected)-1].Message
		l.keep(c, &cause, true)
		return
	}
	l.finish(c, nil)
}

func (l *line) onFailed(c *call, err *protocol.Error) {
	if err.Code.Retryable() && !c.wouldFailAlone(err) {
		l.finish(c, err)
	} else {
		l.keep(c, c.errorHeader(err).Error, false)
	}
}

// wouldFailAlone reports whether a failure lies in the call itself. Tried again and again, it would hold up
// its line for good.
func (c *call) wouldFailAlone(err *protocol.Error) bool {
	header := &c.request.header
	if err.Code == protocol.Misconfigured {
		ownColumns := header.Columns != nil && clickhouse.MayBlameColumns(err.ClickHouseCode)
		ownSettings := header.Settings != nil && clickhouse.MayBlameSettings(err.ClickHouseCode) && !c.mayBlameFile(err)
		return ownColumns || ownSettings || clickhouse.BlamesKeys(err.ClickHouseCode)
	}
	return c.unreadable || (header.DedupToken != "" && send.IsTokenSpent(err))
}

// mayBlameFile reports whether a refused setting can be one of the config file's, which an operator can mend.
func (c *call) mayBlameFile(err *protocol.Error) bool {
	own := c.request.header.Settings
	// The server's hint for an unknown name lists others.
	message, _, _ := strings.Cut(err.Message, "Maybe you meant")
	isNamed := func(name string) bool { return sqltext.Mentions(message, name) }
	fromFile := slices.DeleteFunc(c.queue.target.SettingNames(), func(name string) bool {
		_, replaced := own[name]
		return replaced
	})
	if slices.ContainsFunc(fromFile, isNamed) {
		return true
	}
	return len(fromFile) > 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(own)), isNamed)
}

// keep moves a call among the refused ones. If that fails it stays in the line.
func (l *line) keep(c *call, cause *protocol.Error, partly bool) {
	d := l.dispatcher
	c.insert.beingKept = true
	d.unfinished++
	d.spawn(func() {
		id, err := d.options.Queue.Refuse(c.insert.entry, cause, partly)
		var setback *protocol.Error
		if err != nil {
			setback = protocol.Errorf(protocol.Unavailable, "cannot keep a refused call: %v", err)
		} else {
			l.log(slog.LevelError, "a queued call was refused, and is kept; see `outrigger queue`", "id", id, "error", cause)
		}
		d.lock()
		defer d.unlock()
		l.finish(c, setback)
		d.finishOne()
	})
}

// finish ends a call's turn. With a setback its entry stays in the line.
func (l *line) finish(c *call, setback *protocol.Error) {
	l.underway--
	if l.current == c {
		l.current = nil
	}
	if setback == nil {
		l.dispatcher.options.Queue.Done(c.insert.entry)
		l.dispatcher.wakeWaiters(c.request.key)
	} else {
		l.setback = cmp.Or(l.setback, setback)
		l.startDraining()
	}
	l.review()
}

func (l *line) log(level slog.Level, message string, details ...any) {
	where := []any{"tenant", l.address.Tenant, "table", cmp.Or(l.address.Table, string(l.address.Signal))}
	l.dispatcher.options.Log.Log(context.Background(), level, message, append(where, details...)...)
}
