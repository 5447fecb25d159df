package call

import (
	"errors"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/protocol"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/lines"
)

// skippingSlack is the age of a schema by which bad values are skipped. A sender with some in each call
// would otherwise have its table read again for each.
const skippingSlack = time.Second

// errOldSchema starts a call over, once its table has been read again.
var errOldSchema = errors.New("the table may have been altered")

// toLines reads JSON rows. It only checks their form for the queue, if their table has never been described.
func (c *call) toLines() (segments []rows.Segment, err error) {
	limits := &c.session.dispatcher.options.Config
	faults := rowFaults{call: c}
	in := lines.Input{
		Columns: c.request.header.Columns, Reject: faults.reject,
		MaxRows: limits.MaxRows, MaxOutputBytes: limits.MaxOutputBytes, MaxPartitions: maxPartitions,
	}
	if len(in.Columns) == 0 {
		in.Columns = nil
	}
	c.insert.uncheckedItems = 0
	c.insert.unreadRows = 0
	if c.tables == nil {
		c.insert.uncheckedItems, err = lines.Count(c.body.bytes, in)
		return nil, err
	}

	layout, err := c.tables.Layout(c.request.header.Settings)
	if err != nil {
		return nil, err
	}
	defer c.body.account.Free(c.body.bytes)
	segments, err = layout.Read(c.body.bytes, c.body.account, in)
	if faults.firstStray != nil {
		return nil, faults.judgeStrays(err == nil && len(segments) == 0)
	}
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.Misconfigured && c.mayHaveOldSchema(0) {
		return nil, errOldSchema
	}
	return segments, err
}

// rowFaults decides what the bad rows of a call mean for it.
type rowFaults struct {
	call *call
	// firstStray is the refusal of a first row with a key that is no column. The reading then goes on, to
	// see whether all rows have one.
	firstStray *protocol.Error
}

func (f *rowFaults) reject(row int, fault lines.Fault) error {
	c := f.call
	if f.firstStray != nil {
		if fault.UnknownKey {
			return nil
		}
		return f.firstStray
	}
	var slack time.Duration
	if c.request.header.SkipBadRows && !fault.UnknownKey {
		slack = skippingSlack
	}
	if !fault.Malformed && c.mayHaveOldSchema(slack) {
		return errOldSchema
	}
	refusal := c.insert.rows.Reject(row, fault.Message)
	switch {
	case refusal == nil:
		c.insert.unreadRows++
		return nil
	case fault.UnknownKey && c.queue.target.HadColumn(fault.Key):
		return blameTheTable(refusal)
	case fault.UnknownKey && row == 0:
		f.firstStray = refusal
		return nil
	}
	return refusal
}

func (f *rowFaults) judgeStrays(inEveryRow bool) error {
	if inEveryRow {
		return blameTheTable(f.firstStray)
	}
	return f.firstStray
}

// blameTheTable has the sender keep its rows, as the table may be in the middle of a change.
func blameTheTable(refusal *protocol.Error) error {
	refusal.Code = protocol.Misconfigured
	refusal.ClickHouseCode = int(proto.ErrIncorrectData)
	return refusal
}

// mayHaveOldSchema keeps a row from being refused by a schema from before an ALTER that its sender has seen.
// A call that could not wait for its table goes by the last one.
func (c *call) mayHaveOldSchema(slack time.Duration) bool {
	return !c.spilled() && c.queue.target.Recheck(c.tables, c.request.arrived.Add(-slack))
}
