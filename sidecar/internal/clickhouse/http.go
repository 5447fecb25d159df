package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
)

// httpTransport uses ClickHouse's HTTP interface. It follows no redirect.
type httpTransport struct {
	dialer *dialer
	idle   *idleConnections
}

type httpConn struct{ conn *http.ClientConn }

// close does not wait, as the last words of TLS can block on a stalled server.
func (c httpConn) close() { go c.conn.Close() }

func newHTTPTransport(d *dialer, idle *idleConnections) *httpTransport {
	return &httpTransport{dialer: d, idle: idle}
}

func (t *httpTransport) send(ctx context.Context, address string, r *request) (reply, error) {
	for {
		conn, reused, err := t.connect(ctx, address)
		if err != nil {
			return reply{}, err
		}
		answer, err := t.post(ctx, conn, address, r)
		if conn.Available() > 0 {
			t.idle.keep(t.dialer, address, httpConn{conn})
			return answer, err
		}
		httpConn{conn}.close()
		// A connection that the server closed while it was idle costs no attempt.
		_, broken := errors.AsType[brokenError](err)
		if !broken || !reused || answer.delivered {
			return answer, err
		}
	}
}

func (t *httpTransport) connect(ctx context.Context, address string) (conn *http.ClientConn, reused bool, err error) {
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	if idle, ok := t.idle.take(t.dialer, address).(httpConn); ok {
		return idle.conn, true, nil
	}
	conn, err = t.dialer.dialHTTP(ctx, address)
	return conn, false, err
}

// parameters has nothing that a proxy must pass on but query, database and decompress.
func (t *httpTransport) parameters(r *request) url.Values {
	parameters := url.Values{"default_format": {"Native"}, "wait_end_of_query": {"1"}}
	if t.dialer.endpoint.database != "" && !r.noDatabase {
		parameters.Set("database", t.dialer.endpoint.database)
	}
	if r.id != "" {
		parameters.Set("query_id", r.id)
	}
	if r.batch != nil {
		parameters.Set("query", r.statement())
		parameters.Set("decompress", "1")
	}
	for _, setting := range r.earlySettings() {
		parameters.Set(setting.Key, setting.Value)
	}
	return parameters
}

// A brokenError is a request that got no response.
type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

func (t *httpTransport) post(ctx context.Context, conn *http.ClientConn, address string, r *request) (answer reply, err error) {
	e := &t.dialer.endpoint
	target := url.URL{Scheme: e.scheme(), Host: address, Path: cmp.Or(e.path, "/")}
	message, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), nil)
	if err != nil {
		return answer, SetupError("the ClickHouse URL is not valid for HTTP: %v", err)
	}
	message.URL.RawQuery = t.parameters(r).Encode()
	message.Header.Set("User-Agent", clientName)
	if err := t.authenticate(message); err != nil {
		return answer, err
	}
	maps.Copy(message.Header, e.headers)
	message.Host = cmp.Or(e.headers.Get("Host"), message.Host)
	if r.batch != nil {
		frames := framesOf(r.batch.Body)
		defer func() { answer.delivered = frames.stop() }()
		message.Body = io.NopCloser(frames)
		message.ContentLength = r.batch.Body.Bytes
		if t.dialer.options.StreamedInserts {
			message.ContentLength = -1
		}
		message.Header.Set("Content-Type", "application/octet-stream")
		// The body waits for the server's go-ahead, so a dead connection shows while nothing is at stake.
		// ClickHouse closes the connection after such a request, which is cheap beside an insert.
		message.Header.Set("Expect", "100-continue")
	} else if err := setQueryBody(message, r); err != nil {
		return answer, err
	}

	response, err := conn.RoundTrip(message)
	if err != nil {
		return answer, brokenError{err}
	}
	defer response.Body.Close()
	answer.rows, err = readResponse(response, r)
	return answer, err
}

func (t *httpTransport) authenticate(message *http.Request) error {
	as, err := t.dialer.currentLogin()
	switch {
	case err != nil:
		return err
	case as.token != "":
		message.Header.Set("Authorization", "Bearer "+as.token)
	case as.password == "" && as.user != defaultUser && t.dialer.options.CertFile != "":
		message.Header.Set("X-ClickHouse-User", as.user)
		message.Header.Set("X-ClickHouse-SSL-Certificate-Auth", "on")
	case as.password != "" || t.dialer.endpoint.user != "":
		message.SetBasicAuth(as.user, as.password)
	}
	return nil
}

// setQueryBody sends the statement as the body, in a form if a sample goes with it.
func setQueryBody(message *http.Request, r *request) error {
	var body bytes.Buffer
	if r.sample == nil {
		body.WriteString(r.statement())
	} else {
		// Writing to a Buffer cannot fail.
		form := multipart.NewWriter(&body)
		_ = form.WriteField("query", r.statement())
		_ = form.WriteField(SampleTable+"_format", "Native")
		_ = form.WriteField(SampleTable+"_structure", r.sample.Structure)
		file, _ := form.CreateFormFile(SampleTable, SampleTable)
		if _, err := io.Copy(file, inflated(r.sample.Body)); err != nil {
			return err
		}
		_ = form.Close()
		message.Header.Set("Content-Type", form.FormDataContentType())
	}
	message.Body = io.NopCloser(&body)
	message.ContentLength = int64(body.Len())
	return nil
}
