package fromjson

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

func toWire(signal, json string) ([]byte, error) {
	account := memory.Unlimited()
	defer account.Close()
	wire, err := ToWire(protocol.Signal(signal), []byte(json), account)
	return bytes.Clone(wire), err
}

func wantRequest(t *testing.T, signal, json string, want proto.Message) {
	t.Helper()
	wire, err := toWire(signal, json)
	got := otlpgen.New(signal)
	if err == nil {
		err = proto.Unmarshal(wire, got)
	}
	if err != nil || !proto.Equal(got, want) {
		t.Errorf("%.300s\ngot  %.300v, %v\nwant %.300v", json, got, err, want)
	}
}

// standard reads the expected request with protobuf's own JSON reader, so its ids are in base64.
func standard(t *testing.T, signal, json string) proto.Message {
	t.Helper()
	request := otlpgen.New(signal)
	if err := protojson.Unmarshal([]byte(json), request); err != nil {
		t.Fatal(err)
	}
	return request
}

func TestGeneratedRequests(t *testing.T) {
	for _, signal := range otlpgen.Signals {
		for seed := range uint64(25) {
			want := otlpgen.Arbitrary(signal, seed)
			wantRequest(t, signal, string(otlpgen.JSON(want)), want)
			wantRequest(t, signal, protojson.MarshalOptions{UseProtoNames: true, Multiline: true}.Format(want), want)
			wantRequest(t, signal, protojson.MarshalOptions{EmitUnpopulated: true}.Format(want), want)
		}
	}
}

func TestCorpus(t *testing.T) {
	for _, file := range otlpgen.Corpus() {
		if file.Format != "json" {
			continue
		}
		wire, err := toWire(file.Signal, string(file.Body))
		request := otlpgen.New(file.Signal)
		if err = errors.Join(err, proto.Unmarshal(wire, request)); err != nil || otlpgen.Items(request) == 0 {
			t.Errorf("%s: %d items and %v", file.Name, otlpgen.Items(request), err)
		}
	}
}

// A place puts a fragment of JSON into a request.
type place struct{ signal, format string }

var (
	inBody   = place{"traces", "%s"}
	inSpan   = place{"traces", `{"resourceSpans":[{"scopeSpans":[{"spans":[{%s}]}]}]}`}
	inLog    = place{"logs", `{"resourceLogs":[{"scopeLogs":[{"logRecords":[{%s}]}]}]}`}
	inValue  = place{"logs", inLog.with(`"body":%s`)}
	inMetric = place{"metrics", `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{%s}]}]}]}`}
	inPoint  = place{"metrics", inMetric.with(`"gauge":{"dataPoints":[{%s}]}`)}
	inBucket = place{"metrics", inMetric.with(`"exponentialHistogram":{"dataPoints":[{"positive":{%s}}]}`)}
)

func (p place) with(fragment string) string { return fmt.Sprintf(p.format, fragment) }

func TestSpellings(t *testing.T) {
	f := func(p place, clean string, spellings ...string) {
		t.Helper()
		want := standard(t, p.signal, p.with(clean))
		for _, spelling := range append(spellings, clean) {
			wantRequest(t, p.signal, p.with(spelling), want)
		}
	}
	f(inPoint, `"asDouble":"NaN"`, `"asDouble":NaN`, `"asDouble":"nan"`)
	f(inPoint, `"asDouble":"Infinity"`, `"asDouble":Infinity`, `"asDouble":"+Inf"`)
	f(inPoint, `"asDouble":"-Infinity"`, `"asDouble":-Infinity`, `"asDouble":"-inf"`)
	f(inPoint, `"asDouble":1.5`, `"asDouble":"1.5"`, `"asDouble":15e-1`, `"asDouble":1.5,"asInt":null`)
	f(inPoint, `"asInt":"42"`, `"asInt":42`, `"asInt":42.0`, `"asInt":4.2e1`, `"asInt":"4200E-2"`, `"asInt":" +42 "`, `"asInt":"042"`,
		`"as_int":42`, `"intValue":42`, `"asInt":42,"labels":[],"future":1`, `"AsInt":42`, `"as\u0049nt" : 42`, `"value":{"asInt":42}`, `"asInt":42,"value":"asInt"`, `"asInt":42,"as_int":"42"`)
	f(inPoint, `"asInt":"0"`, `"asInt":-0`, `"asInt":0e99999999999`, `"asInt":0.000`)
	f(inPoint, `"asInt":"-9223372036854775808"`, `"asInt":-9223372036854775808`, `"asInt":{"low":0,"high":-2147483648}`)
	f(inPoint, `"timeUnixNano":"1700000000123456789"`, `"timeUnixNano":1700000000123456789`, `"timeUnixNano":1.700000000123456789e+18`,
		`"timeUnixNano":{"low":1032178965,"high":395812094,"unsigned":true}`)
	f(inPoint, `"timeUnixNano":"18446744073709551615"`, `"timeUnixNano":18446744073709551615`)
	f(inBucket, `"offset":-3,"bucketCounts":["1","300"]`, `"bucket_counts":[1,3e2],"offset":"-3"`)
	f(inMetric, `"sum":{"isMonotonic":true,"aggregationTemporality":2}`,
		`"sum":{"isMonotonic":"true","aggregationTemporality":"Cumulative"}`, `"Data":{"Sum":{"is_monotonic":1,"aggregation_temporality":"2"}}`)

	f(inSpan, `"traceId":"AQIDBAUGBwgJCgsMDQ4PEA==","spanId":"ERITFBUWFxg="`,
		`"traceId":"0102030405060708090a0b0c0d0e0f10","spanId":"1112131415161718"`,
		`"traceID":"0102030405060708090A0B0C0D0E0F10","spanID":"0x1112131415161718"`,
		`"traceId":"01020304-0506-0708-090a-0b0c0d0e0f10","spanId":[17,18,19,20,21,22,23,24]`,
		`"traceId":"AQIDBAUGBwgJCgsMDQ4PEA","spanId":"ERITFBUWFxg\u003d","parentSpanId":""`)
	f(inSpan, `"kind":"SPAN_KIND_SERVER","status":{"code":"STATUS_CODE_ERROR"}`,
		`"kind":2,"status":{"code":2}`, `"kind":"server","status":{"code":"ERROR"}`, `"kind":"SpanKindServer","status":{"code":"Error"}`)
	f(inSpan, `"traceId":"ERITFBUWFxg="`, `"traceId":"1112131415161718","parentSpanId":"0"`)
	f(inSpan, `"kind":77`)
	f(inSpan, `"name":"a"`, `"name":"a","future":{"spans":[{"x":[1,null,"}"]}]}`, `"name":null,"name":"a"`,
		`"status":null,"name":"a","events":[],"links":{},"attributes":[null],"endTimeUnixNano":""`)
	f(inSpan, `"status":{}`, `"status":[]`)
	f(inLog, `"severityNumber":"SEVERITY_NUMBER_WARN2"`, `"severityNumber":"WARN2"`, `"severityNumber":14`)

	f(inValue, `{"stringValue":"12"}`, `{"stringValue":12}`, `{"type":"s","stringValue":"12"}`, `"12"`, `{"Value":{"StringValue":"12"}}`)
	f(inValue, `{"stringValue":"a\n\"/é😀\ufffd"}`, `{"stringValue":"a`+"\n"+`\"\/\u00E9\ud83d\ude00\ud83d"}`)
	f(inValue, `{"stringValue":""}`)
	f(inValue, `{"bytesValue":""}`)
	f(inValue, `{"bytesValue":"+/8="}`, `{"bytesValue":"-_8"}`, `{"bytesValue":"+/\n8=\n"}`, `{"bytesValue":[251,255]}`,
		`{"bytesValue":{"0":251,"1":255}}`, `{"bytesValue":{"type":"Buffer","data":[251,255]}}`)
	f(inValue, `{"arrayValue":{"values":[{"intValue":"1"},{},{"doubleValue":2},{"boolValue":false}]}}`,
		`[1,null,2.0,false]`, `{"arrayValue":[{"intValue":1},null,{"doubleValue":2},{"boolValue":false}]}`)

	one := inSpan.with(`"name":"a"`)
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(one)
		return text
	}
	f(inBody, one, "\uFEFF"+one+"\r\n", "["+one+"]", one+"\x00", utf16(unicode.LittleEndian), utf16(unicode.BigEndian),
		strings.Replace(one, "resourceSpans", "batches", 1), `{"resourceLogs":[],"note":"x",`+one[1:])
	entry := `{"scopeSpans":[{"spans":[{"name":"a"}]}]}`
	f(inBody, `{"resourceSpans":[`+entry+","+entry+`]}`, one+one, one+"\r\n\r\n\uFEFF"+one+"\n", "\x1e"+one+"\n\x1e"+one, "["+one+","+one+"]")
	f(inBody, `{}`, "", " \n", "[]", `{"resourceSpans":[]}`, `{"resourceSpans":null}`, `{"resourceLogs":[],"other":{}}`)
}

func TestOldScopeListsKeepTheirFieldNumber(t *testing.T) {
	content := `[{"scope":{"name":"s"},"logRecords":[{"severityText":"x"}]}]`
	current, _ := toWire("logs", `{"resourceLogs":[{"scopeLogs":`+content+`}]}`)
	content = strings.NewReplacer("scope", "instrumentation_library", "logRecords", "logs").Replace(content)
	got, err := toWire("logs", `{"resourceLogs":[{"instrumentationLibraryLogs":`+content+`}]}`)
	resource := append(protowire.AppendTag(nil, 1000, protowire.BytesType), current[3:]...)
	if want := protowire.AppendBytes([]byte{0x0A}, resource); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got % x and %v, want % x", got, err, want)
	}
}

func TestRefusals(t *testing.T) {
	f := func(p place, pattern string, fragments ...string) {
		t.Helper()
		for _, fragment := range fragments {
			_, err := toWire(p.signal, p.with(fragment))
			got, ok := errors.AsType[*protocol.Error](err)
			if !ok || got.Code != protocol.BadPayload || !regexp.MustCompile(pattern).MatchString(got.Message) {
				t.Errorf("%s: got %v, want %s", fragment, err, pattern)
			}
		}
	}
	f(inSpan, `^resourceSpans\[0\]\.scopeSpans\[0\]\.spans\[0\]\.traceId: expected a string, or a list of bytes`, `"traceId":true`)
	f(inSpan, `kind: expected a number, or one of SPAN_KIND_UNSPECIFIED`, `"kind":"sideways"`, `"kind":true`)
	f(inSpan, `attributes: expected an array, but found an object`, `"attributes":{"a":"b"}`)
	f(inSpan, `status: expected an object, but found a string`, `"status":"ok"`)
	f(inSpan, `name: the key is given twice, with different values`, `"name":"a","name":"b"`)
	f(inSpan, `invalid JSON at line 1, column \d+`, `"name":"a",`, `'name':'a'`, `"name":"\x"`, `"name":a`, `"x":01`, `"name":nullx`)
	f(inPoint, `asInt: .*fraction`, `"asInt":1.5`, `"asInt":"1e-1"`)
	f(inPoint, `asInt: .*range`, `"asInt":"9223372036854775808"`, `"asInt":1e21`, `"asInt":18446744073709551616`, `"asInt":1e999999999`)
	f(inPoint, `timeUnixNano: .*range, 0 to 18446744073709551615`, `"timeUnixNano":-1`)
	f(inPoint, `timeUnixNano: expected an integer`, `"timeUnixNano":"2024-01-01T00:00:00Z"`, `"timeUnixNano":"1,000"`, `"timeUnixNano":{"low":1}`)
	f(inPoint, `flags: .*range`, `"flags":4294967296`)
	f(inPoint, `asDouble: expected a number`, `"asDouble":"1,5"`, `"asDouble":"1_000"`, `"asDouble":"0x1p3"`, `"asDouble":true`)
	f(inPoint, `asDouble: .*too large`, `"asDouble":1e999`)
	f(inPoint, `asDouble: another kind of value`, `"asInt":1,"asDouble":2`)
	f(inPoint, `value: .*such as asDouble`, `"value":3`)
	f(inBucket, `bucketCounts\[1\]: `, `"bucketCounts":[1,null]`, `"bucketCounts":[1,""]`)
	f(inValue, `bytesValue: expected`, `{"bytesValue":"%%%"}`, `{"bytesValue":[256]}`, `{"bytesValue":{"1":1}}`)
	f(inMetric, `"intGauge" is from OTLP before 0.9`, `"intGauge":{"dataPoints":[{"value":1}]}`)
	f(inPoint, `"labels" is from OTLP before 0.9`, `"asInt":1,"labels":[{"key":"a","value":"b"}]`)
	f(inMetric, `no OTLP metrics, but has data under the key "meter"`, `"meter":{"dataPoints":[{"asInt":1}]}`)
	f(inPoint, `dataPoints\[0\]: it has no value, but has data under the key "number"`, `"number":1`)
	f(inValue, `body: it has no value, but has data under the key "message"`, `{"message":"hello"}`)
	f(inSpan, `attributes\[0\]: it has no value, but .* "stringValue"`, `"attributes":[{"key":"b","stringValue":"x"}]`)

	logs := inLog.with(`"severityText":"x"`)
	f(inBody, `holds logs \(resourceLogs\), but was sent as traces`, logs, inSpan.with("")+"\n"+logs)
	f(inBody, `no OTLP traces, but has data under the key "(spans|message|id)"`,
		`{"spans":[{"name":"a"}]}`, `{"message":"hello"}`, `[{"id":"1"}]`, `{"resourceSpans":[{"spans":[{"name":"a"}]}]}`)
	f(inBody, `expected an OTLP request`, `null`, `"{}"`, `{} x`, `[[]]`)
	f(inBody, `^request 2: resourceSpans: expected an array`, `{} {"resourceSpans":1}`)
	profiles := string(otlpgen.JSON(otlpgen.Arbitrary("profiles", 1)))
	f(place{"profiles", "%s"}, `several profiles requests`, profiles+profiles)
	f(place{"events", "%s"}, `signal "events"`, `{}`)

	whole := inSpan.with(`"name":"a\u00e9","kind":2,"attributes":[{"key":"k","value":{"stringValue":"v"}}]`)
	for cut := 1; cut < len(whole); cut++ {
		f(inBody, `cut short|invalid JSON`, whole[:cut])
	}
}

func TestNestingLimit(t *testing.T) {
	// A log's body has depth 4, and each array adds two messages.
	nested := func(arrays int, core string) string {
		return inValue.with(strings.Repeat(`{"arrayValue":{"values":[`, arrays) + core + strings.Repeat(`]}}`, arrays))
	}
	atLimit := nested(48, `{"intValue":"1"}`)
	wantRequest(t, "logs", atLimit, standard(t, "logs", atLimit))
	for _, json := range []string{nested(48, `{"arrayValue":{}}`), inValue.with(strings.Repeat("[", 1e6)), `{"x":` + strings.Repeat("[", 1e6)} {
		_, err := toWire("logs", json)
		if got, ok := errors.AsType[*protocol.Error](err); !ok || got.Code != protocol.TooLarge || !strings.Contains(got.Message, "depth") {
			t.Errorf("got %v", err)
		}
	}
}

func TestSpentBudgetIsPassedUp(t *testing.T) {
	json := []byte(inMetric.with(`"histogram":{"dataPoints":[{"explicitBounds":[` + strings.Repeat("1,", 1e5) + `1]}]}`))
	if _, err := ToWire(protocol.Metrics, json, memory.NewBudget(2*len(json)).Open()); !errors.Is(err, memory.ErrNoRoom) {
		t.Errorf("got %v", err)
	}
}

func FuzzToWire(f *testing.F) {
	for i, signal := range otlpgen.Signals {
		f.Add(string(otlpgen.JSON(otlpgen.Realistic(signal, 1, otlpgen.Typical, 1))), uint8(i))
	}
	f.Add(inValue.with(`[1,{"bytesValue":{"0":1}},{"value":{"intValue":{"low":1,"high":2}}},"\ud800",1e2]`), uint8(1))
	f.Fuzz(func(t *testing.T, json string, choice uint8) {
		signal := otlpgen.Signals[int(choice)%len(otlpgen.Signals)]
		wire, err := toWire(signal, json)
		if _, known := errors.AsType[*protocol.Error](err); err != nil && !known {
			t.Fatal(err)
		}
		if err := proto.Unmarshal(wire, otlpgen.New(signal)); err != nil && !strings.Contains(err.Error(), "UTF-8") {
			t.Fatalf("the wire bytes are invalid: %v", err)
		}
	})
}

func BenchmarkToWire(b *testing.B) {
	files := otlpgen.Corpus()
	for _, signal := range otlpgen.Signals {
		body := otlpgen.JSON(otlpgen.Realistic(signal, 1000, otlpgen.Typical, 1))
		files = append(files, otlpgen.File{Name: signal, Signal: signal, Format: "json", Body: body})
	}
	for _, file := range files {
		if file.Format != "json" {
			continue
		}
		b.Run(file.Name, func(b *testing.B) {
			b.SetBytes(int64(len(file.Body)))
			b.ReportAllocs()
			for b.Loop() {
				account := memory.Unlimited()
				if _, err := ToWire(protocol.Signal(file.Signal), file.Body, account); err != nil {
					b.Fatal(err)
				}
				account.Close()
			}
		})
	}
}
