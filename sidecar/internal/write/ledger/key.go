package ledger

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"
)

// A Key stands for a caller's key within its tenant and table.
type Key [16]byte

// NewKey derives the Key of one call. The scope is a table or a signal.
func NewKey(tenant, scope, key string, piece int) Key {
	text := binary.AppendVarint(make([]byte, 0, 160), int64(piece))
	for _, part := range [...]string{tenant, scope, key} {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return Key(sum[:])
}

// A RowSet is a set of a call's rows for one table, a bit each.
type RowSet []byte

// Add puts a row in the set.
func (s *RowSet) Add(row int) {
	s.reach(row/8 + 1)
	(*s)[row/8] |= 1 << (row % 8)
}

// Has reports whether the row is in the set.
func (s *RowSet) Has(row int) bool { return row/8 < len(*s) && (*s)[row/8]&(1<<(row%8)) != 0 }

func (s *RowSet) reach(length int) {
	if len(*s) < length {
		*s = append(*s, make([]byte, length-len(*s))...)
	}
}

// merge adds other's rows and counts those that are new.
func (s *RowSet) merge(other RowSet) (added int) {
	s.reach(len(other))
	for i, b := range other {
		added += bits.OnesCount8(b &^ (*s)[i])
		(*s)[i] |= b
	}
	return added
}

// A state is all that is known of a key. The log stores it whole, so the last record wins.
type state struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by the encoder
	Key      Key
	Digest   uint64
	// SeenAt is when the key first came, in Unix milliseconds.
	SeenAt         int64
	Total, Written int32
	// Doubt means that some rows may be stored twice, or will be if they are sent again.
	Doubt bool
	// Tables says which rows are written, while that is only some of them.
	Tables []tableRows
	// Last means that no piece follows this one in its call. The log has it beside the state, like Skipped.
	Last bool `msgpack:"-"`
	// Skipped means that the call had its receipt, and that the rows which it lacks were left out as bad.
	Skipped bool `msgpack:"-"`
}

type tableRows struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // read by the encoder
	Table    string
	Rows     RowSet
}

func (s *state) complete() bool { return s.Written > 0 && s.Written >= s.Total }

// add notes rows as written; nil stands for all of the call's. It reports whether any were new.
func (s *state) add(table string, rows RowSet) bool {
	if s.complete() {
		return false
	}
	added := s.Total
	if rows != nil {
		at := slices.IndexFunc(s.Tables, func(t tableRows) bool { return t.Table == table })
		if at < 0 {
			at = len(s.Tables)
			s.Tables = append(s.Tables, tableRows{Table: table})
		}
		added = int32(s.Tables[at].Rows.merge(rows))
	}
	s.Written += added
	if s.complete() {
		s.Tables = nil
	}
	return added > 0
}

// setLast leaves the mark to the call that first writes rows. The same bytes can end one call and not another.
func (s *state) setLast(last bool) {
	if s.Written == 0 {
		s.Last = last
	}
}

func (s *state) mayHaveRows() bool { return s.Written > 0 || s.Doubt }

func (s *state) clone() *state {
	clone := *s
	clone.Tables = slices.Clone(s.Tables)
	for i := range clone.Tables {
		clone.Tables[i].Rows = slices.Clone(clone.Tables[i].Rows)
	}
	return &clone
}
