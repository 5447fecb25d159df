package chtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// A DB is one database of a server. Its queries run over HTTP as the user
// `default`, and all but Try fail the test on an error.
type DB struct {
	Name     string
	TCPPort  int
	HTTPPort int
	// login is "user:password@" on a server that is not the tests' own.
	login string
	t     T
}

// No connection is kept, so that none goes stale when a server restarts.
var client = &http.Client{Timeout: 5 * time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// TCPAddr returns the host and port of the native protocol.
func (db *DB) TCPAddr() string { return fmt.Sprint("127.0.0.1:", db.TCPPort) }

// HTTPAddr returns the host and port of the HTTP interface.
func (db *DB) HTTPAddr() string { return fmt.Sprint("127.0.0.1:", db.HTTPPort) }

// TCPURL returns the database's clickhouse:// URL.
func (db *DB) TCPURL() string { return "clickhouse://" + db.login + db.TCPAddr() + "/" + db.Name }

// HTTPURL returns the database's http:// URL.
func (db *DB) HTTPURL() string { return "http://" + db.login + db.HTTPAddr() + "/" + db.Name }

// URLs returns both URLs under the keys "tcp" and "http", for a subtest each.
func (db *DB) URLs() map[string]string {
	return map[string]string{"tcp": db.TCPURL(), "http": db.HTTPURL()}
}

// As returns one of a DB's URLs with this user's credentials.
func (u User) As(dbURL string) string {
	return strings.Replace(dbURL, "://", "://"+url.UserPassword(u.Name, u.Password).String()+"@", 1)
}

// Try runs one statement and returns its output, which is TabSeparated unless
// the statement names a format.
func (db *DB) Try(sql string) (string, error) {
	response, err := client.Post("http://"+db.login+db.HTTPAddr()+"/?wait_end_of_query=1&database="+db.Name, "text/plain", strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s\nin: %.500s", body, sql)
	}
	return string(body), nil
}

// Exec runs statements in order.
func (db *DB) Exec(statements ...string) {
	db.t.Helper()
	for _, sql := range statements {
		db.Query(sql)
	}
}

// Query returns a statement's output without the final newline.
func (db *DB) Query(sql string) string {
	db.t.Helper()
	output, err := db.Try(sql)
	check(db.t, err)
	return strings.TrimSuffix(output, "\n")
}

// Int returns the one integer that a query selects.
func (db *DB) Int(sql string) int {
	db.t.Helper()
	n, err := strconv.Atoi(db.Query(sql))
	check(db.t, err)
	return n
}

// Count returns the number of rows in a table.
func (db *DB) Count(table string) int {
	db.t.Helper()
	return db.Int("SELECT count() FROM " + table)
}

// Select returns a query's rows, each decoded from JSON into a Row.
func Select[Row any](db *DB, sql string) []Row {
	db.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(db.Query(sql + " FORMAT JSONEachRow")))
	decoder.UseNumber()
	var rows []Row
	for decoder.More() {
		var row Row
		check(db.t, decoder.Decode(&row))
		rows = append(rows, row)
	}
	return rows
}

// A Part is what system.part_log knows about a part that an insert wrote.
type Part struct {
	QueryID     string
	Partition   string
	Type        string // "Compact" or "Wide"
	Rows        int
	BlockBytes  int // the size that ClickHouse compares with min_bytes_for_wide_part
	BytesOnDisk int
}

// Parts returns the parts that inserts have committed to a table, oldest first.
// Merged and deduplicated parts are not among them.
func (db *DB) Parts(table string) []Part {
	db.t.Helper()
	db.Exec("SYSTEM FLUSH LOGS")
	return Select[Part](db, `SELECT query_id AS QueryID, partition_id AS Partition, part_type AS Type, rows AS Rows,
			ProfileEvents['MergeTreeDataWriterUncompressedBytes'] AS BlockBytes, size_in_bytes AS BytesOnDisk
		FROM system.part_log
		WHERE database = currentDatabase() AND table = `+Quote(table)+` AND event_type = 'NewPart' AND error = 0
		ORDER BY event_time_microseconds`)
}

// Quote returns text as an SQL string literal.
func Quote(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}
