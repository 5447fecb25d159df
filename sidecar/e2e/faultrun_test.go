package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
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

// A faultRun numbers every row, sends stored and queued calls of both kinds through both clients while faults
// strike, and compares what callers were told with what ClickHouse holds. Its tables are
//   - numbers, which has one partition, and otel_logs;
//   - signed, which has several, and refuses some rows after it has committed others;
//   - latest, which shows whether a call's rows kept their order.
type faultRun struct {
	protocol    string
	distributed bool
	// narrow puts a proxy in the way that forwards only a few parameters of a URL.
	narrow bool
	// config is the sidecar's config file, if it needs one.
	config string
	// The two controls, each of which must make the run fail.
	withoutLedger, withoutToken bool

	t       *testing.T
	random  *rand.Rand
	servers []*chtest.Server
	// proxies lead to the URL's addresses, and planned has the cut that each of them has yet to make.
	proxies []*faultproxy.Proxy
	planned [2]<-chan struct{}
	// sync waits until every server has all rows. It may be nil.
	sync    func()
	sidecar *sidecar
	hosts   []host
	next    atomic.Int64
	// turnedAway has the calls that met a full disk in this phase.
	turnedAway []endedCall
}

// signedTable sorts by a random column too, so that it never folds a second copy into the first.
const signedTable = "CREATE TABLE signed (n UInt64, sign Int8, copy UInt64 DEFAULT rand64())" +
	" ENGINE = CollapsingMergeTree(sign) PARTITION BY %s ORDER BY (n, copy)" + deduplicated

var (
	signedPartitionKeys = []string{"n % 3", "toDate(intDiv(n, 5) % 3)", "(n % 2, cityHash64(n) % 2)"}
	shardKeys           = map[string]string{"numbers": "n", "otel_logs": "cityHash64(Body)", "signed": "intHash32(n)", "latest": "intHash32(id)"}
)

func (r *faultRun) seed(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	r.t, r.random = t, rand.New(rand.NewPCG(seed, 1))
}

func (r *faultRun) setUp(t *testing.T) {
	r.seed(t)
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
	partitionKey := signedPartitionKeys[r.random.IntN(len(signedPartitionKeys))]
	for _, port := range ports {
		server := chtest.Start(t, chtest.Options{TCPPort: port, Clusters: map[string][]int{"shards": shards}})
		r.servers = append(r.servers, server)
		server.Exec(numbersTable+deduplicated, fmt.Sprintf(signedTable, partitionKey), latestTable)
		creator := serve(t, server.HTTPURL())
		creator.otlp(outrigger.Payload{Signal: outrigger.Logs}, plainOTLP).want(t, 0)
		creator.process.Kill()
		for table, shardKey := range shardKeys {
			if r.withoutToken {
				server.Exec("ALTER TABLE " + table + " MODIFY SETTING non_replicated_deduplication_window = 0")
			}
			if r.distributed {
				server.Exec(fmt.Sprintf("RENAME TABLE %s TO %[1]s_local", table),
					fmt.Sprintf("CREATE TABLE %s AS %[1]s_local ENGINE = Distributed(shards, otel, %[1]s_local, %s)", table, shardKey))
			}
		}
	}
	r.connect(r.servers[0])
}

// connect starts the sidecar and its hosts, with an address for each of these servers.
func (r *faultRun) connect(servers ...*chtest.Server) {
	var addresses []string
	for _, server := range servers {
		_, address := reach(server.DB, r.protocol)
		if r.narrow {
			address = faultproxy.StartNarrow(r.t, address)
		}
		proxy := faultproxy.Start(r.t, address)
		r.proxies = append(r.proxies, proxy)
		addresses = append(addresses, proxy.Addr())
	}
	url, address := reach(servers[0].DB, r.protocol)
	// Small batches, so that a call spans several.
	r.sidecar = newSidecar(r.t, "--clickhouse", strings.Replace(url, address, strings.Join(addresses, ","), 1), "--max-wait", "40ms", "--batch-bytes", "192KiB")
	if r.config != "" {
		r.sidecar.args = append(r.sidecar.args, "--config", r.sidecar.writeConfig(r.config))
	}
	r.sidecar.start()
	r.hosts = []host{r.sidecar.goHost(), r.sidecar.nodeHost()}
}

func (r *faultRun) pause(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }

// cut cuts the next insert, at whichever address. It returns the number of that address.
func (r *faultRun) cut(moment faultproxy.Moment) (at int) {
	for i, proxy := range r.proxies {
		if r.planned[i] == nil {
			r.planned[i] = proxy.CutNextInsert(moment)
		}
	}
	select {
	case <-r.planned[0]:
	case <-r.planned[1]:
		at = 1
	case <-time.After(2 * time.Minute):
		r.t.Fatal("no insert for two minutes")
	}
	r.planned[at] = nil
	return at
}

func (r *faultRun) cutAll() {
	for _, proxy := range r.proxies {
		proxy.CutAll()
	}
}

// cuts lists the ways to lose a request or its reply.
func (r *faultRun) cuts() []func() {
	cuts := []func(){r.cutAll}
	for _, moment := range faultproxy.Moments {
		cuts = append(cuts, func() { r.cut(moment) })
	}
	return cuts
}

func (r *faultRun) killSidecar() {
	r.sidecar.process.Kill()
	if r.withoutLedger {
		_ = os.RemoveAll(r.sidecar.stateDir())
	}
	r.sidecar.start()
}

// fillDisk wants a queued call turned away while the disk is full, and sees it through afterwards.
func (r *faultRun) fillDisk() {
	call := r.draw(callKind{table: "numbers", long: true}, r.random)
	call.Ack = outrigger.Queued
	through := r.hosts[r.random.IntN(len(r.hosts))]
	free := r.sidecar.fillDisk(r.random.Uint64N(16 << 10))
	v := through(call)
	r.pause(400 * time.Millisecond)
	free()
	if outrigger.CodeOf(v.err) != outrigger.Busy {
		r.t.Errorf("%s met a full disk: got %+v and error %v, want busy", call.Key, v.Receipt, v.err)
	}
	r.turnedAway = append(r.turnedAway, endedCall{call, r.sendUntilFinal(through, call)})
}

func (r *faultRun) isControl() bool { return r.withoutLedger || r.withoutToken }

// faults lists what can go wrong. A ClickHouse crash is the one fault that may double a row.
func (r *faultRun) faults(crashes bool) []func() {
	server := func() *chtest.Server { return r.servers[r.random.IntN(len(r.servers))] }
	faults := []func(){
		r.killSidecar,
		func() { r.cut(faultproxy.AfterCommit); r.killSidecar() },
		func() { r.cut(faultproxy.DuringCommit); r.killSidecar() },
		func() { r.sidecar.process.Stop(); r.pause(400 * time.Millisecond); r.sidecar.process.Continue() },
		func() { s := server(); s.Stop(); r.pause(400 * time.Millisecond); s.Continue() },
	}
	if !r.isControl() {
		faults = append(faults, r.fillDisk)
	}
	faults = append(faults, r.cuts()...)
	if crashes {
		faults = append(faults, func() { server().Restart() }, func() { r.cut(faultproxy.DuringCommit); server().Restart() })
	}
	return faults
}

// A callKind is what the fault run draws a call from.
type callKind struct {
	table string
	// long means several pieces and batches. Other calls are long now and then.
	long bool
	// A call with bad rows skips them, or is refused; then it may come again, to skip them.
	hasBadRows, skips, comesAgain bool
}

// kinds returns one kind for each worker, in an order that the seed gives.
func (r *faultRun) kinds() []callKind {
	kinds := []callKind{
		{table: "numbers"}, {table: "otel_logs"}, {table: "signed"},
		{table: "latest"}, {table: "latest", long: true},
		{table: "signed", hasBadRows: true}, {table: "signed", hasBadRows: true, skips: true}, {table: "signed", hasBadRows: true, comesAgain: true},
	}
	if r.isControl() {
		// A control must fail by rows that it doubles itself. latest would hide them, and a refusal could be their cause.
		kinds = slices.Repeat(kinds[:3], 3)
	}
	r.random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	return kinds
}

func (r *faultRun) draw(kind callKind, random *rand.Rand) numberedCall {
	call := numberedCall{Table: kind.table, SkipBadRows: kind.skips, count: 1 + random.IntN([]int{10, 300, 2000}[random.IntN(3)])}
	if kind.long || (kind.table != "otel_logs" && random.IntN(30) == 0) {
		call.count = 25_000
	}
	call.first = int(r.next.Add(int64(call.count))) - call.count
	call.Key = fmt.Sprint("call-", call.first)
	switch call.Table {
	case "numbers":
		call.Body = string(numbers(call.first, call.count))
	case "otel_logs":
		call.Body = string(numberedLogs(call.first, call.count, 2).Body)
	case "latest":
		call.Body = string(overwrites(call.first, call.count))
	case "signed":
		if kind.hasBadRows {
			call.bad = []int{random.IntN(call.count), random.IntN(call.count)}[:1+random.IntN(2)]
			slices.Sort(call.bad)
			call.bad = slices.Compact(call.bad)
		}
		call.Body = string(signedRows(call))
	}
	return call
}

func signedRows(call numberedCall) (lines []byte) {
	for i := range call.count {
		sign := 1
		if slices.Contains(call.bad, i) {
			sign = 0
		}
		lines = fmt.Appendf(lines, `{"n":%d,"sign":%d}`+"\n", call.first+i, sign)
	}
	return lines
}

// sendUntilFinal repeats a call under its key until its verdict is final, as the manual tells callers to.
func (r *faultRun) sendUntilFinal(through host, call numberedCall) (v verdict) {
	for range 200 {
		v = through(call)
		if v.err == nil || !outrigger.CodeOf(v.err).Retryable() || r.t.Failed() {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return v
}

// makeCall draws a call and sees it through.
func (r *faultRun) makeCall(through host, kind callKind, random *rand.Rand) endedCall {
	call := r.draw(kind, random)
	// Only a stored call hears of its refusal, and so can come again.
	if !r.isControl() && !kind.comesAgain && random.IntN(2) == 0 {
		call.Ack = outrigger.Queued
	}
	v := r.sendUntilFinal(through, call)
	if kind.comesAgain && outrigger.CodeOf(v.err) == outrigger.Rejected {
		call.SkipBadRows = true
		v = r.sendUntilFinal(through, call)
	}
	call.Body = ""
	return endedCall{call, v}
}

func (r *faultRun) phase(faults, rows int, crashes bool) tally {
	return r.strike(plan{strikes: r.faults(crashes), kinds: r.kinds(), faults: faults, rows: rows, crashes: crashes, pause: 200 * time.Millisecond})
}

// A plan is one phase of a run. It goes on until it has had so many faults and rows.
type plan struct {
	strikes      []func()
	kinds        []callKind
	faults, rows int
	crashes      bool
	// pause is the longest between two faults.
	pause time.Duration
}

func (r *faultRun) strike(p plan) tally {
	total := tally{distributed: r.distributed, crashes: p.crashes}
	first := int(r.next.Load())
	var stop atomic.Bool
	var workers sync.WaitGroup
	// Each worker goes round the kinds from a place of its own, so that even a short run has them all.
	kinds := p.kinds
	ended := make([][]endedCall, len(kinds))
	for worker := range ended {
		random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
		workers.Go(func() {
			for turn := worker; !stop.Load(); turn++ {
				ended[worker] = append(ended[worker], r.makeCall(r.hosts[worker%2], kinds[turn%len(kinds)], random))
				time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			}
		})
	}
	func() {
		defer workers.Wait()
		defer stop.Store(true)
		for total.faults < p.faults || int(r.next.Load())-first < p.rows {
			for _, i := range r.random.Perm(len(p.strikes)) {
				r.pause(p.pause)
				p.strikes[i]()
				total.faults++
			}
		}
	}()

	r.sidecar.awaitDrain()
	if r.sync != nil {
		r.sync()
	}
	stored := readStored(r.servers[0].DB, first)
	kept := r.sidecar.takeRefused()
	for _, call := range append(slices.Concat(ended...), r.turnedAway...) {
		total.add(r.t, call, stored, kept[call.Key])
	}
	r.turnedAway = nil
	r.t.Logf("%+v", total)
	return total
}

func TestFaultRun(t *testing.T) {
	faults, rows := 10, 0
	runs := map[string]*faultRun{"tcp": {protocol: "tcp"}, "distributed over http, through a narrow proxy": {protocol: "http", distributed: true, narrow: true}}
	if soak {
		faults, rows = 100, 1_000_000
		runs["http"] = &faultRun{protocol: "http"}
		runs["distributed over tcp"] = &faultRun{protocol: "tcp", distributed: true}
	}
	for name, run := range runs {
		t.Run(name, func(t *testing.T) {
			if soak {
				t.Parallel() // a run spends most of its time on pauses and back-offs
			}
			run.setUp(t)
			if got := run.phase(faults, rows, false); got.missing != 0 || got.doubled != 0 || got.outOfOrder != 0 {
				t.Errorf("kills of the sidecar and cut connections lost, doubled or reordered rows: %+v", got)
			}
			if got := run.phase(faults, 0, true); got.missing != 0 || got.doubledInSilence != 0 || got.outOfOrder != 0 {
				t.Errorf("rows were lost, or doubled or reordered in silence: %+v", got)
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
