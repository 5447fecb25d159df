package inflate

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

type codec struct {
	name, label string
	hasMagic    bool
	compress    func([]byte) []byte
}

func stream(open func(io.Writer) io.WriteCloser) func([]byte) []byte {
	return func(data []byte) []byte {
		var out bytes.Buffer
		w := open(&out)
		if _, err := w.Write(data); errors.Join(err, w.Close()) != nil {
			panic("cannot compress")
		}
		return out.Bytes()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	gzipped = stream(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) })
	zstdAll = func(data []byte) []byte { return must(zstd.NewWriter(nil)).EncodeAll(data, nil) }
	codecs  = []codec{
		{"gzip", "gzip", true, gzipped},
		{"gzip members", "x-gzip", true, func(data []byte) []byte {
			return slices.Concat(gzipped(data[:len(data)-1]), gzipped(nil), gzipped(data[len(data)-1:]))
		}},
		{"zlib", "deflate", true, stream(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) })},
		{"raw deflate", "deflate", false, stream(func(w io.Writer) io.WriteCloser { return must(flate.NewWriter(w, 1)) })},
		{"zstd", "zstd", true, zstdAll},
		{"zstd stream", "zstd", true, stream(func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) })},
		{"zstd frames", "zstd", true, func(data []byte) []byte { return slices.Concat(zstdAll(data[:1]), zstdAll(data[1:])) }},
		{"snappy block", "snappy", false, func(data []byte) []byte { return snappy.Encode(nil, data) }},
		{"snappy framed", "snappy", true, stream(func(w io.Writer) io.WriteCloser { return snappy.NewBufferedWriter(w) })},
	}
)

const roomy = 16 << 20

func request(items int) []byte {
	return otlpgen.Protobuf(otlpgen.Realistic("traces", items, otlpgen.Typical, 1))
}

func wantBody(t *testing.T, body []byte, label string, maxBytes int, want []byte) {
	t.Helper()
	account := memory.Unlimited()
	defer account.Close()
	if got, err := Body(body, label, account, maxBytes); err != nil || !bytes.Equal(got, want) {
		t.Errorf("labelled %q: got %d bytes and %v, want the %d original ones", label, len(got), err, len(want))
	}
}

func wantError(t *testing.T, body []byte, label string, maxBytes int, code protocol.Code, words string) {
	t.Helper()
	account := memory.Unlimited()
	defer account.Close()
	_, err := Body(body, label, account, maxBytes)
	if got, ok := errors.AsType[*protocol.Error](err); !ok || got.Code != code || !strings.Contains(got.Message, words) {
		t.Errorf("%d bytes labelled %q: got %v, want %s with %q", len(body), label, err, code, words)
	}
}

func TestEveryEncoding(t *testing.T) {
	long, short := request(600), request(2)
	json := otlpgen.JSON(otlpgen.Realistic("logs", 5, otlpgen.Typical, 1))
	for _, c := range codecs {
		t.Run(c.name, func(t *testing.T) {
			body := c.compress(long)
			wantBody(t, body, c.label, len(long), long)
			wantBody(t, body, " identity, "+strings.ToUpper(c.label), roomy, long)
			wantBody(t, gzipped(body), c.label+", gzip", roomy, long)
			wantError(t, body, c.label, len(long)-1, protocol.TooLarge, "max-payload-bytes")
			for _, plain := range [][]byte{long, json, nil} {
				wantBody(t, plain, c.label, roomy, plain)
			}
			if c.hasMagic {
				wantBody(t, body, "", roomy, long)
				wantBody(t, body, "gzip", roomy, long)
				wantBody(t, gzipped(body), "gzip", roomy, long)
			}
			body = c.compress(short)
			wantError(t, body[:len(body)-1], c.label, roomy, protocol.BadPayload, "not valid")
			wantError(t, body[:len(body)/2], c.label, roomy, protocol.BadPayload, "not valid")
			wantError(t, append(body, "more"...), c.label, roomy, protocol.BadPayload, "not valid")
		})
	}
}

func TestRefusals(t *testing.T) {
	plain := request(2)
	wantError(t, plain, "br", roomy, protocol.BadPayload, `"br" is not supported`)
	wantError(t, plain, "", len(plain)-1, protocol.TooLarge, "max-payload-bytes")
	wantError(t, gzipped(gzipped(gzipped(gzipped(plain)))), "gzip", roomy, protocol.BadPayload, "more than 3 times")
	wantError(t, []byte("nonsense, not gzip"), "gzip", roomy, protocol.BadPayload, "not valid gzip")
	damaged := gzipped(plain)
	damaged[len(damaged)-8] ^= 1
	wantError(t, damaged, "gzip", roomy, protocol.BadPayload, "checksum")
}

func TestZeroPaddingIsIgnored(t *testing.T) {
	plain := request(2)
	wantBody(t, append(gzipped(plain), make([]byte, 512)...), "gzip", roomy, plain)
}

func TestZstdWindowCostsNothing(t *testing.T) {
	const gibibyteWindow = 20 << 3
	body := append(slices.Clone(ZstdMagic), 0, gibibyteWindow, 2<<3|1, 0, 0, '{', '}')
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantBody(t, body, "zstd", roomy, []byte("{}"))
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 4<<20 {
		t.Errorf("allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestSpentBudgetIsPassedUp(t *testing.T) {
	long := request(600)
	for _, c := range codecs {
		account := memory.NewBudget(len(long) / 2).Open()
		if _, err := Body(c.compress(long), c.label, account, roomy); !errors.Is(err, memory.ErrNoRoom) {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

func FuzzBody(f *testing.F) {
	for i, c := range codecs {
		f.Add(c.compress(request(2)), uint8(i))
	}
	f.Fuzz(func(t *testing.T, body []byte, choice uint8) {
		const limit = 1 << 16
		account := memory.Unlimited()
		defer account.Close()
		got, err := Body(body, codecs[int(choice)%len(codecs)].label, account, limit)
		if _, known := errors.AsType[*protocol.Error](err); err != nil && !known || len(got) > limit {
			t.Fatalf("got %d bytes and %v", len(got), err)
		}
		// What the standard library takes as one layer of gzip must come out the same.
		if reader, readErr := gzip.NewReader(bytes.NewReader(body)); readErr == nil && len(body) <= limit {
			want, readErr := io.ReadAll(io.LimitReader(reader, limit+1))
			if readErr == nil && len(want) <= limit && looksPlain(want) && !bytes.Equal(got, want) {
				t.Fatalf("got %d bytes and %v, want %d bytes", len(got), err, len(want))
			}
		}
	})
}

func BenchmarkBody(b *testing.B) {
	files := append(otlpgen.Corpus(), otlpgen.File{Name: "generated", Body: request(2000)}, otlpgen.File{Name: "tiny", Body: request(1)})
	for _, file := range files {
		b.Run(file.Name, func(b *testing.B) {
			body := gzipped(file.Body)
			b.SetBytes(int64(len(file.Body)))
			b.ReportAllocs()
			for b.Loop() {
				account := memory.Unlimited()
				must(Body(body, "gzip", account, roomy))
				account.Close()
			}
		})
	}
}
