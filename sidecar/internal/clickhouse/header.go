package clickhouse

import (
	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/column"
	"outrigger/sidecar/internal/rows"
)

// A header has the type of each column in the empty block with which a server accepts an insert.
type header map[string]string

// DecodeResult implements proto.Result.
func (h header) DecodeResult(r *proto.Reader, _ int, block proto.Block) error {
	for range block.Columns {
		name, err := r.Str()
		if err != nil {
			return err
		}
		h[name], err = r.Str()
		if err != nil {
			return err
		}
		if _, err := r.Bool(); err != nil { // whether it has a serialization of its own
			return err
		}
	}
	return nil
}

// check refuses rows that were made for a table as it no longer is.
func (h header) check(target rows.Target) error {
	for i, made := range target.Types {
		name := target.Columns[i]
		if live := h[name]; live != made && !column.Parse(made).KeepsMeaningIn(column.Parse(live)) {
			refusal := SetupError("the type of column %q has changed since the rows were read", name)
			refusal.Code = int(proto.ErrTypeMismatch)
			return refusal
		}
	}
	return nil
}
