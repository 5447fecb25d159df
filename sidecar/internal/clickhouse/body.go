package clickhouse

import (
	"io"
	"sync"

	"github.com/ClickHouse/ch-go/compress"

	"outrigger/sidecar/internal/rows"
)

// An exactReader gives a stated number of bytes, or else an error. A spool file that has lost its
// tail must not pass for a shorter batch, which the server would store under the whole one's token.
type exactReader struct {
	mu      sync.Mutex
	source  io.Reader
	missing int64
	stopped bool
}

func framesOf(body rows.Body) *exactReader {
	return &exactReader{source: body.Open(), missing: body.Bytes}
}

func inflated(body rows.Body) *exactReader {
	return &exactReader{source: compress.NewReader(body.Open()), missing: body.RawBytes}
}

func (r *exactReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.missing == 0 {
		return 0, io.EOF
	}
	if r.stopped {
		return 0, io.ErrClosedPipe
	}
	n, err := r.source.Read(p[:min(int64(len(p)), r.missing)])
	r.missing -= int64(n)
	if err != nil && r.missing > 0 {
		return n, SetupError("the batch cannot be read back, %d bytes before its end: %v", r.missing, err)
	}
	return n, nil
}

// stop ends all reading of the source, and reports whether its last byte has been given out.
func (r *exactReader) stop() (complete bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	return r.missing == 0
}
