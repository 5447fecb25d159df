package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
	"outrigger/sidecar/internal/testkit/proc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// raceDetector means that the sidecar too is built with it, and so takes many times its usual memory.
var raceDetector = func() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}()

var sidecarBinary = sync.OnceValue(func() string {
	if !raceDetector {
		return must(proc.Binary("outrigger"))
	}
	path := filepath.Join(must(proc.Root()), "bin", "outrigger-race")
	if output, err := exec.Command("go", "build", "-race", "-o", path, "../cmd/outrigger").CombinedOutput(); err != nil {
		panic(string(output))
	}
	return path
})

// A sidecar is `outrigger serve`, with a client.
type sidecar struct {
	*outrigger.Client
	t       *testing.T
	dir     string
	args    []string
	process *proc.Process
}

func newSidecar(t *testing.T, args ...string) *sidecar {
	t.Helper()
	dir, remove, err := proc.TempDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(remove)
	s := &sidecar{t: t, dir: dir, args: args}
	s.Client = s.newClient()
	return s
}

func serve(t *testing.T, url string, args ...string) *sidecar {
	t.Helper()
	s := newSidecar(t, append([]string{"--clickhouse", url}, args...)...)
	s.start()
	return s
}

func (s *sidecar) socket() string   { return filepath.Join(s.dir, "o.sock") }
func (s *sidecar) stateDir() string { return filepath.Join(s.dir, "state") }

func (s *sidecar) newClient() *outrigger.Client {
	client := outrigger.New(outrigger.Options{Socket: s.socket()})
	s.t.Cleanup(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = client.Close(now)
	})
	return client
}

func (s *sidecar) command(args ...string) *exec.Cmd {
	return exec.Command(sidecarBinary(), slices.Concat([]string{"serve", "--socket", s.socket(), "--state-dir", s.stateDir()}, s.args, args)...)
}

func (s *sidecar) start(args ...string) {
	s.t.Helper()
	s.run(s.command(args...))
}

func (s *sidecar) run(command *exec.Cmd) {
	s.t.Helper()
	s.adopt(must(proc.Start(command)))
}

// adopt waits until a sidecar that has been started serves.
func (s *sidecar) adopt(process *proc.Process) {
	s.t.Helper()
	s.process = process
	s.t.Cleanup(func() {
		process.Kill()
		output := process.Output()
		if strings.Contains(output, "DATA RACE") || strings.Contains(output, "panic") {
			s.t.Errorf("the sidecar's log:\n%s", output)
		} else if s.t.Failed() && s.process == process {
			s.t.Logf("the sidecar's log:\n%s", output)
		}
	})
	if err := process.WaitForOutput(`"serving"`); err != nil {
		s.t.Fatal(err)
	}
}

func (s *sidecar) restart() {
	s.t.Helper()
	s.process.Kill()
	s.start()
}

func (s *sidecar) writeConfig(text string) string { return s.writeFile("config.yaml", text) }

func (s *sidecar) writeFile(name, text string) string {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func (s *sidecar) stats() *protocol.Stats { return must(s.Stats(s.t.Context())) }

// hasWarnedOf reports whether a warning in the log has this text.
func (s *sidecar) hasWarnedOf(text string) bool {
	for line := range strings.Lines(s.process.Output()) {
		if strings.Contains(line, `"level":"WARN"`) && strings.Contains(line, text) {
			return true
		}
	}
	return false
}

// A verdict is the end of a call.
type verdict struct {
	outrigger.Receipt
	err error
}

func await(pending *outrigger.Pending, err error) verdict {
	if err != nil {
		return verdict{err: err}
	}
	receipt, err := pending.Wait(context.Background())
	return verdict{receipt, err}
}

// later runs a call in the background.
func later(call func() verdict) func() verdict {
	result := make(chan verdict, 1)
	go func() { result <- call() }()
	return func() verdict { return <-result }
}

func (s *sidecar) rows(table string, lines []byte, options outrigger.RowsOptions) verdict {
	return await(s.InsertRows(s.t.Context(), table, outrigger.Lines(lines), options))
}

func (s *sidecar) otlp(payload outrigger.Payload, options outrigger.InsertOptions) verdict {
	return await(s.Insert(s.t.Context(), payload, options))
}

// want checks for a plain receipt.
func (v verdict) want(t *testing.T, rows int) {
	t.Helper()
	if v.err != nil || v.Rows != rows || v.MaybeDuplicated || v.Duplicate || len(v.Rejected) > 0 {
		t.Fatalf("got %+v and error %v, want a plain receipt for %d rows", v.Receipt, v.err, rows)
	}
}

// skipped lists the rows that a receipt says were left out.
func (v verdict) skipped() (rows []int) {
	for _, rejection := range v.Rejected {
		rows = append(rows, rejection.Index)
	}
	return rows
}

// wantSkipped checks for a receipt that is plain but for the rows left out.
func (v verdict) wantSkipped(t *testing.T, rows int, skipped ...int) {
	t.Helper()
	if v.err != nil || v.Rows != rows || v.MaybeDuplicated || v.Duplicate || !slices.Equal(v.skipped(), skipped) {
		t.Fatalf("got %+v and error %v, want a receipt for %d rows without %v", v.Receipt, v.err, rows, skipped)
	}
}

func (v verdict) wantError(t *testing.T, code outrigger.Code, words ...string) outrigger.Error {
	t.Helper()
	fault, _ := errors.AsType[*outrigger.Error](v.err)
	if fault == nil || fault.Code != code || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(fault.Message, word) }) {
		t.Fatalf("got %+v and error %v (%s), want %s with %q", v.Receipt, v.err, outrigger.CodeOf(v.err), code, words)
	}
	return *fault
}

const (
	deduplicated = " SETTINGS non_replicated_deduplication_window = 10000"
	numbersTable = "CREATE TABLE numbers (n UInt64) ENGINE = MergeTree ORDER BY n"
)

// numbers returns JSON lines that count from first.
func numbers(first, count int) []byte {
	var lines []byte
	for n := first; n < first+count; n++ {
		lines = fmt.Appendf(lines, "{\"n\":%d}\n", n)
	}
	return lines
}

// numberedLogs returns log records whose bodies count from first, spread over so many days.
func numberedLogs(first, count, days int) outrigger.Payload {
	var records [][]byte
	for n := first; n < first+count; n++ {
		at := otlpgen.Epoch + uint64(n%days)*uint64(24*time.Hour)
		records = append(records, fmt.Appendf(nil, `{"timeUnixNano":"%d","body":{"stringValue":"%d"}}`, at, n))
	}
	return logsOf(records)
}

// logsWithAttributes returns a log record for each JSON line, whose integers are its attributes.
func logsWithAttributes(lines []byte) outrigger.Payload {
	var records [][]byte
	for line := range bytes.Lines(lines) {
		var row map[string]int
		must(0, json.Unmarshal(line, &row))
		var attributes []string
		for key, value := range row {
			attributes = append(attributes, fmt.Sprintf(`{"key":%q,"value":{"intValue":%d}}`, key, value))
		}
		records = append(records, fmt.Appendf(nil, `{"attributes":[%s]}`, strings.Join(attributes, ",")))
	}
	return logsOf(records)
}

func logsOf(records [][]byte) outrigger.Payload {
	body := fmt.Appendf(nil, `{"resourceLogs":[{"scopeLogs":[{"logRecords":[%s]}]}]}`, bytes.Join(records, []byte(",")))
	return outrigger.Payload{Signal: outrigger.Logs, Body: body, ContentType: "application/json"}
}

func realistic(signal string, items int, seed uint64) outrigger.Payload {
	body := otlpgen.Protobuf(otlpgen.Realistic(signal, items, otlpgen.Typical, seed))
	return outrigger.Payload{Signal: outrigger.Signal(signal), Body: body}
}

func wantOnce(t *testing.T, db *chtest.DB, table, column string, rows int) {
	t.Helper()
	if got, want := db.Query(fmt.Sprintf("SELECT count(), uniqExact(%s) FROM %s", column, table)), fmt.Sprintf("%d\t%d", rows, rows); got != want {
		t.Fatalf("%s has %q rows and distinct rows, want %q", table, got, want)
	}
}

// overBoth runs a test over each protocol, beside other tests, with a database of its own.
func overBoth(t *testing.T, test func(t *testing.T, db *chtest.DB, url, address string)) {
	t.Helper()
	t.Parallel()
	for _, name := range []string{"tcp", "http"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := chtest.Shared(t)
			url, address := reach(db, name)
			test(t, db, url, address)
		})
	}
}

// createNumbers creates so many tables like numbers, whose names begin with the prefix.
func createNumbers(db *chtest.DB, prefix string, count int) (tables []string) {
	for i := range count {
		table := fmt.Sprint(prefix, i)
		db.Exec(strings.Replace(numbersTable, "numbers", table, 1) + deduplicated)
		tables = append(tables, table)
	}
	return tables
}

func reach(db *chtest.DB, protocol string) (url, address string) {
	if protocol == "tcp" {
		return db.TCPURL(), db.TCPAddr()
	}
	return db.HTTPURL(), db.HTTPAddr()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute for %s", what)
		}
	}
}

func hasEnded(pending *outrigger.Pending) bool {
	select {
	case <-pending.Done():
		return true
	default:
		return false
	}
}

// A rawConn speaks frames, for what the clients would never do.
type rawConn struct {
	net.Conn
	reader *protocol.Reader
}

func (s *sidecar) dial() (rawConn, protocol.Frame) {
	conn := must(net.Dial("unix", s.socket()))
	s.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
	raw := rawConn{conn, protocol.NewReader(conn, 4096)}
	raw.send(protocol.Header{Type: protocol.TypeHello, Hello: &protocol.Hello{Version: protocol.Version}}, nil)
	return raw, raw.next()
}

func (c rawConn) send(header protocol.Header, body []byte) {
	_, _ = c.Write(append(must(protocol.AppendHeader(nil, &header, len(body))), body...))
}

func (c rawConn) next() protocol.Frame { return must(c.reader.Next()) }

// call sends a call, and its body whenever that is asked for, and returns the frame that ends it.
// Frames of other calls are passed over.
func (c rawConn) call(t *testing.T, header protocol.Header, body []byte) protocol.Frame {
	t.Helper()
	header.Size = len(body)
	if len(body) <= protocol.MaxChunkBytes {
		c.send(header, body)
	} else {
		c.send(header, nil)
	}
	for {
		frame, err := c.reader.Next()
		if err != nil {
			t.Fatalf("no answer to %s: %v", header.Type, err)
		}
		if frame.ID != header.ID {
			continue
		}
		if frame.Type == protocol.TypeResult || frame.Type == protocol.TypeError {
			return frame
		}
		if frame.Type == protocol.TypeReady {
			for chunk := range slices.Chunk(body, protocol.MaxChunkBytes) {
				c.send(protocol.Header{Type: protocol.TypeChunk, ID: header.ID}, chunk)
			}
		}
	}
}

// wantResult makes a call that must succeed.
func (c rawConn) wantResult(t *testing.T, header protocol.Header, body []byte) {
	t.Helper()
	if frame := c.call(t, header, body); frame.Error != nil {
		t.Fatalf("%s: %s: %v", header.Type, frame.Error.Code, frame.Error)
	}
}
