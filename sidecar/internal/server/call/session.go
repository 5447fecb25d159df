package call

import (
	"fmt"
	"maps"
	"slices"

	"outrigger/protocol"
	"outrigger/sidecar/internal/server/admit"
	"outrigger/sidecar/internal/write/ledger"
	diskqueue "outrigger/sidecar/internal/write/queue"
)

// MaxPerSession bounds the calls in flight on a connection.
const MaxPerSession = 32768

var errTooManyCalls = protocol.Errorf(protocol.Busy, "the connection has %d calls in flight, which is the limit", MaxPerSession)

// An Outbox queues frames for a host. Its methods do not block.
type Outbox interface {
	Send(header *protocol.Header)
	// SendBody calls sent, from another goroutine, when it no longer needs the body.
	SendBody(header *protocol.Header, body [][]byte, sent func())
}

// A Session is the calls of one connection. One goroutine calls its methods. After an error from one,
// the connection cannot go on.
type Session struct {
	dispatcher  *Dispatcher
	out         Outbox
	decodeQueue *queue

	// calls are those that have not been answered.
	calls map[uint32]*call
	// silentCalls counts the bodies that have stopped coming. The host is asked for no more meanwhile.
	silentCalls int
	longRows    longRows

	// Inserts are numbered, so that a flush knows which came before it.
	inserts, flushedInserts uint64
	unansweredInserts       int
	// awaited counts, by queue, those of them that wait for their rows to be stored.
	awaited map[*queue]int
	watcher watcher
	flushes []*flush
}

// Open starts the session of a new connection.
func (d *Dispatcher) Open(out Outbox) *Session {
	d.lock()
	defer d.unlock()
	s := &Session{
		dispatcher: d, out: out, decodeQueue: &queue{admission: d.admission.NewQueue(admit.QueueOptions{})},
		calls: map[uint32]*call{}, awaited: map[*queue]int{}, longRows: longRows{byName: map[ledger.Key]*pieces{}},
	}
	s.watcher.session = s
	return s
}

func (s *Session) newCall(r request, headerBytes int) *call {
	c := &call{session: s, request: r}
	capacity := s.dispatcher.budget.Capacity()
	c.ticket = admit.Ticket{Call: c, Overhead: callBytes + 2*headerBytes}
	c.ticket.Need = min(r.estimate(capacity)+c.ticket.Overhead, capacity)
	return c
}

// join makes the call one of a queue's, to wait at one of its two entrances.
func (c *call) join(q *queue, entrance *admit.Queue) {
	c.queue = q
	c.ticket.Queue = entrance
	q.calls++
	c.session.dispatcher.unfinished++
}

// Begin takes the first frame of a call, whose body it may read.
func (s *Session) Begin(frame *protocol.Frame, readBody func([]byte) error) error {
	if frame.Size < 0 || (frame.BodyBytes != 0 && frame.BodyBytes != frame.Size) {
		return fmt.Errorf("%w: a call of size %d with a body of %d bytes", protocol.ErrBadFrame, frame.Size, frame.BodyBytes)
	}
	d := s.dispatcher
	r, refusal := newRequest(frame, &d.options)
	c := s.newCall(r, frame.HeaderBytes)
	if c.isIntake() {
		c.insert.intake = &intake{}
	}
	var broken error
	wellFormed := refusal == nil
	if wellFormed && frame.BodyBytes > 0 {
		broken = c.body.readEarly(d.waitingRoom, frame.Size, readBody)
	}

	d.lock()
	defer d.unlock()
	if s.calls[frame.ID] != nil {
		broken = fmt.Errorf("%w: the id %d is in use", protocol.ErrBadFrame, frame.ID)
	}
	if broken != nil {
		c.body.dropEarly()
		return broken
	}
	s.calls[frame.ID] = c
	if c.request.mayHaveOtherPieces() {
		s.longRows.join(c)
	}
	if wellFormed {
		refusal = s.assignQueue(c)
	}
	if refusal != nil {
		c.fail(protocol.AsError(refusal, protocol.BadPayload))
	} else {
		c.wait()
	}
	return nil
}

// assignQueue gives a call its queue, or says why it is not taken.
func (s *Session) assignQueue(c *call) error {
	d := s.dispatcher
	switch {
	case d.closing():
		return errClosing
	case len(s.calls) > MaxPerSession:
		return errTooManyCalls
	case d.options.Sizing.Threads == 0 && (!c.request.inserts() || !c.keyStatus().Taken):
		return protocol.Errorf(protocol.Disabled, "the sidecar is switched off (OUTRIGGER_THREADS=0)")
	}
	q, err := s.queueFor(&c.request)
	if err != nil {
		return err
	}
	entrance := q.admission
	if c.isIntake() && (d.isBehind(diskqueue.AddressOf(&c.request.header)) || !entrance.HasRoomToWait(c.ticket.Overhead)) {
		entrance = q.intake
	}
	if !entrance.HasRoomToWait(c.ticket.Overhead) {
		return protocol.Errorf(protocol.Busy, "more calls are waiting than the memory budget allows (--memory): %s", q.refusal(entrance.Reason()))
	}
	c.join(q, entrance)
	if c.request.inserts() {
		s.inserts++
		c.insert.number = s.inserts
		s.unansweredInserts++
	}
	if c.request.inserts() && !c.isIntake() {
		s.awaited[q]++
		c.watchArrival()
	}
	return nil
}

func (s *Session) queueFor(r *request) (*queue, error) {
	if r.header.Type == protocol.TypeDecode {
		return s.decodeQueue, nil
	}
	key := queueKey{signal: r.header.Signal, table: r.header.Table}
	if !r.inserts() {
		key.session = s
	}
	return s.dispatcher.queues.find(r.header.Tenant, key)
}

// Chunk takes a further frame of a body.
func (s *Session) Chunk(frame *protocol.Frame, readBody func([]byte) error) error {
	d := s.dispatcher
	d.lock()
	c := s.calls[frame.ID]
	if c == nil || (c.state != receiving && c.state != silent) {
		// The call has ended while this chunk was on its way.
		d.unlock()
		return nil
	}
	have, size := len(c.body.bytes), c.request.header.Size
	if have+frame.BodyBytes > size {
		d.unlock()
		return fmt.Errorf("%w: chunks of more than the %d bytes that the call announced", protocol.ErrBadFrame, size)
	}
	c.onChunkBegun()
	c.body.bytes = c.body.bytes[:have+frame.BodyBytes]
	d.unlock()

	err := readBody(c.body.bytes[have:])

	d.lock()
	defer d.unlock()
	if err != nil {
		// Close ends it. Until then it must not pass for whole, nor be answered.
		c.body.bytes = c.body.bytes[:have]
	}
	c.onChunkRead()
	return err
}

// Cancel withdraws a call, unless it has been accepted.
func (s *Session) Cancel(id uint32) {
	s.dispatcher.lock()
	defer s.dispatcher.unlock()
	if c := s.calls[id]; c != nil {
		c.onWithdrawn()
	}
}

// Close withdraws the calls that are not accepted. The others are written all the same.
func (s *Session) Close() {
	d := s.dispatcher
	d.lock()
	defer d.unlock()
	s.flushQueues()
	for _, c := range slices.Collect(maps.Values(s.calls)) {
		c.onWithdrawn()
	}
	for q := range d.queues.all {
		delete(q.watchers, s)
		if q.key.session == s && q.calls == 0 {
			d.queues.close(q)
		}
	}
}

// track follows a call's change of state.
func (s *Session) track(c *call, previous, next state) {
	if next == silent {
		s.silentCalls++
	}
	if previous == silent {
		s.endSilence()
	}
	if p := c.insert.pieces; p != nil {
		p.track(c, previous, next)
	}
	if next != ended {
		return
	}
	if p := c.insert.pieces; p != nil {
		s.longRows.tidy(p)
	}
	if c.queue != nil {
		s.dispatcher.finishOne()
		c.queue.calls--
		c.queue.lastUsed = s.dispatcher.lastActive
	}
}

func (s *Session) endSilence() {
	s.silentCalls--
	if s.silentCalls > 0 {
		return
	}
	s.decodeQueue.admission.Wake()
	for q := range s.dispatcher.queues.all {
		q.admission.Wake()
		q.intake.Wake()
	}
}

// awaits reports whether the host is still owed the call's answer.
func (s *Session) awaits(c *call) bool { return s.calls[c.request.header.ID] == c }

// answer sends a call's one result or error, unless it has had that.
func (s *Session) answer(c *call, header *protocol.Header) {
	if !s.awaits(c) {
		return
	}
	var code protocol.Code
	if header.Error != nil {
		code = header.Error.Code
	} else if header.Receipt.Duplicate {
		s.dispatcher.options.Metrics.Duplicate()
	}
	s.out.Send(header)
	s.noteAnswer(c, code)
}

func (s *Session) noteAnswer(c *call, code protocol.Code) {
	header := &c.request.header
	s.dispatcher.options.Metrics.Call(header.Type, header.Size, code)
	delete(s.calls, header.ID)
	if c.insert.number > 0 {
		s.countAnsweredInsert(c)
	}
}
