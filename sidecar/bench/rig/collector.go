package rig

import (
	_ "embed"
	"strings"
	"text/template"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

// CollectorBatchItems is the least that the Collector puts in a batch under load.
const CollectorBatchItems = 8192

//go:embed collector.yaml.tmpl
var collectorConfig string

// CollectorOptions are the ways in which a Collector departs from collector.yaml.tmpl.
type CollectorOptions struct {
	Signal      string
	JSONColumns bool
	OverHTTP    bool // reach ClickHouse over HTTP instead of TCP
	// Unbatched makes each payload one insert, answered when it is stored.
	Unbatched bool
	// AwaitsStorage answers when a payload's batch is stored, not when it is queued.
	AwaitsStorage bool
	// QueueDir, unless empty, is where file_storage keeps the queue.
	QueueDir string
	Threads  int // 0 is one per CPU
	GOGC     int // 0 is Go's default
}

// A Collector is a running OpenTelemetry Collector, reached over OTLP/HTTP.
type Collector struct {
	process  *proc.Process
	exporter exporter
}

// StartCollector runs a Collector for one signal until t ends.
func StartCollector(t chtest.T, db *chtest.DB, options CollectorOptions) *Collector {
	t.Helper()
	port := chtest.FreePort(t)
	var config strings.Builder
	Check(t, template.Must(template.New("").Parse(collectorConfig)).Execute(&config, struct {
		CollectorOptions
		DB               *chtest.DB
		Port, BatchItems int
	}{options, db, port, CollectorBatchItems}))

	cmd := Command(t, "collector", "--feature-gates=service.profilesSupport", "--config=yaml:"+config.String())
	setIfPositive(cmd, "GOMAXPROCS", options.Threads)
	setIfPositive(cmd, "GOGC", options.GOGC)
	c := &Collector{process: Start(t, cmd), exporter: newExporter(t, port)}
	Check(t, c.process.WaitForOutput("Everything is ready"))
	return c
}

// Send posts a payload. The Collector's answer is its only word, so wait does nothing.
func (c *Collector) Send(payload Payload) (wait func() error, err error) {
	return c.exporter.post(payload)
}

// Flush does nothing: a Collector's last batch leaves by its timer.
func (c *Collector) Flush() error { return nil }

// Drain does nothing, as a Collector without its own metrics does not say what it holds.
func (c *Collector) Drain() error { return nil }

// Process returns the Collector's process.
func (c *Collector) Process() *proc.Process { return c.process }
