// Package fakeserver stands in for ClickHouse in tests of the control plane that run on a virtual
// clock. It takes JSON lines, and drops a repeated token as a table that deduplicates does.
package fakeserver

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go/compress"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/rows"
	"outrigger/sidecar/internal/rows/mapping"
)

// An Insert is one attempt, as the server sees it.
type Insert struct {
	Table, Token string
	Lines        []string
	// Commit stores the lines, unless the token is known.
	Commit func()
}

// A Server has every table that it is asked for. Its zero value takes every insert at once.
type Server struct {
	// OnInsert, if set, decides each attempt. It must call Commit for the rows to be stored.
	OnInsert func(context.Context, Insert) error
	// OnDescribe, if set, can delay or fail the reading of a schema.
	OnDescribe func(ctx context.Context, table string) error
	// MeasureHangs leaves each sample unanswered until its context ends.
	MeasureHangs bool

	mu     sync.Mutex
	tokens map[string]bool
	parts  map[string][][]string
}

// WideBytes is the limit of every table.
const WideBytes = 64 << 10

// Errors of the kinds that a real client gives.
var (
	ErrDown      = &clickhouse.Error{Class: clickhouse.Transient, Cause: clickhouse.Transient, Message: "connection refused"}
	ErrLostReply = &clickhouse.Error{Class: clickhouse.Transient, Cause: clickhouse.Transient, MaybeWritten: true, Message: "the connection was closed"}
)

// BadRow is the refusal of a row, counted from 1. With 0 the server does not say which.
func BadRow(row int) error {
	return &clickhouse.Error{Class: clickhouse.BadRow, Cause: clickhouse.BadRow, Row: row, Message: "a value that is refused"}
}

// Parts returns the lines of each insert that a table has stored, oldest first.
func (s *Server) Parts(table string) [][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.parts[table])
}

// Lines returns all that a table has stored, in that order.
func (s *Server) Lines(table string) []string { return slices.Concat(s.Parts(table)...) }

// Insert implements write.Server.
func (s *Server) Insert(ctx context.Context, _ string, frozen *rows.Frozen) (clickhouse.Report, error) {
	text := make([]byte, frozen.Body.RawBytes)
	if _, err := io.ReadFull(compress.NewReader(frozen.Body.Open()), text); err != nil {
		return clickhouse.Report{}, err
	}
	insert := Insert{Table: frozen.Target.Table, Token: frozen.Token, Lines: strings.Fields(string(text))}
	insert.Commit = func() { s.commit(insert) }
	if s.OnInsert != nil {
		return clickhouse.Report{}, s.OnInsert(ctx, insert)
	}
	insert.Commit()
	return clickhouse.Report{}, nil
}

func (s *Server) commit(insert Insert) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tokens == nil {
		s.tokens = map[string]bool{}
		s.parts = map[string][][]string{}
	}
	if !s.tokens[insert.Token] {
		s.tokens[insert.Token] = true
		s.parts[insert.Table] = append(s.parts[insert.Table], insert.Lines)
	}
}

// Describe implements write.Server.
func (s *Server) Describe(ctx context.Context, table string) (*schema.Schema, error) {
	if s.OnDescribe != nil {
		if err := s.OnDescribe(ctx, table); err != nil {
			return nil, err
		}
	}
	// Rows reach a server as JSON only where it must read their values itself.
	columns := []schema.Column{{Name: "n", Type: "Dynamic"}, {Name: "bad", Type: "Dynamic"}}
	return &schema.Schema{Name: table, Columns: columns, WideBytes: WideBytes, DedupWindow: 1000, Sites: []schema.Site{{HasPlain: true}}}, nil
}

// Measure implements write.Server. A row takes twice its text, and 32 bytes.
func (s *Server) Measure(ctx context.Context, _ *schema.Schema, sample *rows.Frozen) (int, error) {
	if s.MeasureHangs {
		<-ctx.Done()
		return 0, ErrDown
	}
	return 2*int(sample.Body.RawBytes) + 32*sample.Rows, nil
}

// Counters implements write.Server. The server never restarts, and nobody else writes to it.
func (s *Server) Counters(context.Context, string, []schema.Site) (clickhouse.Counters, error) {
	return clickhouse.Counters{Uptime: 1000 * time.Hour, Complete: true}, nil
}

// AwaitParts implements write.Server.
func (s *Server) AwaitParts(context.Context, string, []schema.Site) (bool, error) { return true, nil }

// AddressesInTurn implements write.Server.
func (s *Server) AddressesInTurn() []string { return []string{"fake:9000"} }

// Avoid implements write.Server.
func (s *Server) Avoid(string) {}

// Destination implements write.Server.
func (s *Server) Destination() string { return "clickhouse://fake:9000" }

// Settings implements write.Server.
func (s *Server) Settings() map[string]string { return nil }

// Create implements write.Server.
func (s *Server) Create(context.Context, mapping.Mapping) error { return nil }

// Finish implements write.Server.
func (s *Server) Finish(context.Context, mapping.Mapping, *schema.Schema) error { return nil }

// Close implements write.Server.
func (s *Server) Close() {}
