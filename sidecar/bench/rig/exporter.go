package rig

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"time"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/otlpgen"
)

// An exporter is the OTLP/HTTP client of a service on loopback.
type exporter struct {
	port   int
	client *http.Client
}

func newExporter(t chtest.T, port int) exporter {
	client := &http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}
	t.Cleanup(client.CloseIdleConnections)
	return exporter{port: port, client: client}
}

// post is the Send of a Service whose answer is its only word.
func (e exporter) post(payload Payload) (wait func() error, err error) {
	version := "v1"
	if payload.Signal == otlpgen.Profiles {
		version = "v1development"
	}
	url := fmt.Sprintf("http://127.0.0.1:%d/%s/%s", e.port, version, payload.Signal)
	request, err := http.NewRequest(http.MethodPost, url, bytes.NewReader(payload.Body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", map[string]string{"protobuf": "application/x-protobuf", "json": "application/json"}[payload.Format])
	request.Header.Set("Content-Encoding", payload.Encoding)
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s: %q", url, response.Status, answer)
	}
	return func() error { return nil }, err
}
