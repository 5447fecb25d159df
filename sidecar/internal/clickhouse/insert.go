package clickhouse

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows"
)

// An attempt has insertTimeout, and a further second for each slowBytesPerSecond of its body.
const (
	insertTimeout      = 2 * time.Minute
	slowBytesPerSecond = 1 << 20
)

// These bound the wait for a query's id, which a server frees only some time after it has answered.
const (
	firstIDPause = 10 * time.Millisecond
	maxIDPause   = 160 * time.Millisecond
)

// A Report is the server's account of an insert. Its figures include the targets of materialized
// views, and for a Distributed table they cover the local shard alone.
type Report struct {
	// Known is false over HTTP, which reports none of this.
	Known bool
	// Bytes is the size that decides between Compact and Wide, summed over the parts. Bytes and Rows
	// count deduplicated parts too.
	Bytes, Rows int
	// CompactParts and WideParts count what tables that are not replicated have committed. Older
	// servers count replicated and deduplicated parts too.
	CompactParts, WideParts int
	// Parts counts all that were built.
	Parts int
	// Duplicates is above 0 if the server already had a part under this token. A replicated table counts each
	// such part once or, on older servers, only if this replica holds it. A plain table may count it twice.
	Duplicates int
}

func (r *Report) count(event string, increment int) {
	switch event {
	case "MergeTreeDataWriterUncompressedBytes":
		r.Bytes += increment
	case "MergeTreeDataWriterRows":
		r.Rows += increment
	case "InsertedCompactParts":
		r.CompactParts += increment
	case "InsertedWideParts":
		r.WideParts += increment
	case "DuplicatedInsertedBlocks":
		r.Duplicates += increment
	case "MergeTreeDataWriterBlocks":
		r.Parts += increment
	default:
		return
	}
	r.Known = true
}

// Insert makes one attempt at one of the client's addresses, without waiting for a query's turn: the
// caller bounds the inserts that run at once. Any error is an *Error.
func (c *Client) Insert(ctx context.Context, address string, batch *rows.Frozen) (Report, error) {
	batch = c.withURLSettings(batch)
	name := sqltext.ParseTableName(batch.Target.Table)
	fullName := name.In(c.Database()).String()

	// While one attempt runs, the server refuses another with its id, so the two cannot race.
	id := sha256.Sum256([]byte(fullName + batch.Token))
	insert := &request{
		sql:      insertStatement(name, batch.Target),
		id:       fmt.Sprintf("outrigger-%x", id[:16]),
		settings: insertSettings(batch),
		timeout:  insertTimeout + time.Duration(batch.Body.RawBytes/slowBytesPerSecond)*time.Second,
		batch:    batch,
	}
	answer, err := c.attempt(ctx, address, insert)
	for pause := firstIDPause; pause <= maxIDPause && asError(err).is(proto.ErrQueryWithSameIDIsAlreadyRunning); pause *= 4 {
		time.Sleep(pause)
		answer, err = c.attempt(ctx, address, insert)
	}
	if failure := asError(err); failure != nil {
		failure.Message = "table " + batch.Target.Table + ": " + failure.Message
	}
	return answer.report, err
}

func insertStatement(name sqltext.TableName, target rows.Target) string {
	columns := ""
	if len(target.Columns) > 0 {
		columns = " (" + strings.Join(sqltext.Each(target.Columns, sqltext.QuoteName), ",") + ")"
	}
	// TABLE keeps a table that is called FUNCTION from being read as the keyword.
	return "INSERT INTO TABLE " + name.String() + columns
}
