package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// A faultRun numbers every row, sends through both clients and both insert calls while faults
// strike, and compares what callers were told with what ClickHouse holds.
type faultRun struct {
	protocol    string
	distributed bool
	// The two controls, each of which must make the run fail.
	withoutLedger, withoutToken bool

	t       *testing.T
	random  *rand.Rand
	servers []*chtest.Server
	proxy   *faultproxy.Proxy
	sidecar *sidecar
	hosts   []host
	next    atomic.Int64
}

// A tally is the rows of one phase, by what became of them.
type tally struct {
	faults, calls, rows, missing, flagged, doubled, doubledInSilence int
}

func (r *faultRun) setUp(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	r.t, r.random = t, rand.New(rand.NewPCG(seed, 1))
	ports := []int{chtest.FreePort(t)}
	if r.distributed {
		ports = append(ports, chtest.FreePort(t))
	}
	// The shards reach each other through proxies, as the embedded server aborts on a reset.
	var shards []int
	for _, port := range ports {
		_, proxied, _ := strings.Cut(faultproxy.Start(t, fmt.Sprint("127.0.0.1:", port)).Addr(), ":")
		shards = append(shards, must(strconv.Atoi(proxied)))
	}
	for _, port := range ports {
		server := chtest.Start(t, chtest.Options{TCPPort: port, Clusters: map[string][]int{"shards": shards}})
		r.servers = append(r.servers, server)
		server.Exec(numbersTable + deduplicated)
		creator := serve(t, server.HTTPURL())
		creator.otlp(outrigger.Payload{Signal: outrigger.Logs}, plainOTLP).want(t, 0)
		creator.process.Kill()
		for table, shardKey := range map[string]string{"numbers": "n", "otel_logs": "cityHash64(Body)"} {
			if r.withoutToken {
				server.Exec("ALTER TABLE " + table + " MODIFY SETTING non_replicated_deduplication_window = 0")
			}
			if r.distributed {
				server.Exec(fmt.Sprintf("RENAME TABLE %s TO %[1]s_local", table),
					fmt.Sprintf("CREATE TABLE %s AS %[1]s_local ENGINE = Distributed(shards, otel, %[1]s_local, %s)", table, shardKey))
			}
		}
	}
	url, address := reach(r.servers[0].DB, r.protocol)
	r.proxy = faultproxy.Start(t, address)
	// Small batches, so that a handoff spans several.
	r.sidecar = serve(t, r.proxy.URL(url), "--max-wait", "40ms", "--batch-bytes", "192KiB")
	r.hosts = []host{r.sidecar.goHost(), r.sidecar.nodeHost()}
}

func (r *faultRun) pause(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }

func (r *faultRun) cut(moment faultproxy.Moment) {
	select {
	case <-r.proxy.CutNextInsert(moment):
	case <-time.After(time.Minute):
		r.t.Fatal("no insert for a minute")
	}
}

func (r *faultRun) killSidecar() {
	r.sidecar.process.Kill()
	if r.withoutLedger {
		_ = os.RemoveAll(r.sidecar.stateDir())
	}
	r.sidecar.start()
}

// faults lists what can go wrong. A ClickHouse crash is the one fault that may double a row.
func (r *faultRun) faults(crashes bool) []func() {
	server := func() *chtest.Server { return r.servers[r.random.IntN(len(r.servers))] }
	faults := []func(){
		r.killSidecar,
		func() { r.cut(faultproxy.AfterCommit); r.killSidecar() },
		func() { r.cut(faultproxy.DuringCommit); r.killSidecar() },
		func() { r.sidecar.process.Stop(); r.pause(400 * time.Millisecond); r.sidecar.process.Continue() },
		func() { s := server(); s.Stop(); r.pause(400 * time.Millisecond); s.Continue() },
		r.proxy.CutAll,
	}
	for _, moment := range faultproxy.Moments {
		faults = append(faults, func() { r.cut(moment) })
	}
	if crashes {
		faults = append(faults, func() { server().Restart() }, func() { r.cut(faultproxy.DuringCommit); server().Restart() })
	}
	return faults
}

// send repeats a call under its key until it has a receipt, as the manual tells callers to.
func (r *faultRun) send(through host, call numberedCall) (maybeDuplicated bool) {
	for range 200 {
		v := through(call)
		if v.err == nil && v.Rows == call.Count {
			return v.MaybeDuplicated
		}
		if !outrigger.CodeOf(v.err).Retryable() {
			r.t.Errorf("%s, %d rows: %+v and %v", call.Key, call.Count, v.Receipt, v.err)
			return false
		}
		time.Sleep(100 * time.Millisecond)
	}
	r.t.Errorf("%s never got a receipt", call.Key)
	return false
}

func (r *faultRun) phase(faults, rows int, crashes bool) (total tally) {
	first := int(r.next.Load())
	var stop atomic.Bool
	var workers sync.WaitGroup
	var mu sync.Mutex
	var flagged []numberedCall
	for worker := range 8 {
		random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
		workers.Go(func() {
			for ; !stop.Load(); time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond) {
				call := numberedCall{Count: 1 + random.IntN([]int{10, 300, 2000}[random.IntN(3)])}
				if worker%4 < 2 && random.IntN(20) == 0 {
					call.Count = 25_000 // several pieces
				}
				call.First = int(r.next.Add(int64(call.Count))) - call.Count
				if call.Key = fmt.Sprint("call-", call.First); worker%4 >= 2 {
					call.Logs = string(numberedLogs(call.First, call.Count, 2).Body)
				}
				maybeDuplicated := r.send(r.hosts[worker%2], call)
				mu.Lock()
				if total.calls++; maybeDuplicated {
					flagged = append(flagged, call)
				}
				mu.Unlock()
			}
		})
	}
	func() {
		defer workers.Wait()
		defer stop.Store(true)
		for total.faults < faults || int(r.next.Load())-first < rows {
			kinds := r.faults(crashes)
			for _, kind := range r.random.Perm(len(kinds)) {
				r.pause(200 * time.Millisecond)
				kinds[kind]()
				total.faults++
			}
		}
	}()

	total.rows = int(r.next.Load()) - first
	stored := fmt.Sprintf("(SELECT n FROM numbers UNION ALL SELECT toUInt64(Body) FROM otel_logs) WHERE n >= %d", first)
	total.missing = total.rows - r.servers[0].Int("SELECT uniqExact(n) FROM "+stored)
	excused := map[string]bool{}
	for _, call := range flagged {
		for n := range call.Count {
			excused[strconv.Itoa(call.First+n)] = true
		}
	}
	total.flagged = len(excused)
	if total.missing > 0 {
		r.t.Log("missing rows, by hundreds:\n", r.servers[0].Query(fmt.Sprintf(
			"SELECT min(number), max(number), count() FROM numbers(%d, %d) WHERE number NOT IN (SELECT n FROM %s) GROUP BY intDiv(number, 100) ORDER BY 1",
			first, total.rows, stored)))
	}
	for n := range strings.FieldsSeq(r.servers[0].Query("SELECT n FROM " + stored + " GROUP BY n HAVING count() > 1")) {
		if total.doubled++; !excused[n] {
			total.doubledInSilence++
		}
	}
	r.t.Logf("ClickHouse crashes %v: %+v", crashes, total)
	return total
}

func TestFaultRun(t *testing.T) {
	faults, rows := 10, 0
	runs := map[string]*faultRun{"tcp": {protocol: "tcp"}, "distributed over http": {protocol: "http", distributed: true}}
	if soak {
		faults, rows = 100, 1_000_000
		runs["http"], runs["distributed over tcp"] = &faultRun{protocol: "http"}, &faultRun{protocol: "tcp", distributed: true}
	}
	for name, run := range runs {
		t.Run(name, func(t *testing.T) {
			run.setUp(t)
			if got := run.phase(faults, rows, false); got.missing != 0 || got.doubled != 0 {
				t.Errorf("kills of the sidecar and cut connections lost or doubled rows: %+v", got)
			}
			if got := run.phase(faults, 0, true); got.missing != 0 || got.doubledInSilence != 0 {
				t.Errorf("rows were lost, or doubled in silence: %+v", got)
			}
		})
	}
}

func TestFaultRunFailsWithoutItsSafeguards(t *testing.T) {
	for name, run := range map[string]*faultRun{"ledger": {protocol: "tcp", withoutLedger: true}, "token": {protocol: "http", withoutToken: true}} {
		t.Run(name, func(t *testing.T) {
			run.setUp(t)
			if got := run.phase(10, 0, false); got.doubled == 0 {
				t.Errorf("no row was doubled, so the run proves nothing: %+v", got)
			}
		})
	}
}
