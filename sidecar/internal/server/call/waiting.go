package call

import "time"

// hurryAgainAfter is when batches are asked again that could not be hurried yet.
const hurryAgainAfter = 20 * time.Millisecond

// A watcher hurries a session's batches when their host is waiting for them. A session has one for
// all its stored inserts, as a worker waits for whichever tables its job has, and one for those of
// each queue, as one process can have workers beside senders on their own clock.
type watcher struct {
	session *Session
	// queue is nil for all of the session's.
	queue   *queue
	pace    pace
	maxWait time.Duration
	timer   *time.Timer
	// wakeAt is when the timer fires, or zero.
	wakeAt time.Time
}

// watchersOf returns the two that a stored insert counts for.
func (s *Session) watchersOf(q *queue) [2]*watcher {
	if q.watchers[s] == nil {
		q.watchers[s] = &watcher{session: s, queue: q}
	}
	return [2]*watcher{&s.watcher, q.watchers[s]}
}

// watch tells them of an event, and has them judge anew.
func (c *call) watch(event func(w *watcher, now time.Time)) {
	if c.insert.watchers[0] == nil {
		return
	}
	now := time.Now()
	for _, w := range c.insert.watchers {
		event(w, now)
		w.review(now)
	}
}

func (c *call) watchArrival() {
	c.insert.watchers = c.session.watchersOf(c.queue)
	now := time.Now()
	for _, w := range c.insert.watchers {
		w.maxWait = c.queue.target.MaxWait()
		w.pace.sawCall(now, w.maxWait)
	}
}

func (w *watcher) onExpected(time.Time) { w.pace.upstream++ }

// onArrived counts the silence from acceptance, which a host may be awaiting.
func (w *watcher) onArrived(now time.Time) {
	w.pace.upstream--
	w.pace.lastEvent = now
}

func (w *watcher) onAnswered(now time.Time) { w.pace.sawAnswer(now) }

func (w *watcher) review(now time.Time) {
	at := w.pace.waitingAt(w.maxWait)
	if at.IsZero() {
		return
	}
	if !now.Before(at) {
		w.pace.sawSilence(now)
		if w.hurry() {
			return
		}
		at = now.Add(hurryAgainAfter)
	}
	// A timer that is early only leads here again, which is cheaper than moving it for each call.
	if !w.wakeAt.IsZero() && !at.Before(w.wakeAt) {
		return
	}
	w.wakeAt = at
	if w.timer == nil {
		w.timer = time.AfterFunc(at.Sub(now), w.wake)
	} else {
		w.timer.Reset(at.Sub(now))
	}
}

func (w *watcher) wake() {
	w.session.dispatcher.lock()
	defer w.session.dispatcher.unlock()
	w.wakeAt = time.Time{}
	w.review(time.Now())
}

// hurry reports whether every batch with the host's rows is now sealed.
func (w *watcher) hurry() bool {
	if w.queue != nil {
		return w.queue.target.Batcher.Hurry(w.session)
	}
	all := true
	for q := range w.session.awaited {
		if !q.target.Batcher.Hurry(w.session) {
			all = false
		}
	}
	return all
}
