package otlpfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"outrigger/protocol"
	"outrigger/sidecar/internal/otlp"
)

// sniffBytes is how far into a file its first JSON key is looked for.
const sniffBytes = 4 << 10

// ErrNotOTLP is the error for JSON of some other kind.
var ErrNotOTLP = errors.New("this is no OTLP/JSON request: it has no resourceSpans, resourceLogs, resourceMetrics or resourceProfiles")

// A Request is one OTLP request of a file, not compressed.
type Request struct {
	Signal protocol.Signal
	Body   []byte
	JSON   bool
	// Place is where it begins, such as "record 7". It is empty for a file that is one protobuf request.
	Place string
}

// Payload returns the request as the sidecar would get it.
func (r Request) Payload() otlp.Payload {
	return otlp.Payload{Signal: r.Signal, Body: r.Body, LabelledJSON: r.JSON}
}

var (
	// A protobuf request can begin with a line feed, a brace and a quote, but no letter follows those.
	jsonStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\s*\[)?\s*\{\s*("[\pL_$@]|\})`) })
	signalKey = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`"[rR]esource_?((?i:spans|logs|metrics|profiles))"\s*:`)
	})
)

// Requests yields a file's requests, or an error in place of one. The file is one protobuf request,
// JSON requests one after the other, or the length-prefixed records of the Collector's file exporter.
func Requests(file io.Reader, options Options) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		plain, err := Open(file, options)
		if err != nil {
			yield(Request{}, err)
			return
		}
		defer plain.Close()
		stream := bufio.NewReaderSize(plain, sniffBytes)
		split := whole
		start, _ := stream.Peek(sniffBytes) // a failed read fails again below
		switch {
		case len(start) > 0 && start[0] < 8: // no protobuf field has such a tag
			split = records
		case jsonStart().Match(start) || namedJSON(options.Name):
			split = documents
		}
		for request, err := range split(stream, options.MaxPayloadBytes) {
			if err == nil {
				request.Signal, err = signalOf(request, options)
			}
			if errors.Is(err, io.ErrUnexpectedEOF) {
				err = errors.New("the file ends too early; it may have been cut off")
			}
			if !yield(request, err) {
				return
			}
		}
	}
}

func namedJSON(name string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(filepath.Base(name)), ".")[1:], func(extension string) bool {
		return extension == "json" || extension == "jsonl" || extension == "ndjson"
	})
}

func whole(stream io.Reader, maxBytes int) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		body, err := readAll(stream, maxBytes)
		yield(Request{Body: body}, err)
	}
}

func records(stream io.Reader, maxBytes int) iter.Seq2[Request, error] {
	return func(yield func(Request, error) bool) {
		for number := 1; ; number++ {
			var length uint32
			err := binary.Read(stream, binary.BigEndian, &length)
			if errors.Is(err, io.EOF) {
				return
			}
			request := Request{Place: fmt.Sprint("record ", number)}
			if err == nil {
				request.Body, err = readRecord(stream, int(length), maxBytes)
				request.JSON = jsonStart().Match(request.Body)
			}
			if !yield(request, err) || err != nil {
				return
			}
		}
	}
}

func readRecord(stream io.Reader, length, maxBytes int) ([]byte, error) {
	switch {
	case length == 0:
		return nil, errors.New("the file is not OTLP: it has zero bytes where a request or its length should be")
	case length > maxBytes:
		return nil, tooLarge(maxBytes)
	}
	body, err := io.ReadAll(io.LimitReader(stream, int64(length)))
	if err != nil {
		return nil, err
	}
	if len(body) < length {
		return nil, io.ErrUnexpectedEOF
	}
	return inflated(body, "", maxBytes)
}

// signalOf asks the user, then a JSON request itself, since one file may mix signals, and then the
// file's name.
func signalOf(request Request, options Options) (protocol.Signal, error) {
	if options.Signal != "" {
		return options.Signal, nil
	}
	if request.JSON {
		if key := signalKey().FindSubmatch(request.Body); key != nil {
			return signalsIn(string(key[1]))[0], nil
		}
	}
	name := filepath.Base(options.Name)
	stem, _, _ := strings.Cut(name, ".")
	for _, text := range []string{stem, name} { // traces.log is about traces
		if signals := signalsIn(text); len(signals) == 1 {
			return signals[0], nil
		}
	}
	if request.JSON {
		if strings.Trim(string(request.Body), "{ \t\r\n}") == "" {
			return protocol.Traces, nil // an empty request is the same for every signal
		}
		return "", ErrNotOTLP
	}
	return "", errors.New("cannot tell the signal from the file's name; add --signal traces, logs, metrics or profiles")
}

// signalsIn lists the signals that whole words of text name: "catalog" and "login" name none.
func signalsIn(text string) (signals []protocol.Signal) {
	names := map[string]protocol.Signal{
		"trace": protocol.Traces, "span": protocol.Traces, "log": protocol.Logs, "metric": protocol.Metrics, "profile": protocol.Profiles,
	}
	var words strings.Builder
	previous := ' '
	for _, r := range text {
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			words.WriteByte(' ')
		}
		words.WriteRune(unicode.ToLower(r))
		previous = r
	}
	for word := range strings.FieldsFuncSeq(words.String(), func(r rune) bool { return !unicode.IsLetter(r) }) {
		if signal, ok := names[strings.TrimSuffix(word, "s")]; ok && !slices.Contains(signals, signal) {
			signals = append(signals, signal)
		}
	}
	return signals
}
