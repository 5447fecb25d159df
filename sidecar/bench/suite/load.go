package suite

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/proto"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

const (
	// usualItems makes about 1 MB of spans, and a whole number of payloads per batch of the Collector.
	usualItems = 2048
	// distinctItems is how much is generated before a load starts to repeat itself.
	distinctItems = 16_384
	// largeCorpusFile separates a corpus's captures from its small fixtures.
	largeCorpusFile = 100_000
)

var mainSignals = []string{otlpgen.Traces, otlpgen.Logs, otlpgen.Metrics}

// data describes payloads. Zero fields mean typical spans, usualItems at a time, as gzip protobuf.
type data struct {
	signal   string
	items    int
	variant  otlpgen.Variant
	format   string
	encoding string // "none" for none
	corpus   bool   // the corpus's large protobuf files instead of generated ones
	distinct bool   // never repeat a payload
}

func (d data) withDefaults() data {
	d.signal = cmp.Or(d.signal, otlpgen.Traces)
	d.items = cmp.Or(d.items, usualItems)
	d.variant = cmp.Or(d.variant, otlpgen.Typical)
	d.format, d.encoding = cmp.Or(d.format, "protobuf"), cmp.Or(d.encoding, "gzip")
	return d
}

// String names the signal, and whatever else is not as usual.
func (d data) String() string {
	words := []string{d.withDefaults().signal}
	if d.corpus {
		words = append(words, "corpus")
	}
	if d.items > 0 {
		words = append(words, fmt.Sprint(d.items, " per payload"))
	}
	for _, word := range []string{string(d.variant), d.format, strings.Replace(d.encoding, "none", "uncompressed", 1)} {
		if word != "" {
			words = append(words, word)
		}
	}
	return strings.Join(words, ", ")
}

// mainData is typical data of the main signals, and the corpus's where it has some.
func mainData() (all []data) {
	for _, signal := range mainSignals {
		all = append(all, data{signal: signal})
		if len(corpusRequests(signal)) > 0 {
			all = append(all, data{signal: signal, corpus: true})
		}
	}
	return all
}

func corpusRequests(signal string) (requests []proto.Message) {
	for _, file := range otlpgen.Corpus() {
		if request := otlpgen.New(signal); file.Signal == signal && file.Format == "protobuf" && !file.Irregular &&
			len(file.Body) >= largeCorpusFile && proto.Unmarshal(file.Body, request) == nil {
			requests = append(requests, request)
		}
	}
	return requests
}

// A load is the payloads of one round, in order.
type load struct {
	payloads []rig.Payload
	items    int
	distinct int // payloads repeat with this period
	// The first batch is a prefix of the load, of so many payloads and items.
	batchPayloads, batchItems int
}

// firstBatch returns the start of the load, to warm up with.
func (l load) firstBatch() load {
	l.payloads, l.items = l.payloads[:l.batchPayloads], l.batchItems
	return l
}

// load returns at least so many items of data. With a batch size, it ends just
// as a batch of that many items fills, so that no timer has to be sat out.
func (t *trial) load(d data, items, batch int) (l load) {
	d = d.withDefaults()
	var requests []proto.Message
	if d.corpus {
		requests = corpusRequests(d.signal)
	}
	var sizes []int
	for inBatch := 0; l.items < items || inBatch > 0; {
		i := len(l.payloads)
		switch {
		case i < len(requests):
			l.payloads, sizes = append(l.payloads, t.encode(d, requests[i])), append(sizes, otlpgen.Items(requests[i]))
		case !d.corpus && (d.distinct || l.items < distinctItems):
			request := otlpgen.Realistic(d.signal, d.items, d.variant, uint64(i))
			l.payloads, sizes = append(l.payloads, t.encode(d, request)), append(sizes, d.items)
		default:
			l.payloads = append(l.payloads, l.payloads[i%len(sizes)])
		}
		l.items += sizes[i%len(sizes)]
		inBatch += sizes[i%len(sizes)]
		if inBatch >= batch {
			inBatch = 0
			l.batchPayloads, l.batchItems = cmp.Or(l.batchPayloads, i+1), cmp.Or(l.batchItems, l.items)
		}
	}
	l.distinct = len(sizes)
	return l
}

func (t *trial) encode(d data, request proto.Message) rig.Payload {
	payload := rig.Payload{Signal: d.signal, Format: d.format, Encoding: d.encoding, Body: otlpgen.Protobuf(request)}
	if d.format == "json" {
		payload.Body = otlpgen.JSON(request)
	}
	switch d.encoding {
	case "none":
		payload.Encoding = ""
	case "gzip":
		payload.Body = otlpgen.Gzip(payload.Body)
	case "snappy":
		payload.Body = snappy.Encode(nil, payload.Body)
	case "zstd":
		payload.Body = zstd.EncodeTo(nil, payload.Body)
	case "deflate":
		var compressed bytes.Buffer
		writer := zlib.NewWriter(&compressed)
		_, err := writer.Write(payload.Body)
		rig.Check(t, cmp.Or(err, writer.Close()))
		payload.Body = compressed.Bytes()
	}
	return payload
}

// files writes a load's payloads for another process, and returns a path for each.
func (t *trial) files(l load) []string {
	dir, paths := rig.TempDir(t), make([]string, len(l.payloads))
	for i, payload := range l.payloads {
		extension := map[string]string{"protobuf": "pb", "json": "json"}[payload.Format]
		paths[i] = filepath.Join(dir, fmt.Sprintf("%s-%d.%s", payload.Signal, i%l.distinct, extension))
		if i < l.distinct {
			rig.Check(t, os.WriteFile(paths[i], payload.Body, 0o600))
		}
	}
	return paths
}
