package clickhouse

import (
	"sync"
	"time"
)

const answerLifetime = time.Minute

// answers remembers what a server said to questions whose answers seldom change. It forgets all of
// them at once, which also bounds its size.
type answers struct {
	mu    sync.Mutex
	since time.Time
	known map[string]answer
}

type answer struct {
	rows [][]string
	err  error
}

// recall returns the remembered answer to a question, or else asks.
func (a *answers) recall(question string, ask func() ([][]string, error)) ([][]string, error) {
	if known, ok := a.lookup(question); ok {
		return known.rows, known.err
	}
	rows, err := ask()
	if err == nil {
		a.remember(question, answer{rows: rows})
	}
	return rows, err
}

func (a *answers) lookup(question string) (answer, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if time.Since(a.since) > answerLifetime {
		a.known = nil
	}
	known, ok := a.known[question]
	return known, ok
}

func (a *answers) remember(question string, known answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.known == nil {
		a.known, a.since = map[string]answer{}, time.Now()
	}
	a.known[question] = known
}

func (a *answers) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.known = nil
}
