package rows

import (
	"bytes"
	"io"
	"sync"

	"github.com/ClickHouse/ch-go/compress"
)

// frameBytes keeps a frame and its compressed form in the CPU's cache.
const frameBytes = 256 << 10

// A Writer compresses a body as it is written. After an error it drops its input, and Encode
// reports that error.
type Writer struct {
	out        io.Writer
	compressor *compress.Writer
	pending    []byte
	body       Body
	err        error
}

var writers = sync.Pool{New: func() any {
	return &Writer{compressor: compress.NewWriter(compress.LevelZero, compress.LZ4), pending: make([]byte, 0, frameBytes)}
}}

// Encode runs write on a Writer whose frames go to out. The caller sets the result's Data.
func Encode(out io.Writer, write func(*Writer) error) (Body, error) {
	w := writers.Get().(*Writer)
	defer writers.Put(w)
	w.out = out
	w.pending = w.pending[:0]
	w.body = Body{}
	w.err = nil
	if err := write(w); err != nil {
		return Body{}, err
	}
	w.flush()
	return w.body, w.err
}

// EncodeInMemory is Encode for small bodies.
func EncodeInMemory(write func(*Writer) error) (Body, error) {
	var frames bytes.Buffer
	body, err := Encode(&frames, write)
	body.Data = bytes.NewReader(frames.Bytes())
	return body, err
}

// Append adds data to the body.
func (w *Writer) Append(data []byte) {
	for len(data) > frameBytes-len(w.pending) {
		room := frameBytes - len(w.pending)
		w.pending, data = append(w.pending, data[:room]...), data[room:]
		w.flush()
	}
	w.pending = append(w.pending, data...)
}

// Mark notes that a Native column's name and type have been written, and its values come next.
func (w *Writer) Mark() {
	w.flush()
	w.body.Marks = append(w.body.Marks, w.body.Bytes)
}

func (w *Writer) flush() {
	raw := w.pending
	w.pending = raw[:0]
	if len(raw) == 0 || w.err != nil {
		return
	}
	w.err = w.compressor.Compress(raw)
	if w.err != nil {
		return
	}
	_, w.err = w.out.Write(w.compressor.Data)
	w.body.Bytes += int64(len(w.compressor.Data))
	w.body.RawBytes += int64(len(raw))
}
