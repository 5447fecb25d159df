package otlpfile

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"outrigger/protocol"
)

const (
	spans = `{"resourceSpans":[{"schemaUrl":"}]\"\\"}]}`
	logs  = `{"resource_logs":[]}`
	wire  = "\x0a\x02\x0a\x00"
)

// check reads content whole and a byte at a time, and compares "place signal format body" or "place error".
func check(t *testing.T, options Options, content string, want ...string) {
	t.Helper()
	if options.MaxPayloadBytes == 0 {
		options.MaxPayloadBytes = 1 << 20
	}
	for _, file := range []io.Reader{strings.NewReader(content), iotest.OneByteReader(strings.NewReader(content))} {
		var got []string
		for request, err := range Requests(file, options) {
			text := fmt.Sprint(request.Signal, map[bool]string{true: " json ", false: " protobuf "}[request.JSON], string(request.Body))
			if err != nil {
				text = err.Error()
			}
			got = append(got, strings.TrimPrefix(strings.TrimPrefix(request.Place, "request at ")+" "+text, " "))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s:\ngot  %.200q\nwant %.200q", options.Name, got, want)
		}
	}
}

func compressed[W io.WriteCloser](content string, open func(io.Writer) W) string {
	var out bytes.Buffer
	w := open(&out)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return out.String()
}

func zstdOf(content string) string {
	return compressed(content, func(w io.Writer) *zstd.Encoder { encoder, _ := zstd.NewWriter(w); return encoder })
}

func record(content string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(content)))) + content
}

func TestJSONLayouts(t *testing.T) {
	both := []string{"line 1 traces json " + spans, "line 3 logs json " + logs}
	check(t, Options{Name: "lines"}, spans+"\n\n"+logs+"\n", both...)
	check(t, Options{Name: "joined on Windows"}, "\ufeff"+spans+"\r\n\r\n\ufeff"+logs, both...)
	check(t, Options{Name: "array"}, "["+spans+",\n\n"+logs+"\n]\n", both...)
	check(t, Options{Name: "keyless"}, `{ }{"id":1}`, "line 1 traces json { }",
		"line 1 this is no OTLP/JSON request: it has no resourceSpans, resourceLogs, resourceMetrics or resourceProfiles")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(spans + "\n\n" + logs)
	check(t, Options{Name: "UTF-16"}, wide, both...)

	pretty := "{\n  \"dictionary\": {},\n  \"resourceProfiles\": []\n}"
	check(t, Options{Name: "pretty"}, "\n"+pretty+pretty, "line 2 profiles json "+pretty, "line 5 profiles json "+pretty)
	long := `{"resourceLogs":[],"x":"` + strings.Repeat(`\\`, 100_000) + `"}`
	check(t, Options{Name: "long"}, long+"\n"+logs, "line 1 logs json "+long, "line 2 logs json "+logs)
	check(t, Options{Name: "a cut line"}, spans[:20]+"\n"+logs, "line 1 traces json "+spans[:20], "line 2 logs json "+logs)
	check(t, Options{Name: "logs.json"}, "oops\n{}", "line 1 logs json oops", "line 2 logs json {}")
	check(t, Options{Name: "empty-logs.json"}, " \n")
}

func TestProtobufThatLooksLikeJSON(t *testing.T) {
	lookalike := "\n{\n\"\n \n\x0cservice.name"
	check(t, Options{Name: "traces"}, lookalike, "traces protobuf "+lookalike)
	check(t, Options{Name: "traces.pb"}, "", "traces protobuf ")
}

func TestCompressedFiles(t *testing.T) {
	for name, content := range map[string]string{
		"logs.gz":     compressed(wire[:1], gzip.NewWriter) + compressed(wire[1:], gzip.NewWriter),
		"logs.zst":    zstdOf(wire),
		"logs.sz":     compressed(wire, snappy.NewBufferedWriter),
		"logs.snappy": string(snappy.Encode(nil, []byte(wire))),
		"logs.zz":     compressed(wire, zlib.NewWriter),
	} {
		check(t, Options{Name: name}, content, "logs protobuf "+wire)
	}
	check(t, Options{Name: "-", Encoding: "deflate"}, compressed(logs, zlib.NewWriter), "line 1 logs json "+logs)
	check(t, Options{Name: "logs.gz"}, compressed(wire, gzip.NewWriter)[:15], "the file ends too early; it may have been cut off")
}

func TestRecordsOfTheFileExporter(t *testing.T) {
	check(t, Options{Name: "metrics.bin"}, record(wire)+record(zstdOf(wire))+record(zstdOf(logs))+record(wire)[:6],
		"record 1 metrics protobuf "+wire, "record 2 metrics protobuf "+wire, "record 3 logs json "+logs,
		"record 4 the file ends too early; it may have been cut off")
}

func TestEachRequestIsBoundedButNotTheFile(t *testing.T) {
	options, refusal := Options{Name: "logs", MaxPayloadBytes: 100}, "the request is longer than 100 bytes (--max-payload-bytes)"
	check(t, options, compressed(strings.Repeat(wire, 1000), gzip.NewWriter), refusal)
	check(t, options, record(strings.Repeat(wire, 1000)), "record 1 "+refusal)
	check(t, options, `{"a":"`+strings.Repeat("x", 1000)+`"}`, "line 1 "+refusal)
	check(t, options, strings.Repeat(logs, 10), slices.Repeat([]string{"line 1 logs json " + logs}, 10)...)
}

func TestSignalFromName(t *testing.T) {
	for name, want := range map[string]protocol.Signal{
		"traces-01.pb": "traces", "logs/Span_3.PB.gz": "traces", "catalog-metrics.pb": "metrics", "export.profiles.pb": "profiles",
		"traces.log": "traces", "otelLogs2.bin": "logs", "login.pb": "", "logs-and-traces.pb": "", "-": "",
	} {
		if got, err := signalOf(Request{}, Options{Name: name}); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	check(t, Options{Name: "traces.json", Signal: protocol.Metrics}, logs, "line 1 metrics json "+logs)
}
