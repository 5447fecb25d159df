package cli

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	redrawEvery = 100 * time.Millisecond
	maxBarWidth = 30
)

// A progress is the last line of the terminal while files are sent. Elsewhere it shows nothing.
// The bytes written to it count as read.
type progress struct {
	// total is 0 when some input has no known size.
	total      int64
	read, rows atomic.Int64
	began      time.Time

	mu sync.Mutex
	// timer is nil when the line is not shown.
	timer *time.Timer
}

func startProgress(names []string) *progress {
	p := &progress{began: time.Now()}
	for _, name := range names {
		info, err := os.Stat(name)
		if name == stdinName {
			info, err = os.Stdin.Stat()
		}
		if err != nil || info.IsDir() {
			continue
		}
		if !info.Mode().IsRegular() {
			p.total = 0
			break
		}
		p.total += info.Size()
	}
	if isTerminal(os.Stderr) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.timer = time.AfterFunc(redrawEvery, p.redraw)
	}
	return p
}

func (p *progress) Write(bytes []byte) (int, error) {
	p.read.Add(int64(len(bytes)))
	return len(bytes), nil
}

func (p *progress) redraw() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		columns, _ := terminalSize(os.Stderr)
		fmt.Fprint(os.Stderr, "\r", p.line(columns-1, time.Since(p.began)), clearToLineEnd)
		p.timer.Reset(redrawEvery)
	}
}

func (p *progress) line(width int, elapsed time.Duration) string {
	read := p.read.Load()
	text := fmt.Sprintf("%s  %s/s", size(read), size(int64(float64(read)/elapsed.Seconds())))
	if rows := p.rows.Load(); rows > 0 {
		text += "  " + plural(int(rows), "row")
	}
	if p.total > 0 {
		share := min(float64(read)/float64(p.total), 1)
		barWidth := min(maxBarWidth, width/3)
		filled := int(share * float64(barWidth))
		text = fmt.Sprintf("%s%s %3d%%  %s", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), int(100*share), text)
	}
	return shorten(text, max(width, 1))
}

// printf prints a line above the bar.
func (p *progress) printf(out *os.File, format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	fmt.Fprintf(out, format, args...)
}

func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
	p.timer = nil
}

func (p *progress) erase() {
	if p.timer != nil {
		fmt.Fprint(os.Stderr, "\r", clearToLineEnd)
	}
}
