package inflate

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
)

const (
	mebibyte = 1 << 20
	limit    = 24 * mebibyte
	// zstdCountBytes is what counting zstd may take, and anyGuessBytes what growing by guesses may.
	zstdCountBytes = 9 * mebibyte
	anyGuessBytes  = 2 * plausibleBytes
)

// repeated returns real OTLP that compresses some hundred times.
func repeated(size int) []byte {
	one := request(2)
	return bytes.Repeat(one, size/len(one)+1)[:size]
}

// inBudget inflates a body in a budget of its own, and returns the most that it asked for.
func inBudget(budgetBytes int, body []byte, label string) (plain []byte, wanted int, err error) {
	account := memory.NewBudget(budgetBytes).Open()
	plain, err = Body(body, label, account, limit)
	return plain, account.Wanted(), err
}

func isTooLarge(err error) bool {
	return err != nil && protocol.AsError(err, "").Code == protocol.TooLarge
}

func TestABodyPastTheLimitIsRefusedWithoutItsMemory(t *testing.T) {
	for content, plain := range map[string][]byte{"zeros": make([]byte, limit+2), "OTLP": repeated(limit + 2)} {
		for _, c := range codecs {
			t.Run(c.name+" of "+content, func(t *testing.T) {
				body := c.compress(plain)
				for label, body := range map[string][]byte{c.label: body, c.label + ", gzip": gzipped(body)} {
					_, wanted, err := inBudget(4*limit, body, label)
					if !isTooLarge(err) || wanted > max(zstdCountBytes, anyGuessBytes)+mebibyte {
						t.Errorf("labelled %q: got %v after asking for %d bytes", label, err, wanted)
					}
				}
				// A spent budget must not make the call start again.
				budgetBytes := 1024
				if c.label == "zstd" {
					budgetBytes = zstdCountBytes
				}
				if _, _, err := inBudget(budgetBytes, body, c.label); !isTooLarge(err) {
					t.Errorf("in a spent budget: got %v", err)
				}
			})
		}
	}
}

func TestALargeBodyAsksOnceForItsSize(t *testing.T) {
	const size = 20 * mebibyte
	want := repeated(size)
	for _, c := range codecs {
		t.Run(c.name, func(t *testing.T) {
			body := c.compress(want)
			_, wanted, err := inBudget(size/2, body, c.label)
			if !errors.Is(err, memory.ErrNoRoom) || wanted < size || wanted > size+mebibyte {
				t.Fatalf("got %v after asking for %d bytes", err, wanted)
			}
			got, _, err := inBudget(wanted+zstdScratchBytes, body, c.label)
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("with what it asked for: got %d bytes and %v", len(got), err)
			}
		})
	}
}

func TestAnOrdinaryBodyIsNotCounted(t *testing.T) {
	for _, plain := range [][]byte{request(1), request(2000), repeated(mebibyte)} {
		for _, c := range codecs {
			body, account := c.compress(plain), memory.Unlimited()
			labels := must(parseLabels(nil, c.label))
			out := newOutput(account, len(body), limit)
			if err := out.decode(labels[0], body); err != nil || !bytes.Equal(out.data, plain) {
				t.Errorf("%s of %d bytes: the first pass gave %d bytes and %v", c.name, len(plain), len(out.data), err)
			}
			account.Close()
		}
	}
}

func TestACountedBodyIsStillChecked(t *testing.T) {
	plain := repeated(16 * mebibyte)
	for _, c := range codecs {
		t.Run(c.name, func(t *testing.T) {
			body := c.compress(plain)
			wantBody(t, body, c.label, len(plain), plain)
			wantError(t, body[:len(body)-1], c.label, limit, protocol.BadPayload, "not valid")
			wantError(t, body[:len(body)*9/10], c.label, limit, protocol.BadPayload, "not valid")
			wantError(t, slices.Concat(body, []byte("more")), c.label, limit, protocol.BadPayload, "not valid")
			if c.name == "zlib" || c.name == "zstd stream" {
				body[len(body)-1] ^= 1 // the checksum, which a count leaves out
				wantError(t, body, c.label, limit, protocol.BadPayload, "not valid")
			}
		})
	}
}

func TestAGzipTrailerIsNoGroundForWaiting(t *testing.T) {
	half := gzipped(make([]byte, limit/2+1))
	if _, _, err := inBudget(1024, slices.Concat(half, half), "gzip"); !isTooLarge(err) {
		t.Errorf("got %v", err)
	}
}

func TestZstdWithAWindowTooLargeToCount(t *testing.T) {
	compress := stream(func(w io.Writer) io.WriteCloser {
		return must(zstd.NewWriter(w, zstd.WithWindowSize(2*zstdCountingWindowBytes)))
	})
	plain := repeated(limit + 1)
	wantBody(t, compress(plain[:limit]), "zstd", limit, plain[:limit])
	if _, wanted, err := inBudget(4*limit, compress(plain), "zstd"); !isTooLarge(err) || wanted > limit+mebibyte {
		t.Errorf("got %v after asking for %d bytes", err, wanted)
	}
}

func BenchmarkRefusal(b *testing.B) {
	const defaultLimit = 64 * mebibyte
	for content, plain := range map[string][]byte{"zeros": make([]byte, defaultLimit+2), "OTLP": repeated(defaultLimit + 2)} {
		for _, c := range codecs {
			b.Run(c.name+" of "+content, func(b *testing.B) {
				body := c.compress(plain)
				for b.Loop() {
					account := memory.Unlimited()
					if _, err := Body(body, c.label, account, defaultLimit); !isTooLarge(err) {
						b.Fatal(err)
					}
					account.Close()
				}
				b.ReportMetric(float64(len(body)), "body-bytes")
			})
		}
	}
}
