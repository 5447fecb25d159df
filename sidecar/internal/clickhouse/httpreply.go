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

func readResponse(response *http.Response, r *request) ([][]string, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	// A server that has begun its reply reports a failure in the body alone, and then hangs up.
	failed := response.StatusCode != http.StatusOK || err != nil || r.batch != nil && len(body) > 0
	switch refusal := parseException(body); {
	case failed && refusal != nil:
		return nil, refusal
	case response.StatusCode != http.StatusOK:
		return nil, statusError(response.StatusCode, body)
	case err != nil:
		return nil, err
	case failed || response.Header.Get("X-ClickHouse-Query-Id")+response.Header.Get("X-ClickHouse-Summary") == "":
		return nil, &Error{
			Class: Setup, Cause: Setup, MaybeWritten: true,
			Message: "the reply is not ClickHouse's own; a proxy must pass on the X-ClickHouse headers",
		}
	}
	return decodeRows(bytes.NewReader(body))
}

var exceptionStart = regexp.MustCompile(`Code: (\d+)\. (?:DB::\w+: )?`)

func parseException(body []byte) *exception {
	at := exceptionStart.FindSubmatchIndex(body)
	if at == nil {
		return nil
	}
	code, _ := strconv.Atoi(string(body[at[2]:at[3]]))
	return &exception{code: proto.Error(code), text: string(body[at[1]:])}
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
