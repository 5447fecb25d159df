// Package scratch lets the mapping of a payload grow its working buffers, and fail, from deep
// inside loops that are too hot to pass errors up.
package scratch

import (
	"unsafe"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
)

// maxBufferBytes keeps every offset within 32 bits.
const maxBufferBytes = 1 << 31

type abort struct{ err error }

// Abort leaves the work in hand for the nearest Try.
func Abort(err error) { panic(abort{err}) }

// Try runs work, and returns the error that it passes to Abort.
func Try(work func()) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case abort:
			err = cause.err
		default:
			panic(cause)
		}
	}()
	work()
	return nil
}

// A Meter charges the growth of reusable buffers to the payload that causes it.
type Meter struct {
	account *memory.Account
	charged int
	held    int
}

// Open makes account pay from now on.
func (m *Meter) Open(account *memory.Account) { m.account = account }

// Close refunds the account, and reports the bytes that the buffers hold.
func (m *Meter) Close() int {
	if m.charged > 0 {
		_ = m.account.Charge(-m.charged) // a refund cannot fail
	}
	m.account, m.charged = nil, 0
	return m.held
}

// Charge pays for n bytes that are about to be allocated, or aborts.
func (m *Meter) Charge(n int) {
	if err := m.account.Charge(n); err != nil {
		Abort(err)
	}
	m.charged += n
	m.held += n
}

// Reserve returns s with room for more further elements. A nil Meter charges nobody.
func Reserve[T any](m *Meter, s []T, more int) []T {
	if cap(s)-len(s) < more {
		return Grow(m, s, more)
	}
	return s
}

// Grow is Reserve for a caller that has found no room.
func Grow[T any](m *Meter, s []T, more int) []T {
	width := int(unsafe.Sizeof(*new(T)))
	size := max(len(s)+more, 2*cap(s), 8)
	if cap(s)*width > 4<<20 {
		size = max(len(s)+more, cap(s)+cap(s)/4)
	}
	if m != nil {
		if size*width > maxBufferBytes {
			Abort(protocol.Errorf(protocol.TooLarge, "one row takes more than %d bytes, which no setting allows", maxBufferBytes))
		}
		m.Charge((size - cap(s)) * width)
	}
	return append(make([]T, 0, size), s...)
}

// Append is append with the growth charged.
func Append[T any](m *Meter, s []T, values ...T) []T {
	return append(Reserve(m, s, len(values)), values...)
}
