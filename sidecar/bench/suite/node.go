package suite

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"outrigger/sidecar/bench/rig"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/proc"
)

// A job is what a Node host does in each round. node/src/job.ts explains its fields.
type job struct {
	Work       string `json:"work"`
	Via        string `json:"via"`
	InFlight   int    `json:"inFlight"`
	IntervalMs int    `json:"intervalMs"`
	WarmUpMs   int    `json:"warmUpMs"`
	RoundMs    int    `json:"roundMs"`
	WatchLoop  bool   `json:"watchLoop"`
	Streams    bool   `json:"streams"`
	Socket     string `json:"socket"`
	ClickHouse string `json:"clickhouse"`

	Files    []string `json:"files"`
	Primer   string   `json:"primer"`
	Signal   string   `json:"signal"`
	Format   string   `json:"format"`
	Encoding string   `json:"encoding"`

	Source      string `json:"source"`
	Calls       int    `json:"calls"`
	RowsPerCall int    `json:"rowsPerCall"`
	Tables      int    `json:"tables"`

	LongestJobMs int `json:"longestJobMs"`
	SteadyMs     int `json:"steadyMs"`

	items int // in a round
}

// The ways in which a host can do a job.
const (
	viaOutrigger = "Outrigger"
	viaInline    = "inline"
	viaPool      = "worker pool"
	viaJSONPool  = "worker pool, JSON text"
	viaClient    = "@clickhouse/client"
)

// payloadJob returns a job with a call for each payload of a load.
func (t *trial) payloadJob(work string, l load) job {
	first := l.payloads[0]
	return job{
		Work: work, InFlight: 4, RoundMs: t.scaled(300), items: l.items,
		Files: t.files(l), Signal: first.Signal, Format: first.Format, Encoding: first.Encoding,
	}
}

// A host is a Node process as a contestant.
type host struct {
	*contestant
	// digest stands for the first call's result, so that contestants can be held to the same one.
	digest string
}

// host starts a Node process for a job, and a sidecar if it goes that way.
func (t *trial) host(j job, via string, db *chtest.DB) host {
	j.Via = via
	j.ClickHouse = db.HTTPURL()
	j.WarmUpMs = t.scaled(400)
	var sidecar *proc.Process
	if via == viaOutrigger {
		started := t.startSidecar(db, rig.SidecarOptions{})
		j.Socket, sidecar = started.Socket, started.Process()
	}
	ask := t.startNode("host.js", j)
	var warm struct{ Digest string }
	ask("warm up", &warm)

	return host{digest: warm.Digest, contestant: &contestant{name: via, round: func() figures {
		emptyTables(db)
		sidecarSpent := func() float64 { return 0 }
		if sidecar != nil {
			sidecarSpent = t.stopwatch(sidecar.PID())
		}
		serverBefore := t.server.CPUTime()
		var round struct{ Passes, MainNs, ProcessNs, ElapsedNs, PeakBytes, DelayMs, LongestTurnMs float64 }
		ask("round", &round)
		items := float64(j.items) * round.Passes
		result := figures{
			mainThreadCPU: round.MainNs / items,
			totalCPU:      (round.ProcessNs + sidecarSpent()) / items,
			serverCPU:     float64(t.server.CPUTime()-serverBefore) / items,
			elapsed:       round.ElapsedNs / items,
			hostMemory:    round.PeakBytes / mebibyte,
			loopDelay:     round.DelayMs,
			longestTurn:   round.LongestTurnMs,
		}
		if got := rig.Rows(db); strings.HasPrefix(j.Work, "insert") && got != int(items) {
			t.Fatalf("%s: ClickHouse holds %d rows, want %.0f", via, got, items)
		}
		emptyTables(db)
		return result
	}}}
}

// nodeCommand prepares a program that node/src builds.
func (t *trial) nodeCommand(program string, args ...string) *exec.Cmd {
	return exec.Command("node", append([]string{t.path("sidecar", "bench", "node", "dist", program)}, args...)...)
}

// startNode runs a program that reads a job, and then answers each line with a line of JSON.
func (t *trial) startNode(program string, j job) (ask func(command string, answer any)) {
	text, err := json.Marshal(j)
	rig.Check(t, err)
	jobFile := filepath.Join(rig.TempDir(t), "job.json")
	rig.Check(t, os.WriteFile(jobFile, text, 0o600))

	cmd := t.nodeCommand(program, jobFile)
	commands, err := cmd.StdinPipe()
	rig.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	rig.Check(t, err)
	process, answers := rig.Start(t, cmd), json.NewDecoder(stdout)
	return func(command string, answer any) {
		fmt.Fprintln(commands, command)
		if err := answers.Decode(answer); err != nil {
			t.Fatalf("%s: %v: %v\n%s", j.Via, err, process.Wait(), process.Output())
		}
	}
}
