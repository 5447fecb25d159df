// Package clickhouse makes a fallback that inserts rows through the host's own connection to
// ClickHouse. It imports no driver.
package clickhouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	outrigger "outrigger/clients/go"
)

// A Conn runs one statement, which has its rows in its text. clickhouse-go's Conn is one, and SQL and
// HTTP make others.
type Conn interface {
	Exec(ctx context.Context, query string, args ...any) error
}

// Fallback returns a fallback for InsertRows that sends ClickHouse what the sidecar would be sent. tenants
// has a connection for each tenant of the sidecar's config file, and may be nil. A call for any other is refused.
func Fallback(conn Conn, tenants map[string]Conn) outrigger.Fallback {
	destinations := map[string]*destination{"": {conn: conn}}
	for tenant, own := range tenants {
		destinations[tenant] = &destination{conn: own}
	}
	return outrigger.Fallback{
		InsertRows: func(ctx context.Context, table string, rows outrigger.Rows, options outrigger.RowsOptions) (outrigger.Receipt, error) {
			d := destinations[options.Tenant]
			if d == nil || d.conn == nil {
				message := fmt.Sprintf("the fallback has no connection for the tenant %q; add one to its tenants", options.Tenant)
				return outrigger.Receipt{}, &outrigger.Error{Code: outrigger.Misconfigured, Message: message, Key: options.Key}
			}
			return d.insertRows(ctx, table, rows, options)
		},
	}
}

type destination struct {
	conn Conn
	// lacked has the names of our settings that this server is too old or too new for.
	lacked sync.Map
}

func (d *destination) insertRows(ctx context.Context, table string, rows outrigger.Rows, options outrigger.RowsOptions) (outrigger.Receipt, error) {
	b := &batcher{options: options, send: func(full *batch) error { return d.insert(ctx, table, full, options) }}
	write := rows.WriteTo
	if options.SkipBadRows {
		write = rows.WriteWithNullsTo
	}
	err := checkSettings(options.Settings)
	if err == nil {
		_, err = write(b)
	}
	if err == nil {
		err = b.flush()
	}
	if err == nil {
		return b.receipt, nil
	}
	if failure, ok := errors.AsType[*outrigger.Error](err); ok {
		failure.Key = options.Key
		failure.Written = b.receipt.Rows
		if failure.Written > 0 && failure.Code.NotTaken() {
			failure.Code = outrigger.UnknownOutcome
		}
	}
	return outrigger.Receipt{}, err
}

func (d *destination) insert(ctx context.Context, table string, b *batch, options outrigger.RowsOptions) error {
	token := cmp.Or(options.DedupToken, tokenOf(b, options))
	for {
		settings := insertSettings(options.Settings, &d.lacked)
		settings[tokenSetting] = token
		err := d.conn.Exec(ctx, statement(table, options.Columns, settings)+"\n"+string(b.lines))
		if err == nil {
			return nil
		}
		unknown := unknownSetting(err, settings)
		if !isOnlyOurs(unknown, options.Settings) {
			return insertFailure(err, b.indexes, options.SkipBadRows)
		}
		d.lacked.Store(unknown, true)
	}
}

// tokenOf lets ClickHouse drop the repeat of a keyed call, from any process. The token covers the bytes, as
// it must never drop other rows. A call without a key has one too, or equal rows would count as a repeat.
func tokenOf(b *batch, options outrigger.RowsOptions) string {
	if options.Key == "" {
		return rand.Text()
	}
	digest := sha256.New()
	fmt.Fprintf(digest, "%q %q %d\n", options.Key, options.Columns, b.indexes[0])
	digest.Write(b.lines)
	return fmt.Sprintf("%x", digest.Sum(nil))
}
