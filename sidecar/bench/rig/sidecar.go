package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

// SidecarOptions are the ways in which a sidecar departs from its defaults.
type SidecarOptions struct {
	Config   string // the YAML file's text
	OverHTTP bool   // reach ClickHouse over HTTP instead of TCP
	Threads  int    // 0 leaves the choice to the sidecar
	// ProfilingPort, unless 0, is where the sidecar serves /debug/pprof/.
	ProfilingPort int
	// Constants go with every payload.
	Constants map[string]string
	// Ack is the answer that Send asks for.
	Ack outrigger.Ack
}

// JSONColumns is the Config that selects the tables with JSON columns.
const JSONColumns = "builtin: {json: true}"

// A Sidecar is a running `outrigger serve`, reached through the Go client.
type Sidecar struct {
	Socket  string
	process *proc.Process
	client  *outrigger.Client
	insert  outrigger.InsertOptions
}

// StartSidecar runs a sidecar until t ends.
func StartSidecar(t chtest.T, db *chtest.DB, options SidecarOptions) *Sidecar {
	t.Helper()
	dir := TempDir(t)
	socket, config := filepath.Join(dir, "socket"), filepath.Join(dir, "config.yaml")
	Check(t, os.WriteFile(config, []byte(options.Config), 0o600))
	url := db.TCPURL()
	if options.OverHTTP {
		url = db.HTTPURL()
	}
	cmd := Command(t, "outrigger", "serve", "--socket", socket, "--config", config, "--clickhouse", url)
	setIfPositive(cmd, "OUTRIGGER_THREADS", options.Threads)
	if options.ProfilingPort != 0 {
		cmd.Args = append(cmd.Args, "--profiling", fmt.Sprint("--metrics=127.0.0.1:", options.ProfilingPort))
	}
	s := &Sidecar{Socket: socket, process: Start(t, cmd), insert: outrigger.InsertOptions{Constants: options.Constants, Ack: options.Ack}}
	Check(t, s.process.WaitUntil(func() bool { return Command(t, "outrigger", "ping", "--socket", socket).Run() == nil }))

	s.client = outrigger.New(outrigger.Options{Socket: socket, Timeout: 2 * time.Minute})
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.client.Close(ctx) // every call's outcome has been checked
	})
	return s
}

// Send hands a payload over. Its wait ends with the receipt.
func (s *Sidecar) Send(payload Payload) (wait func() error, err error) {
	pending, err := s.client.Insert(context.Background(), outrigger.Payload{
		Signal: outrigger.Signal(payload.Signal), Body: payload.Body, ContentType: payload.Format, ContentEncoding: payload.Encoding,
	}, s.insert)
	return func() error {
		_, err := pending.Wait(context.Background())
		return err
	}, err
}

// Flush sends the open batches on their way.
func (s *Sidecar) Flush() error { return s.client.Flush(context.Background()) }

// Drain waits until the queue is empty.
func (s *Sidecar) Drain() error {
	return s.process.WaitUntil(func() bool {
		stats, err := s.client.Stats(context.Background())
		return err == nil && stats.Queue.Calls == 0
	})
}

// Process returns the sidecar's process.
func (s *Sidecar) Process() *proc.Process { return s.process }
