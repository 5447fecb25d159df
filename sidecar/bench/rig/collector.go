package rig

import (
	"bytes"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/template"
	"time"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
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
	Threads       int // 0 is one per CPU
	GOGC          int // 0 is Go's default
}

// A Collector is a running OpenTelemetry Collector, reached over OTLP/HTTP.
type Collector struct {
	process *proc.Process
	url     string
	client  *http.Client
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
	version := "v1"
	if options.Signal == otlpgen.Profiles {
		version = "v1development"
	}
	c := &Collector{
		process: Start(t, cmd),
		url:     fmt.Sprintf("http://127.0.0.1:%d/%s/%s", port, version, options.Signal),
		client:  &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 1000}},
	}
	t.Cleanup(c.client.CloseIdleConnections)
	Check(t, c.process.WaitForOutput("Everything is ready"))
	return c
}

// Send posts a payload. The Collector's answer is its only word, so wait does nothing.
func (c *Collector) Send(payload Payload) (wait func() error, err error) {
	request, err := http.NewRequest(http.MethodPost, c.url, bytes.NewReader(payload.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", map[string]string{"protobuf": "application/x-protobuf", "json": "application/json"}[payload.Format])
	request.Header.Set("Content-Encoding", payload.Encoding)
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the Collector answered %s: %q", response.Status, answer)
	}
	return func() error { return nil }, err
}

// Flush does nothing: a Collector's last batch leaves by its timer.
func (c *Collector) Flush() error { return nil }

// Process returns the Collector's process.
func (c *Collector) Process() *proc.Process { return c.process }
