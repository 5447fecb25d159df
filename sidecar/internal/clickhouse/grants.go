package clickhouse

import (
	"context"

	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows"
)

// QuoteTable returns a table's name as SQL, with its database if the name or the URL has one.
func (c *Client) QuoteTable(name string) string {
	return sqltext.ParseTableName(name).In(c.Database()).String()
}

// Lacks reports whether the user is known to lack a grant, given as SQL such as "CREATE TABLE ON db.t".
// Servers before 24.10 cannot tell.
func (c *Client) Lacks(ctx context.Context, grant string) bool {
	granted, err := oneValue(c.query(ctx, &request{sql: "CHECK GRANT " + grant, noDatabase: true}))
	return err == nil && granted == "0"
}

// InsertNothing makes an insert of no rows, which meets the same grants and constraints as any other.
func (c *Client) InsertNothing(ctx context.Context, address, table string) error {
	body, err := rows.EncodeInMemory(func(w *rows.Writer) error {
		w.Append([]byte("[]"))
		return nil
	})
	if err == nil {
		_, err = c.Insert(ctx, address, &rows.Frozen{Target: rows.Target{Table: table, Format: rows.JSONEachRow}, Body: body})
	}
	return err
}
