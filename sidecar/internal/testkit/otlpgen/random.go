package otlpgen

import (
	"encoding/hex"
	"math/rand/v2"
)

type random struct{ *rand.Rand }

func newRandom(seed uint64) random { return random{rand.New(rand.NewPCG(seed, 0x6f746c70))} }

func (r random) oneIn(n int) bool { return r.IntN(n) == 0 }

func (r random) bytes(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	return data
}

func (r random) hex(digits int) string { return hex.EncodeToString(r.bytes(digits / 2)) }

func (r random) uuid() string {
	return r.hex(8) + "-" + r.hex(4) + "-" + r.hex(4) + "-" + r.hex(4) + "-" + r.hex(12)
}

func pick[T any](r random, choices ...T) T { return choices[r.IntN(len(choices))] }
