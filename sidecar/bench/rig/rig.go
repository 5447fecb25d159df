// Package rig runs the two services that the parity test and the benchmarks
// compare, each as a real process in front of a real ClickHouse.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

// A Payload is one OTLP export request as it is sent.
type Payload struct {
	Signal   string
	Format   string // "protobuf" or "json"
	Encoding string // a Content-Encoding, or empty
	Body     []byte
}

// A Service takes OTLP payloads and stores their rows.
type Service interface {
	// Send returns once the service has taken the payload, and wait once it has
	// given its last word on it.
	Send(Payload) (wait func() error, err error)
	// Flush says that no more payloads are coming for now.
	Flush() error
	// Drain waits until the service has nothing left in its queue.
	Drain() error
	// Process returns the service's process.
	Process() *proc.Process
}

// Store sends a payload and waits for the service's last word on it.
func Store(service Service, payload Payload) error {
	wait, err := service.Send(payload)
	if err != nil {
		return err
	}
	return Finish(service, wait)
}

// Finish flushes a service and waits for its last word on what was sent.
func Finish(service Service, waits ...func() error) error {
	if err := service.Flush(); err != nil {
		return err
	}
	for _, wait := range waits {
		if err := wait(); err != nil {
			return err
		}
	}
	return nil
}

const (
	storedTables = " FROM system.tables WHERE database = currentDatabase() AND engine = 'MergeTree'"
	// The rows of the trace-id lookup table depend on batching.
	itemTables = storedTables + " AND name NOT LIKE '%trace_id_ts'"
)

// Tables lists a database's tables that store rows.
func Tables(db *chtest.DB) []string { return strings.Fields(db.Query("SELECT name" + storedTables)) }

// ItemTables lists those with a row for each item.
func ItemTables(db *chtest.DB) []string { return strings.Fields(db.Query("SELECT name" + itemTables)) }

// Rows counts the rows of ItemTables.
func Rows(db *chtest.DB) int { return db.Int("SELECT ifNull(sum(total_rows), 0)" + itemTables) }

// Check fails t on an error.
func Check(t chtest.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// TempDir returns a directory that goes when t ends.
func TempDir(t chtest.T) string {
	t.Helper()
	dir, remove, err := proc.TempDir()
	Check(t, err)
	t.Cleanup(remove)
	return dir
}

// Command prepares a command from the checkout's bin/.
func Command(t chtest.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := proc.Binary(name)
	Check(t, err)
	cmd := exec.Command(path, args...)
	cmd.Env = os.Environ()
	return cmd
}

// Start runs a command until t ends.
func Start(t chtest.T, cmd *exec.Cmd) *proc.Process {
	t.Helper()
	process, err := proc.Start(cmd)
	Check(t, err)
	t.Cleanup(process.Kill)
	return process
}

// setIfPositive adds a variable to a command's environment, unless its value is 0.
func setIfPositive(cmd *exec.Cmd, name string, value int) {
	if value > 0 {
		cmd.Env = append(cmd.Env, fmt.Sprint(name, "=", value))
	}
}
