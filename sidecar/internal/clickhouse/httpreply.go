package clickhouse

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"

	"github.com/ClickHouse/ch-go/proto"
)

const maxReplyBytes = 16 << 20

// readResponse goes by ClickHouse's headers. A body alone proves nothing, as a proxy's page can quote a row.
func readResponse(response *http.Response, r *request) ([][]string, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	// A server that reports its progress has sent the status 200 by the time it fails.
	code, _ := strconv.Atoi(response.Header.Get("X-ClickHouse-Exception-Code"))
	switch {
	case code != 0:
		return nil, parseException(code, body, err == nil)
	case response.StatusCode != http.StatusOK:
		return nil, statusError(response.StatusCode, body)
	case err != nil:
		return nil, err
	case response.Header.Get("X-ClickHouse-Query-Id")+response.Header.Get("X-ClickHouse-Summary") == "":
		return nil, &Error{
			Class: Setup, Cause: Setup, MaybeWritten: true,
			Message: "the reply is not ClickHouse's own; a proxy must pass on the X-ClickHouse headers, and cache nothing",
		}
	case r.batch != nil && len(body) > 0:
		return nil, &Error{Class: Transient, Cause: Transient, MaybeWritten: true, Message: "the insert failed after its reply had begun"}
	}
	return decodeRows(bytes.NewReader(body))
}

var exceptionStart = regexp.MustCompile(`Code: (\d+)[.,] (?:DB::\w+: )?`)

func parseException(code int, body []byte, whole bool) *exception {
	start := exceptionStart.FindSubmatchIndex(body)
	if start == nil || string(body[start[2]:start[3]]) != strconv.Itoa(code) {
		return &exception{code: proto.Error(code), text: "a proxy has replaced the server's words", cut: true}
	}
	return &exception{code: proto.Error(code), text: string(body[start[1]:]), cut: !whole}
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
	case status == http.StatusRequestURITooLong:
		advice = "; an insert's statement is in its URL, so a proxy must allow URLs of 16 KB"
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
