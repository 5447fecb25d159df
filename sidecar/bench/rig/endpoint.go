package rig

import (
	"fmt"
	"os/exec"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

// An Endpoint is a host that takes OTLP/HTTP and queues it in a sidecar.
type Endpoint struct {
	sidecar  *Sidecar
	exporter exporter
}

// StartEndpoint runs a host until t ends. The host is given the sidecar's socket and a port, and prints "listening".
func StartEndpoint(t chtest.T, sidecar *Sidecar, host *exec.Cmd) *Endpoint {
	t.Helper()
	port := chtest.FreePort(t)
	host.Args = append(host.Args, sidecar.Socket, fmt.Sprint(port))
	Check(t, Start(t, host).WaitForOutput("listening"))
	return &Endpoint{sidecar: sidecar, exporter: newExporter(t, port)}
}

// Send posts a payload. The host's answer is its only word, so wait does nothing.
func (e *Endpoint) Send(payload Payload) (wait func() error, err error) {
	return e.exporter.post(payload)
}

// Flush does nothing: the last batch leaves by its timer.
func (e *Endpoint) Flush() error { return nil }

// Drain waits until the sidecar's queue is empty.
func (e *Endpoint) Drain() error { return e.sidecar.Drain() }

// Process returns the sidecar's process.
func (e *Endpoint) Process() *proc.Process { return e.sidecar.Process() }
