package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"sync"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/proc"
)

// A numberedCall is the rows from First on, as log records if Logs is set and else as JSON rows.
type numberedCall struct {
	Key   string `json:"key"`
	First int    `json:"first"`
	Count int    `json:"count"`
	Logs  string `json:"logs,omitempty"`
}

// A host makes a call through one of the clients.
type host func(numberedCall) verdict

func (s *sidecar) goHost() host {
	return func(call numberedCall) verdict {
		if call.Logs == "" {
			return s.rows("numbers", numbers(call.First, call.Count), outrigger.RowsOptions{Key: call.Key})
		}
		return s.otlp(outrigger.Payload{Signal: outrigger.Logs, Body: []byte(call.Logs), ContentType: "json"}, outrigger.InsertOptions{Key: call.Key})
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
