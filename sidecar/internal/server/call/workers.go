package call

import "sync"

// workers run admitted calls in their order. Admission bounds the queue.
type workers struct {
	mu     sync.Mutex
	wake   sync.Cond
	queue  []*call
	closed bool
}

func startWorkers(count int, goroutines *sync.WaitGroup) *workers {
	w := &workers{}
	w.wake.L = &w.mu
	for range count {
		goroutines.Go(func() {
			for c := w.next(); c != nil; c = w.next() {
				c.work()
			}
		})
	}
	return w
}

func (w *workers) add(c *call) {
	w.mu.Lock()
	w.queue = append(w.queue, c)
	w.mu.Unlock()
	w.wake.Signal()
}

func (w *workers) next() *call {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) == 0 && !w.closed {
		w.wake.Wait()
	}
	if w.closed {
		return nil
	}
	c := w.queue[0]
	w.queue[0] = nil
	w.queue = w.queue[1:]
	return c
}

func (w *workers) close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.wake.Broadcast()
}
