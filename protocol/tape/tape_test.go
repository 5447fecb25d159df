package tape

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"outrigger/protocol"
)

// A heap is an Allocator that fails once it has given out its bytes.
type heap struct{ left int }

var errSpent = errors.New("spent")

func (h *heap) Grow(buffer []byte, more int) ([]byte, error) {
	if h.left -= len(buffer) + more; h.left < 0 {
		return buffer, errSpent
	}
	return slices.Grow(buffer, len(buffer)+more), nil
}

func (*heap) Free([]byte) {}

func write(heapBytes, maxBytes int, value func(*Writer)) ([]byte, error) {
	w := NewWriter(&heap{heapBytes}, maxBytes)
	value(w)
	pieces, err := w.Finish()
	return bytes.Join(pieces, nil), err
}

func array(w *Writer, count int, element func(int)) {
	w.BeginArray()
	for i := range count {
		element(i)
	}
	w.End()
}

func object(w *Writer, keys []string, value func(int)) {
	w.BeginObject()
	for i, key := range keys {
		w.Key([]byte(key))
		value(i)
	}
	w.End()
}

// copies writes an array of one value and its repeats.
func copies(w *Writer, count int, first func()) {
	array(w, count, func(i int) {
		if i == 0 {
			first()
		} else {
			w.Repeat(w.Last())
		}
	})
}

var goldenValues = map[string]func(*Writer){
	"null": (*Writer).Null,
	"numbers": func(w *Writer) {
		numbers := []float64{0, math.Copysign(0, -1), -1, 1<<28 - 1, 1 << 28, -1 << 28, 1 << 32, 0.1, 1e21}
		array(w, len(numbers), func(i int) { w.Number(numbers[i]) })
	},
	"strings": func(w *Writer) {
		w.BeginArray()
		for _, text := range []string{"", "a", "é😀", "a", "a\x00", "\"\\\n", "a\xffb\xf0\x9f\x98", "\xed\xa0\x80"} {
			w.String([]byte(text))
		}
		w.Text(w.InternUTF16([]byte{0x00, 0xD8}))
		w.Uint64String(math.MaxUint64)
		w.Int64String(math.MinInt64)
		w.Int64String(0)
		w.End()
	},
	"keys": func(w *Writer) {
		object(w, []string{"b", "__proto__", "1", "toString", "b", `"+x+"`, ""}, func(i int) { w.Number(float64(i)) })
	},
	"rows": func(w *Writer) {
		row := w.Shape("ok", "resource", "list")
		var resource Value
		array(w, 2, func(i int) {
			w.BeginShape(row)
			w.Bool(i == 0)
			if i == 0 {
				object(w, []string{"host"}, func(int) { w.String([]byte("a")) })
				resource = w.Last()
			} else {
				w.Repeat(resource)
			}
			copies(w, 2*i, func() { w.Number(0.5) })
			w.End()
		})
	},
	"large": func(w *Writer) {
		copies(w, 2, func() {
			object(w, []string{"__proto__"}, func(int) { copies(w, 45, func() { copies(w, 45, func() { w.Number(1) }) }) })
		})
	},
}

func TestGoldenTapes(t *testing.T) {
	file, err := os.ReadFile("../testdata/tapes.json")
	var golden map[string]struct{ Hex, JSON string }
	if err = errors.Join(err, json.Unmarshal(file, &golden)); err != nil || len(golden) != len(goldenValues) {
		t.Fatalf("read %d golden tapes; %v", len(golden), err)
	}
	for name, value := range goldenValues {
		tape, err := write(1<<20, 1<<20, value)
		var text strings.Builder
		if err = errors.Join(err, WriteJSON(&text, tape)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if want := golden[name]; hex.EncodeToString(tape) != want.Hex || text.String() != want.JSON {
			t.Errorf("%s: got %x, which prints as %s", name, tape, &text)
		}
		for cut := range tape {
			if err := WriteJSON(io.Discard, tape[:cut]); !errors.Is(err, ErrBadTape) {
				t.Errorf("%s, cut at %d: got %v", name, cut, err)
			}
		}
	}
}

func manyObjects(w *Writer) {
	array(w, 20_000, func(i int) {
		object(w, []string{"é" + strconv.Itoa(i%10_000)}, func(int) { w.Uint64String(uint64(i % 10_000)) })
	})
}

func TestTablesHoldEachEntryOnce(t *testing.T) {
	tape, err := write(1<<30, 1<<30, manyObjects)
	var text strings.Builder
	if err = errors.Join(err, WriteJSON(&text, tape)); err != nil || !strings.HasSuffix(text.String(), `{"é9999":"9999"}]`) {
		t.Fatal(err)
	}
	if shapes, texts := wordAt(tape, 1), wordAt(tape, 2); shapes != 10_000 || texts != 20_000 {
		t.Errorf("got %d shapes and %d strings", shapes, texts)
	}
}

func TestAllocatorFailureIsKept(t *testing.T) {
	for heapBytes := 0; heapBytes < 200_000; heapBytes += 9001 {
		if _, err := write(heapBytes, 1<<30, manyObjects); !errors.Is(err, errSpent) {
			t.Errorf("with %d bytes: got %v", heapBytes, err)
		}
	}
}

func TestLimitCountsRepeatsExpanded(t *testing.T) {
	_, err := write(1<<20, 10_000, goldenValues["large"])
	if got, ok := errors.AsType[*protocol.Error](err); !ok || got.Code != protocol.TooLarge {
		t.Errorf("got %v", err)
	}
}

func TestDamagedTapesDoNotPanic(t *testing.T) {
	for _, name := range []string{"rows", "strings"} {
		tape, _ := write(1<<20, 1<<20, goldenValues[name])
		for bit := range 8 * len(tape) {
			damaged := slices.Clone(tape)
			damaged[bit/8] ^= 1 << (bit % 8)
			var text bytes.Buffer
			if err := WriteJSON(&text, damaged); !errors.Is(err, ErrBadTape) && !json.Valid(text.Bytes()) {
				t.Errorf("%s, bit %d: got %s and %v", name, bit, &text, err)
			}
		}
	}
}
