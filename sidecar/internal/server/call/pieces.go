package call

import (
	"slices"

	"outrigger/protocol"
	"outrigger/sidecar/internal/write/batch"
	"outrigger/sidecar/internal/write/ledger"
)

// pieces are one connection's calls that share a key, because they carry long rows. They go to the
// batcher in the order of their numbers, and none does after an earlier one has failed.
type pieces struct {
	// name is the key of piece 0.
	name ledger.Key
	// ahead are those that are neither batched nor ended, and batched counts the batched ones.
	ahead   []*call
	batched int

	// sequence keeps the batched pieces in order within queue, and has had all before nextPiece. It is
	// closed once one of them has failed.
	sequence  *batch.Sequence
	queue     *queue
	nextPiece int
	closed    bool

	// failure refuses the pieces after failedPiece, until that one has been sent again and has got further.
	failure     *protocol.Error
	failedPiece int
}

// holdsBack reports whether a piece has to wait for others.
func (p *pieces) holdsBack(c *call) bool {
	first := 0
	if p.batched > 0 {
		// A sequence that the piece cannot join must end first, as after a change of the tenant's settings.
		if p.closed || p.queue != c.queue {
			return true
		}
		first = p.nextPiece // a second call with this key may be repeating those before
	}
	return slices.ContainsFunc(p.ahead, func(other *call) bool {
		number := other.request.header.Piece
		return !other.insert.standsAside && first <= number && number < c.request.header.Piece
	})
}

func (p *pieces) sequenceFor(c *call) *batch.Sequence {
	if p.batched == 0 {
		p.sequence = &batch.Sequence{}
		p.queue = c.queue
		p.closed = false
	}
	p.nextPiece = c.request.header.Piece + 1
	return p.sequence
}

func (p *pieces) noteFailure(c *call, err *protocol.Error) {
	number := c.request.header.Piece
	if c.state == batched {
		p.closed = true
	}
	// The failure of a second call with this key must not stop the pieces of the first.
	repeats := c.state != batched && p.batched > 0 && number < p.nextPiece
	if repeats || c.insert.standsAside || err.Code == protocol.KeyReused {
		return
	}
	if p.failure == nil || p.failure == errAfterReuse || number < p.failedPiece {
		p.failure = err
		p.failedPiece = number
	}
}

// errAfterReuse fails only pieces that are resent. Those come together, while a new call sends none after a refused one.
var errAfterReuse = protocol.Errorf(protocol.Unavailable, "another call has taken its key meanwhile")

// noteReuse keeps the later pieces of a resent call from completing the rows of another.
func (p *pieces) noteReuse(c *call) {
	if p.failure == nil && c.request.isResent() {
		p.failure = errAfterReuse
		p.failedPiece = c.request.header.Piece
	}
}

// noteSuccess follows a piece that is batched, or needs no batch.
func (p *pieces) noteSuccess(c *call) {
	if c.request.header.Piece == p.failedPiece {
		p.failure = nil
	}
}

func (p *pieces) failureBefore(c *call) *protocol.Error {
	if p.failure == nil || c.request.header.Piece <= p.failedPiece || (p.failure == errAfterReuse && !c.request.isResent()) {
		return nil
	}
	return batch.AfterFailure(p.failure)
}

// failLater keeps the failure for the pieces that are here behind the one whose place c takes. They are of other rows than c.
func (p *pieces) failLater(c *call) {
	if p.failure == nil {
		return
	}
	for _, other := range p.ahead {
		if other.request.header.Piece > c.request.header.Piece {
			other.interruption = batch.AfterFailure(p.failure)
		}
	}
}

// track follows a piece's change of state.
func (p *pieces) track(c *call, previous, next state) {
	if previous == batched {
		p.batched--
	}
	if next == batched {
		p.batched++
		p.noteSuccess(c)
	}
	if next != batched && next != ended && previous != batched {
		return
	}
	p.ahead = slices.DeleteFunc(p.ahead, func(other *call) bool { return other == c })
	p.wake()
}

func (p *pieces) wake() {
	for _, other := range p.ahead {
		other.ticket.Queue.Wake()
	}
}

// maxFailedKeys bounds the failures that a connection remembers for pieces that may still be on their way.
const maxFailedKeys = 1024

// longRows has a connection's pieces by their name.
type longRows struct {
	byName map[ledger.Key]*pieces
	// failed are those that are kept for their failure alone, oldest first.
	failed []*pieces
}

func (l *longRows) join(c *call) {
	name := c.request.key
	if c.request.header.Piece != 0 {
		name = c.request.keyOf(0)
	}
	if l.byName[name] == nil {
		l.byName[name] = &pieces{name: name}
	}
	c.insert.pieces = l.byName[name]
	c.insert.pieces.ahead = append(c.insert.pieces.ahead, c)
}

// leave takes out a piece that has been queued. From there on its line keeps it in order.
func (l *longRows) leave(c *call) {
	p := c.insert.pieces
	if p == nil {
		return
	}
	c.insert.pieces = nil
	p.noteSuccess(c)
	p.track(c, c.state, ended)
	l.tidy(p)
}

// tidy forgets pieces of which none is left, and the oldest failure if there are too many.
func (l *longRows) tidy(p *pieces) {
	if p.failure == nil {
		l.forget(p)
		return
	}
	if len(l.failed) == maxFailedKeys {
		l.forget(l.failed[0])
		l.failed = l.failed[1:]
	}
	if p.idle() {
		l.failed = append(l.failed, p)
	}
}

func (l *longRows) forget(p *pieces) {
	if p.idle() && l.byName[p.name] == p {
		delete(l.byName, p.name)
	}
}

func (p *pieces) idle() bool { return len(p.ahead) == 0 && p.batched == 0 }
