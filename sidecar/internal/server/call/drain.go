package call

import (
	"log/slog"
	"time"

	"outrigger/protocol"
	diskqueue "outrigger/sidecar/internal/write/queue"
)

func (l *line) startDraining() {
	if l.draining {
		return
	}
	l.draining = true
	l.dispatcher.unfinished++
	l.dispatcher.spawn(l.drain)
}

// drain starts the line's calls one after another, until none is left on the disk.
func (l *line) drain() {
	for l.await(l.mayGoOn) {
		setback, caughtUp := l.takeStock()
		switch {
		case caughtUp:
			return
		case setback != nil:
			l.outwait(setback)
		default:
			l.startNext()
		}
	}
}

// mayGoOn holds once the last call has been batched or, after a setback, when all have ended.
func (l *line) mayGoOn() bool { return l.current == nil && (l.setback == nil || l.underway == 0) }

// takeStock ends the draining if the disk has no further call.
func (l *line) takeStock() (setback *protocol.Error, caughtUp bool) {
	d := l.dispatcher
	d.lock()
	defer d.unlock()
	if l.setback != nil || d.options.Queue.HasNext(l.address) {
		return l.setback, false
	}
	l.draining = false
	if d.closing() && l.queue != nil {
		l.queue.flush()
	}
	l.review()
	d.finishOne()
	return nil, true
}

func (l *line) startNext() {
	d := l.dispatcher
	entry, err := d.options.Queue.Next(l.address)
	if err == nil && entry.Call.Header.DedupToken != "" && !l.await(func() bool { return l.underway == 0 }) {
		return
	}
	d.lock()
	defer d.unlock()
	if err != nil {
		l.setback = protocol.Errorf(protocol.Unavailable, "cannot read the queue: %v", err)
	} else if l.setback == nil {
		l.start(entry)
	}
}

// await returns when ready holds under the lock, or false when the dispatcher has stopped.
func (l *line) await(ready func() bool) bool {
	d := l.dispatcher
	for !d.hasStopped() {
		d.lock()
		done := ready()
		d.unlock()
		if done {
			return true
		}
		select {
		case <-l.changed:
		case <-d.stopped:
		}
	}
	return false
}

// outwait lets the calls that are underway end, pauses, and goes back to the first that is not done.
func (l *line) outwait(setback *protocol.Error) {
	d := l.dispatcher
	if !l.await(l.mayGoOn) {
		return
	}
	l.log(slog.LevelWarn, "queued calls cannot be stored yet, and will be tried again", "code", setback.Code, "error", setback)
	d.lock()
	next := l.backoff.Next()
	d.unlock()
	select {
	case <-time.After(time.Until(next)):
	case <-d.stopped:
	}
	d.lock()
	defer d.unlock()
	l.setback = nil
	d.options.Queue.Rewind(l.address)
}

// start runs an entry as a call that no host waits for.
func (l *line) start(entry *diskqueue.Entry) {
	d := l.dispatcher
	c := d.drainSession.newCall(requestOf(&entry.Call), queuedHeaderBytes)
	if entry.Call.Packed {
		c.ticket.Need = min(c.ticket.Need+int(entry.Call.BodyBytes), d.budget.Capacity())
	}
	l.begin(c, entry)
	l.current = c
	q, err := d.drainSession.queueFor(&c.request)
	if err != nil {
		c.fail(protocol.AsError(err, protocol.Misconfigured))
		return
	}
	c.join(q, q.admission)
	c.wait()
}
