package clickhouse

import (
	"errors"
	"io"
	"strconv"

	"github.com/ClickHouse/ch-go/proto"
)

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
	reader := proto.NewReader(body)
	for {
		var block proto.Block
		err := block.DecodeRawBlock(reader, 0, &rows)
		if errors.Is(err, io.EOF) && block.Columns == 0 {
			return rows, nil
		}
		if err != nil {
			return nil, err
		}
	}
}
