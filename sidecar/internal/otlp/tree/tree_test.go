package tree

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"outrigger/protocol"
	"outrigger/protocol/tape"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp/jsonscan"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

// The Node client's tests hold these trees against protobufjs and JSON.parse themselves.

const roomy = 64 << 20

// build makes the tape of a protobuf request or, without a signal, of JSON.
func build(signal string, body []byte, account *memory.Account, maxBytes int) ([][]byte, error) {
	if signal == "" {
		return FromJSON(body, account, maxBytes)
	}
	return FromProtobuf(protocol.Signal(signal), body, account, maxBytes)
}

func printed(t *testing.T, signal string, body []byte) (string, error) {
	t.Helper()
	account := memory.Unlimited()
	defer account.Close()
	chunks, err := build(signal, body, account, roomy)
	if _, known := errors.AsType[*protocol.Error](err); known {
		return "", err
	}
	var out strings.Builder
	if err = errors.Join(err, tape.WriteJSON(&out, bytes.Join(chunks, nil))); err != nil {
		t.Fatal(err)
	}
	return out.String(), nil
}

func wantTree(t *testing.T, signal, body, want string) {
	t.Helper()
	if got, err := printed(t, signal, []byte(body)); got != want {
		t.Errorf("%q\ngot  %s, %v\nwant %s", body, got, err, want)
	}
}

func wantError(t *testing.T, signal, body string, code protocol.Code, words string) {
	t.Helper()
	_, err := printed(t, signal, []byte(body))
	if err == nil || protocol.AsError(err, "").Code != code || !strings.Contains(err.Error(), words) {
		t.Errorf("%.80q: got %v, want %s with %q", body, err, code, words)
	}
}

// nest wraps content in fields with these numbers, the outermost first.
func nest(content string, numbers ...protowire.Number) string {
	for _, number := range slices.Backward(numbers) {
		content = string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), content))
	}
	return content
}

func TestProtobufForms(t *testing.T) {
	f := func(record, want string) {
		t.Helper()
		wantTree(t, "logs", nest(record, 1, 2, 2), `{"resourceLogs":[{"scopeLogs":[{"logRecords":[`+want+`]}]}]}`)
	}
	f(nest("e", 12)+"\x10\x09"+"\x09\xff\xff\xff\xff\xff\xff\xff\xff",
		`{"timeUnixNano":"18446744073709551615","severityNumber":"SEVERITY_NUMBER_INFO","eventName":"e"}`)
	f("\x10\x63"+nest("", 3)+"\x38\x00"+nest("\x01\x02", 9), `{"severityNumber":99,"severityText":"","droppedAttributesCount":0,"traceId":"AQI="}`)
	f(nest("a\xffb\xe2\x82", 5, 1), `{"body":{"stringValue":"a�b�"}}`)
	f(nest("\x21\x00\x00\x00\x00\x00\x00\xf8\x7f", 5), `{"body":{"doubleValue":"NaN"}}`)
	f(nest("a", 5, 1)+nest("\x10\x01", 5), `{"body":{"boolValue":true}}`)
	f(nest("\x10\x00"+nest("a", 1), 5), `{"body":{"stringValue":"a","boolValue":false}}`)
	f(nest("a", 6, 1)+nest("?", 99)+"\x38\x01"+nest("b", 6, 1), `{"attributes":[{"key":"a"},{"key":"b"}],"droppedAttributesCount":1}`)

	wantTree(t, "traces", "", `{}`)
	wantTree(t, "profiles", nest(nest("\x01\x02", 1)+"\x08\x03", 2, 7)+nest("", 1), `{"resourceProfiles":[{}],"dictionary":{"stackTable":[{"locationIndices":[1,2,3]}]}}`)
	wantTree(t, "profiles", nest("", 2, 7, 1), `{"dictionary":{"stackTable":[{}]}}`)

	wantError(t, "logs", nest("\x09\x01", 1, 2, 2), protocol.BadPayload, "resourceLogs[0].scopeLogs[0].logRecords[0].timeUnixNano: invalid protobuf")
	wantError(t, "logs", nest(nest("\x7f", 1)+nest("", 1), 1), protocol.BadPayload, "wire type 7")
}

func TestJSONForms(t *testing.T) {
	wantTree(t, "", "\uFEFF { \"a\" : [1, -0, 1.5e3, 0.1, 4294967296, true, null, {}, []] }\n", `{"a":[1,-0,1500,0.1,4294967296,true,null,{},[]]}`)
	wantTree(t, "", `["\u00e9\/\n\ud83d\ude00", "\ud83dx\ud83d\ude00é", "`+"\xf0\x9f"+`\u0041"]`, `["é/\n😀","\ud83dx😀é","�A"]`)
	for _, bad := range []string{"", "{}{}", "[1,]", "01", "NaN", `{"a"}`, "\"\n\"", `"\u12"`, "[1", "{}\x00"} {
		wantError(t, "", bad, protocol.BadPayload, "JSON")
	}
}

func TestNestingLimit(t *testing.T) {
	// A log's body has depth 4, and each array adds two messages.
	atLimit, pastLimit := "", nest("", 5)
	for range 48 {
		atLimit, pastLimit = nest(atLimit, 5, 1), nest(pastLimit, 5, 1)
	}
	text, err := printed(t, "logs", []byte(nest(atLimit, 1, 2, 2, 5)))
	if err != nil {
		t.Fatal(err)
	}
	wantTree(t, "", text, text)
	wantError(t, "logs", nest(pastLimit, 1, 2, 2, 5), protocol.TooLarge, "depth")
	wantError(t, "", strings.Replace(text, "{}", `{"arrayValue":{}}`, 1), protocol.TooLarge, "depth")
	wantError(t, "", strings.Repeat("[", 1e6), protocol.TooLarge, "depth")
	wantError(t, "logs", strings.Repeat("\x7b", 1e6), protocol.TooLarge, "depth")
}

func TestTreesHoldTheRequest(t *testing.T) {
	for _, signal := range otlpgen.Signals {
		for seed := range uint64(25) {
			want, got := otlpgen.Wild(signal, seed), otlpgen.New(signal)
			text, err := printed(t, signal, otlpgen.Protobuf(want))
			if err = errors.Join(err, protojson.Unmarshal([]byte(text), got)); err != nil || !proto.Equal(got, want) {
				t.Errorf("%s, seed %d: the tree differs; %v", signal, seed, err)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	request := otlpgen.Realistic("traces", 500, otlpgen.Typical, 1)
	for signal, body := range map[string][]byte{"traces": otlpgen.Protobuf(request), "": otlpgen.JSON(request)} {
		_, err := build(signal, body, memory.Unlimited(), 10_000)
		if got, ok := errors.AsType[*protocol.Error](err); !ok || got.Code != protocol.TooLarge {
			t.Errorf("past the output limit: got %v", err)
		}
		for budget := 0; budget < 100_000; budget += 7001 {
			if _, err := build(signal, body, memory.NewBudget(budget).Open(), roomy); !errors.Is(err, memory.ErrNoRoom) {
				t.Errorf("with a budget of %d: got %v", budget, err)
			}
		}
	}
}

func FuzzFromProtobuf(f *testing.F) {
	for i, signal := range otlpgen.Signals {
		f.Add(otlpgen.Protobuf(otlpgen.Realistic(signal, 2, otlpgen.Typical, 1)), uint8(i))
	}
	f.Fuzz(func(t *testing.T, wire []byte, choice uint8) {
		text, err := printed(t, otlpgen.Signals[int(choice)%len(otlpgen.Signals)], wire)
		if err == nil && !json.Valid([]byte(text)) {
			t.Fatalf("the tree prints as %s", text)
		}
	})
}

func FuzzFromJSON(f *testing.F) {
	f.Add([]byte(`{"a":[1,-2.5e3,true,null,"\u00e9\ud800\n"],"a":{},"é":[[]]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		text, err := printed(t, "", body)
		if jsonscan.IsUTF16(body) || err != nil && protocol.AsError(err, "").Code == protocol.TooLarge {
			return
		}
		body = bytes.TrimPrefix(body, []byte(jsonscan.ByteOrderMark))
		if json.Valid(body) != (err == nil) {
			t.Fatalf("got %v, and encoding/json disagrees", err)
		}
		// encoding/json replaces invalid UTF-8 by another rule.
		var got, want any
		if json.Unmarshal(body, &want) == nil && utf8.Valid(body) && (json.Unmarshal([]byte(text), &got) != nil || !reflect.DeepEqual(got, want)) {
			t.Fatalf("the tree prints as %s", text)
		}
	})
}

func BenchmarkTree(b *testing.B) {
	files := otlpgen.Corpus()
	for _, signal := range otlpgen.Signals {
		request := otlpgen.Realistic(signal, 1000, otlpgen.Typical, 1)
		files = append(files,
			otlpgen.File{Name: signal + ".pb", Signal: signal, Body: otlpgen.Protobuf(request)},
			otlpgen.File{Name: signal + ".json", Format: "json", Body: otlpgen.JSON(request)})
	}
	for _, file := range files {
		if file.Irregular {
			continue
		}
		if file.Format == "json" {
			file.Signal = ""
		}
		b.Run(file.Name, func(b *testing.B) {
			b.SetBytes(int64(len(file.Body)))
			b.ReportAllocs()
			for b.Loop() {
				account := memory.Unlimited()
				if _, err := build(file.Signal, file.Body, account, roomy); err != nil {
					b.Fatal(err)
				}
				account.Close()
			}
		})
	}
}
