// Package otlp is the one entry to OTLP payloads, for the sidecar and the commands alike. It runs
// the stages in its subdirectories in their order: inflate, then tree or fromjson.
package otlp

import (
	"unsafe"

	"outrigger/protocol"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/otlp/fromjson"
	"outrigger/sidecar/internal/otlp/inflate"
	"outrigger/sidecar/internal/otlp/tree"
)

// A Payload is an OTLP request as it was sent.
//
// Each stage frees its input in the account, so a Body from the account serves one method call
// only. An error is a *protocol.Error or memory.ErrNoRoom, and leaves the account to be closed.
type Payload struct {
	Signal protocol.Signal
	Body   []byte
	// LabelledJSON is the answer of IsJSON. The body's first bytes may overrule it.
	LabelledJSON    bool
	ContentEncoding string
}

// Tree returns the tape of the request's tree, in chunks that belong to the account.
func (p Payload) Tree(account *memory.Account, maxPayloadBytes, maxTapeBytes int) ([][]byte, error) {
	plain, err := p.Inflated(account, maxPayloadBytes)
	if err != nil {
		return nil, err
	}
	defer account.Free(plain)
	if bodyIsJSON(plain, p.LabelledJSON) {
		return tree.FromJSON(plain, account, maxTapeBytes)
	}
	return tree.FromProtobuf(p.Signal, plain, account, maxTapeBytes)
}

// Wire returns the request as protobuf bytes, for a mapping. They may be Body itself. The caller
// frees them in the account.
func (p Payload) Wire(account *memory.Account, maxPayloadBytes int) ([]byte, error) {
	plain, err := p.Inflated(account, maxPayloadBytes)
	if err != nil {
		return nil, err
	}
	if !bodyIsJSON(plain, p.LabelledJSON) {
		return plain, nil
	}
	defer account.Free(plain)
	return fromjson.ToWire(p.Signal, plain, account)
}

// Inflated returns the body without its compression, which may be Body itself. The caller frees it
// in the account.
func (p Payload) Inflated(account *memory.Account, maxPayloadBytes int) ([]byte, error) {
	plain, err := inflate.Body(p.Body, p.ContentEncoding, account, maxPayloadBytes)
	if err != nil {
		return nil, err
	}
	if unsafe.SliceData(plain) != unsafe.SliceData(p.Body) {
		account.Free(p.Body)
	}
	return plain, nil
}
