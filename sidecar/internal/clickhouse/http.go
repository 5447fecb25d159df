package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"
)

const maxReplyBytes = 16 << 20

// httpTransport uses ClickHouse's HTTP interface. It follows no redirect and uses no proxy from the
// environment.
type httpTransport struct {
	dialer      *dialer
	connections *http.Transport
	closed      atomic.Bool
}

func newHTTPTransport(d *dialer) *httpTransport {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) { return d.dial(ctx, address) }
	return &httpTransport{dialer: d, connections: &http.Transport{
		DialContext:           dial,
		DialTLSContext:        dial,
		DisableCompression:    true,
		MaxIdleConnsPerHost:   maxIdleConnections,
		IdleConnTimeout:       idleTimeout,
		ExpectContinueTimeout: time.Second,
	}}
}

func (t *httpTransport) close() {
	t.closed.Store(true)
	t.connections.CloseIdleConnections()
}

func (t *httpTransport) send(ctx context.Context, address string, r *request) (reply, error) {
	for {
		var reused atomic.Bool
		trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { reused.Store(info.Reused) }}
		answer, err := t.post(httptrace.WithClientTrace(ctx, trace), address, r)
		// A connection that the server closed while it was idle costs no attempt. Each turn uses one up.
		if _, broken := errors.AsType[brokenError](err); broken && reused.Load() && !answer.delivered && ctx.Err() == nil {
			continue
		}
		if t.closed.Load() {
			t.connections.CloseIdleConnections()
		}
		return answer, err
	}
}

func (t *httpTransport) parameters(r *request) url.Values {
	parameters := url.Values{"default_format": {"Native"}, "wait_end_of_query": {"1"}}
	if t.dialer.database != "" && !r.noDatabase {
		parameters.Set("database", t.dialer.database)
	}
	if r.id != "" {
		parameters.Set("query_id", r.id)
	}
	if r.batch != nil {
		parameters.Set("query", r.sql)
		parameters.Set("decompress", "1")
	}
	for _, setting := range r.settings {
		parameters.Set(setting.Key, setting.Value)
	}
	return parameters
}

// A brokenError is a request that got no response.
type brokenError struct{ error }

func (e brokenError) Unwrap() error { return e.error }

func (t *httpTransport) post(ctx context.Context, address string, r *request) (answer reply, err error) {
	target := t.dialer.scheme() + "://" + address + "/"
	if t.dialer.path != "" {
		target += t.dialer.path + "/"
	}
	message, err := http.NewRequestWithContext(ctx, http.MethodPost, target, nil)
	if err != nil {
		return answer, SetupError("the ClickHouse URL is not valid for HTTP: %v", err)
	}
	message.URL.RawQuery = t.parameters(r).Encode()
	message.Header.Set("User-Agent", clientName)
	if err := t.authenticate(message); err != nil {
		return answer, err
	}
	if r.batch != nil {
		frames := framesOf(r.batch.Body)
		defer func() { answer.delivered = frames.stop() }()
		message.Body, message.ContentLength = io.NopCloser(frames), r.batch.Body.Bytes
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

	response, err := t.connections.RoundTrip(message)
	if err != nil {
		return answer, brokenError{err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	// A server that has begun its reply reports a failure in the body alone, and then hangs up.
	failed := response.StatusCode != http.StatusOK || err != nil || r.batch != nil && len(body) > 0
	switch refusal := parseException(body); {
	case failed && refusal != nil:
		return answer, refusal
	case response.StatusCode != http.StatusOK:
		return answer, statusError(response.StatusCode, body)
	case err != nil:
		return answer, err
	case failed || response.Header.Get("X-ClickHouse-Query-Id")+response.Header.Get("X-ClickHouse-Summary") == "":
		return answer, &Error{
			Class: Setup, Cause: Setup, MaybeWritten: true,
			Message: "the reply is not ClickHouse's own; a proxy must pass on the X-ClickHouse headers",
		}
	}
	answer.rows, err = decodeRows(bytes.NewReader(body))
	return answer, err
}

func (t *httpTransport) authenticate(message *http.Request) error {
	password, err := t.dialer.currentPassword()
	switch user := cmp.Or(t.dialer.user, defaultUser); {
	case err != nil:
		return err
	case password == "" && user != defaultUser && t.dialer.options.CertFile != "":
		message.Header.Set("X-ClickHouse-User", user)
		message.Header.Set("X-ClickHouse-SSL-Certificate-Auth", "on")
	case password != "" || t.dialer.user != "":
		message.SetBasicAuth(user, password)
	}
	return nil
}

// setQueryBody sends the statement as the body, in a form if a sample goes with it.
func setQueryBody(message *http.Request, r *request) error {
	var body bytes.Buffer
	if r.sample == nil {
		body.WriteString(r.sql)
	} else {
		// Writing to a Buffer cannot fail.
		form := multipart.NewWriter(&body)
		_ = form.WriteField("query", r.sql)
		_ = form.WriteField(SampleTable+"_format", "Native")
		_ = form.WriteField(SampleTable+"_structure", r.sample.Structure)
		file, _ := form.CreateFormFile(SampleTable, SampleTable)
		if _, err := io.Copy(file, inflated(r.sample.Body)); err != nil {
			return err
		}
		_ = form.Close()
		message.Header.Set("Content-Type", form.FormDataContentType())
	}
	message.Body, message.ContentLength = io.NopCloser(&body), int64(body.Len())
	return nil
}

var exceptionStart = regexp.MustCompile(`Code: (\d+)\. (?:DB::\w+: )?`)

func parseException(body []byte) *exception {
	at := exceptionStart.FindSubmatchIndex(body)
	if at == nil {
		return nil
	}
	code, _ := strconv.Atoi(string(body[at[2]:at[3]]))
	return &exception{code: code, text: string(body[at[1]:])}
}

// statusError describes a response that is no ClickHouse exception, and so is a proxy's. It does not
// quote the body, which may repeat the request.
func statusError(status int, body []byte) *Error {
	class, advice := Setup, ""
	switch {
	case status == http.StatusRequestEntityTooLarge:
		class = TooLarge
	case status == http.StatusLengthRequired || status == http.StatusNotImplemented:
		advice = "; if a proxy refuses chunked bodies, set OUTRIGGER_STREAMED_INSERTS=false"
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		class = Transient
	case bytes.Contains(body, []byte("is for clickhouse-client")):
		advice = "; this is the native port: write clickhouse:// in the URL, or use the HTTP port (8123)"
	case bytes.Contains(body, []byte("HTTPS")):
		advice = "; the server wants TLS: write https:// in the URL"
	}
	refusedOutright := status >= http.StatusMultipleChoices && status < http.StatusInternalServerError && status != http.StatusRequestTimeout
	return &Error{
		Class: class, Cause: class, MaybeWritten: !refusedOutright && status != http.StatusNotImplemented,
		Message: fmt.Sprintf("the server answered HTTP %d %s%s", status, http.StatusText(status), advice),
	}
}
