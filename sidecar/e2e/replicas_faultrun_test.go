//go:build replicated

package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// A replicaRun is a faultRun on two replicas, with the faults that only those can have.
type replicaRun struct {
	faultRun
	profile   map[string]string
	replicas  *chtest.Replicas
	lostParts int
}

var plainEngine = regexp.MustCompile(`ENGINE = (\w*MergeTree(\(\w+\))?)`)

func (r *replicaRun) setUp(t *testing.T) {
	r.seed(t)
	r.replicas = chtest.StartReplicas(t, chtest.Options{Profile: r.profile})
	r.servers = r.replicas.Servers[:]
	var revivers sync.WaitGroup
	t.Cleanup(revivers.Wait)
	for _, server := range r.servers {
		revivers.Go(func() { server.ReviveUntil(t.Context(), t.Log) })
	}
	const logsTable = "CREATE TABLE otel_logs (Timestamp DateTime64(9), Body String) ENGINE = MergeTree PARTITION BY toDate(Timestamp) ORDER BY Timestamp"
	signed := fmt.Sprintf(signedTable, signedPartitionKeys[r.random.IntN(len(signedPartitionKeys))])
	var stores []string
	for table, statement := range map[string]string{"numbers": numbersTable, "signed": signed, "latest": latestTable, "otel_logs": logsTable} {
		store := table
		if r.distributed {
			store += "_local"
		}
		stores = append(stores, store)
		engine := chtest.Engine(plainEngine.FindStringSubmatch(statement)[1])
		statement = plainEngine.ReplaceAllLiteralString(strings.TrimSuffix(statement, deduplicated), "ENGINE = "+engine)
		r.replicas.Create(strings.Replace(statement, table, store, 1))
		if r.distributed {
			r.replicas.Create(fmt.Sprintf("CREATE TABLE %s AS %s ENGINE = Distributed(main, otel, %[2]s, %s)", table, store, shardKeys[table]))
		}
	}
	r.sync = func() { r.replicas.Sync(stores...) }
	r.config = "mappings: [{table: otel_logs, signal: logs, columns: {Timestamp: log.time, Body: log.body}}]"
	r.connect(r.servers...)
}

// loseAPart has a replica commit a call, lose the reply, and come back without the part. That call has a
// table and a sidecar of its own, so that no part goes which has had a receipt.
func (r *replicaRun) loseAPart() {
	r.lostParts++
	table := fmt.Sprint("fragile", r.lostParts)
	r.replicas.AwaitWritable()
	r.replicas.Create(replicatedNumbers(table, ""))
	r.servers[1].Exec("SYSTEM STOP FETCHES " + table)
	p := proxyBoth(r.t, r.replicas, r.protocol)
	s := serve(r.t, p.first)
	result := loseReply(s, p.proxies[0], table, plainRows)
	restartWithoutParts(r.t, r.replicas, table)
	r.servers[1].Exec("SYSTEM START FETCHES " + table)
	p.proxies[0].Resume()
	v := result()
	r.replicas.Sync(table)
	rows, distinct := r.servers[0].Count(table), r.servers[0].Int("SELECT uniqExact(n) FROM "+table)
	if v.err != nil || distinct != 100 || (rows > 100 && !v.MaybeDuplicated) {
		r.t.Errorf("after a lost part: %+v and error %v, and %d rows of which %d are distinct", v.Receipt, v.err, rows, distinct)
	}
	s.process.Kill()
}

func (r *replicaRun) allFaults() []func() {
	keeper := r.replicas.Keeper
	return append(r.faults(true),
		r.loseAPart,
		keeper.Restart,
		func() { r.cut(faultproxy.DuringCommit); keeper.Restart() },
		func() { r.cut(faultproxy.DuringCommit); keeper.Stop(); r.pause(3 * time.Second); keeper.Continue() },
		func() { r.servers[r.cut(faultproxy.AfterCommit)].Restart() },
		func() {
			s := r.servers[r.cut(faultproxy.DuringCommit)]
			s.Stop()
			r.pause(8 * time.Second)
			s.Continue()
		},
	)
}

func TestReplicasInAFaultRun(t *testing.T) {
	t.Parallel()
	faults := 1
	runs := map[string]*replicaRun{"distributed over http, with a quorum": {faultRun: faultRun{protocol: "http", distributed: true}, profile: quorum}}
	if soak {
		faults = 38
		runs["tcp"] = &replicaRun{faultRun: faultRun{protocol: "tcp"}}
		runs["tcp, with a quorum"] = &replicaRun{faultRun: faultRun{protocol: "tcp"}, profile: quorum}
		runs["distributed over tcp"] = &replicaRun{faultRun: faultRun{protocol: "tcp", distributed: true}}
		runs["http, through a narrow proxy"] = &replicaRun{faultRun: faultRun{protocol: "http", narrow: true}}
	}
	for name, run := range runs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run.setUp(t)
			// A neighbour's bad row would be a second fault.
			goodKinds := slices.DeleteFunc(run.kinds(), func(kind callKind) bool { return kind.hasBadRows })
			got := run.strike(plan{strikes: run.cuts(), kinds: goodKinds, faults: faults, pause: time.Second})
			if marked := run.sidecar.stats().Queue.MaybeDuplicatedTotal; got.missing+got.doubled+got.outOfOrder+got.flagged != 0 || marked != 0 {
				t.Fatalf("lost replies alone lost, doubled, reordered or marked rows: %+v, and %d queued calls are marked", got, marked)
			}
			got = run.strike(plan{strikes: run.allFaults(), kinds: run.kinds(), faults: faults, crashes: true, pause: 2 * time.Second})
			if got.missing+got.doubledInSilence+got.outOfOrder != 0 {
				t.Errorf("rows were lost, or doubled or reordered in silence: %+v", got)
			}
		})
	}
}
