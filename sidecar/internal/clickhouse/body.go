package clickhouse

import (
	"errors"
	"io"
	"strconv"
	"sync"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"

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
	if r.missing -= int64(n); err != nil && r.missing > 0 {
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

// textRows collects the rows of Native blocks as text. A value that is no String or UInt8, as in the
// statuses of DDL on a cluster, is left empty.
type textRows [][]string

// DecodeResult implements proto.Result.
func (t *textRows) DecodeResult(r *proto.Reader, revision int, block proto.Block) error {
	if block.Rows == 0 {
		return (&proto.Results{}).DecodeResult(r, revision, block)
	}
	var columns proto.Results
	if err := columns.Auto().DecodeResult(r, revision, block); err != nil {
		return err
	}
	rows := make([][]string, block.Rows)
	for _, column := range columns {
		for i := range rows {
			value := ""
			switch values := column.Data.(type) {
			case *proto.ColStr:
				value = values.Row(i)
			case *proto.ColUInt8:
				value = strconv.Itoa(int(values.Row(i)))
			}
			rows[i] = append(rows[i], value)
		}
	}
	*t = append(*t, rows...)
	return nil
}

// decodeRows reads a reply in the Native format.
func decodeRows(body io.Reader) ([][]string, error) {
	var rows textRows
	for reader := proto.NewReader(body); ; {
		var block proto.Block
		if err := block.DecodeRawBlock(reader, 0, &rows); errors.Is(err, io.EOF) && block.Columns == 0 {
			return rows, nil
		} else if err != nil {
			return nil, err
		}
	}
}
