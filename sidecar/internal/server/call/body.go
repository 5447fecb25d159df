package call

import "outrigger/sidecar/internal/memory"

// A body is a call's payload, and the memory for it and for what is made of it.
type body struct {
	bytes []byte
	// early holds bytes if they came with the call. Otherwise account does.
	early, account *memory.Account
}

// readEarly keeps a body that came with its call, if the waiting room has space for it.
func (b *body) readEarly(waitingRoom *memory.Budget, size int, read func([]byte) error) error {
	b.early = waitingRoom.Open()
	buffer, noRoom := b.early.Alloc(size)
	if noRoom != nil {
		b.dropEarly()
		return nil //nolint:nilerr // the host is asked for the body again when the call has its turn
	}
	b.bytes = buffer[:size]
	return read(b.bytes)
}

func (b *body) dropEarly() {
	if b.early != nil {
		b.early.Close()
		b.early = nil
		b.bytes = nil
	}
}

func (b *body) dropMemory() {
	if b.account != nil {
		b.account.Close()
		b.account = nil
		b.bytes = nil
	}
}

func (c *call) hasWholeBody() bool { return len(c.body.bytes) == c.request.header.Size }

// makeBuffer serves the state filling, without the lock.
func (c *call) makeBuffer() {
	var buffer []byte
	var err error
	if c.insert.entry != nil {
		buffer, err = c.readQueuedBody()
	} else {
		buffer, err = c.body.account.Alloc(c.request.header.Size)
	}
	c.session.dispatcher.lock()
	defer c.session.dispatcher.unlock()
	c.body.bytes = buffer
	c.onBufferMade(err)
}
