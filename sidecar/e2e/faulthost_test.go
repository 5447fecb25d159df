package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"sync"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/proc"
)

// A numberedCall is so many rows, numbered from first. Its Body is OTLP/JSON for otel_logs, and else JSON lines.
type numberedCall struct {
	Key         string        `json:"key"`
	Table       string        `json:"table"`
	Body        string        `json:"body"`
	SkipBadRows bool          `json:"skipBadRows"`
	Ack         outrigger.Ack `json:"ack,omitempty"`

	first, count int
	// bad lists the rows that ClickHouse refuses, counted from 0 within the call.
	bad []int
}

// A host makes a call through one of the clients.
type host func(numberedCall) verdict

func (s *sidecar) goHost() host {
	return func(call numberedCall) verdict {
		if call.Table == "otel_logs" {
			return s.otlp(asJSON(outrigger.Logs, call.Body), outrigger.InsertOptions{Key: call.Key, Ack: call.Ack})
		}
		return s.rows(call.Table, []byte(call.Body), outrigger.RowsOptions{Key: call.Key, SkipBadRows: call.SkipBadRows, Ack: call.Ack})
	}
}

func (s *sidecar) nodeHost() host {
	command := exec.Command("node", "testdata/fault-host.mjs", s.socket())
	command.Stderr = os.Stderr
	calls, verdicts := json.NewEncoder(must(command.StdinPipe())), json.NewDecoder(must(command.StdoutPipe()))
	process := must(proc.Start(command))
	s.t.Cleanup(process.Kill)
	var waiting sync.Map
	go func() {
		for {
			var line struct {
				Key     string
				Receipt outrigger.Receipt
				Error   *outrigger.Error
			}
			if verdicts.Decode(&line) != nil {
				return
			}
			v := verdict{Receipt: line.Receipt}
			if line.Error != nil {
				v.err = line.Error
			}
			result, _ := waiting.LoadAndDelete(line.Key)
			result.(chan verdict) <- v
		}
	}()
	var writing sync.Mutex
	return func(call numberedCall) verdict {
		result := make(chan verdict, 1)
		waiting.Store(call.Key, result)
		writing.Lock()
		err := calls.Encode(call)
		writing.Unlock()
		if err != nil {
			return verdict{err: err}
		}
		select {
		case v := <-result:
			return v
		case <-process.Exited():
			return verdict{err: os.ErrProcessDone}
		}
	}
}
