package clickhouse

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/frozen"
)

func TestOnlyClickHousesHeadersSayWhatItSaid(t *testing.T) {
	db := chtest.Shared(t)
	f := func(status int, header, value, body string, want Error) {
		t.Helper()
		url := gateway(t, db, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set(header, value)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})
		_, err := insert(t, open(t, url), frozen.Numbers(1)[0])
		wantError(t, err, want)
	}
	const page, code = `<html>Code: 60. DB::Exception: secret</html>`, "X-ClickHouse-Exception-Code"
	f(502, "Server", "proxy", page, Error{Class: Transient, MaybeWritten: true, Message: "502"})
	f(404, "Server", "proxy", page, Error{Class: Setup, Message: "404"})
	f(200, "Server", "proxy", page, Error{Class: Setup, MaybeWritten: true, Message: "not ClickHouse's own"})
	f(200, "X-ClickHouse-Query-Id", "1", page, Error{Class: Transient, MaybeWritten: true})
	f(502, code, "60", "Code: 60. DB::Exception: No table", Error{Class: Setup, Code: 60, Message: "No table"})
	f(500, code, "497", page, Error{Class: Setup, Code: 497, MaybeWritten: true, Message: "replaced"})
	f(500, code, "164", "Code: 164. DB::Exception: Replica is not active right now", Error{Class: Transient, Code: 164, MaybeWritten: true})
	f(500, code, "285", "Code: 285. DB::Exception: Too few", Error{Class: Transient, Code: 285, AfterParsing: true, Message: "Too few"})
}

func TestARefusalAfterProgressHeadersIsUnderstood(t *testing.T) {
	chatty := userWith("chatty", "send_progress_in_http_headers=1", "http_headers_progress_interval_ms=1")
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{chatty}})
	server.Exec("CREATE TABLE slow (n UInt8, CONSTRAINT c CHECK sleep(0.2) + n = 0) ENGINE Memory")
	for protocol, w := range waysWithNarrow(t, server.DB) {
		t.Run(protocol, func(t *testing.T) {
			_, err := insert(t, open(t, chatty.As(w.url)), frozen.JSON("slow", `{"n":1}`))
			wantError(t, err, Error{Class: BadRow, Code: int(proto.ErrViolatedConstraint), Row: 1, AfterParsing: true})
		})
	}
}
