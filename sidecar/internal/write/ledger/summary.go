package ledger

import (
	"encoding/binary"
	"time"
)

// A summary is the state of a finished key, in memory and in the log: the digest in 8 bytes, the
// count of rows, Last and Doubt in 2, and SeenAt in 3.
type summary [summaryBytes]byte

const (
	summaryBytes = 13
	doubtBit     = 1 << 15
	lastBit      = 1 << 14
	// SeenAt is kept in ticks, of which 3 bytes hold 19 days. An older key seems to have come later,
	// which at worst leaves `duplicate` out of the receipt for a client's own resend.
	tickMs   = 100
	tickMask = 1<<24 - 1
)

// summarize fails for a key that lacks rows, or has more than a summary can count.
func (s *state) summarize() (short summary, ok bool) {
	if !s.complete() || s.Written >= lastBit {
		return short, false
	}
	rows := uint16(s.Written)
	if s.Doubt {
		rows |= doubtBit
	}
	if s.Last {
		rows |= lastBit
	}
	tick := (s.SeenAt + tickMs - 1) / tickMs
	binary.LittleEndian.PutUint64(short[:], s.Digest)
	binary.LittleEndian.PutUint16(short[8:], rows)
	binary.LittleEndian.PutUint16(short[10:], uint16(tick))
	short[12] = byte(tick >> 16)
	return short, true
}

func (short summary) expand(key Key) state {
	rows := binary.LittleEndian.Uint16(short[8:])
	written := int32(rows &^ (doubtBit | lastBit))
	tick := int64(binary.LittleEndian.Uint16(short[10:])) | int64(short[12])<<16
	// The hour allows for a clock that was set back.
	latest := time.Now().Add(time.Hour).UnixMilli() / tickMs
	return state{
		Key: key, Digest: binary.LittleEndian.Uint64(short[:]), SeenAt: (latest - (latest-tick)&tickMask) * tickMs,
		Total: written, Written: written, Doubt: rows&doubtBit != 0, Last: rows&lastBit != 0,
	}
}
