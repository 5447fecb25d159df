// Package mapping turns OTLP wire bytes into segments of Native columns.
package mapping

import (
	"errors"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/segment"
	"outrigger/sidecar/internal/table"
)

// A Table is a mapping and the schema of its table.
type Table struct {
	Mapping table.Mapping
	Schema  *table.Schema
}

// A Plan maps the payloads of one signal.
type Plan struct{}

// Input is what a mapping needs besides the payload.
type Input struct {
	Constants      map[string]string
	ReceivedAt     time.Time
	MaxRows        int
	MaxOutputBytes int
}

// Output is a payload's rows.
type Output struct {
	Segments []segment.Segment
	Skipped  map[string]int
}

// Compile makes a plan.
func Compile(signal protocol.Signal, tables []Table) (*Plan, error) { return nil, errors.ErrUnsupported }

// Map makes the rows of a payload.
func (p *Plan) Map(wire []byte, account *memory.Account, in Input) (Output, error) {
	return Output{}, errors.ErrUnsupported
}

// Rows reads segments back as a tape.
func Rows(segments []segment.Segment, account *memory.Account, maxOutputBytes int) ([][]byte, error) {
	return nil, errors.ErrUnsupported
}
