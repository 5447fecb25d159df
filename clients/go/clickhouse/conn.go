package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// maxReplyBytes is enough for any of ClickHouse's messages.
const maxReplyBytes = 16 << 10

type execFunc func(ctx context.Context, query string) error

func (f execFunc) Exec(ctx context.Context, query string, _ ...any) error { return f(ctx, query) }

// SQL returns a Conn for clickhouse-go's database/sql driver.
func SQL(db *sql.DB) Conn {
	return execFunc(func(ctx context.Context, query string) error {
		_, err := db.ExecContext(ctx, query)
		return err
	})
}

// HTTP returns a Conn for ClickHouse's HTTP interface, at an address such as
// https://user:password@host:8443/database. A nil client is http.DefaultClient.
func HTTP(client *http.Client, address string) Conn {
	client = cmp.Or(client, http.DefaultClient)
	return execFunc(func(ctx context.Context, query string) error {
		request, err := newRequest(ctx, address, query)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if failure, ok := errors.AsType[*url.Error](err); ok {
			return failure.Err // the rest quotes the address, whose parameters can hold a password
		}
		if err != nil {
			return err
		}
		defer response.Body.Close()
		reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
		// A server that has sent progress headers can only report a failure in its body. A redirect
		// that was followed may have dropped the rows.
		reply = bytes.TrimSpace(reply)
		if response.StatusCode != http.StatusOK || len(reply) > 0 || response.Request.Method != http.MethodPost {
			return fmt.Errorf("HTTP %s: %s", response.Status, reply)
		}
		return err
	})
}

var errBadAddress = errors.New("the address is no http:// or https:// URL")

func newRequest(ctx context.Context, address, query string) (*http.Request, error) {
	target, err := url.Parse(address)
	if err != nil || (target.Scheme != "http" && target.Scheme != "https") {
		return nil, errBadAddress
	}
	parameters := target.Query()
	if database := strings.Trim(target.Path, "/"); database != "" && !parameters.Has("database") {
		parameters.Set("database", database)
		target.RawQuery = parameters.Encode()
		target.Path = "/"
	}
	return http.NewRequestWithContext(ctx, http.MethodPost, target.String(), strings.NewReader(query))
}
