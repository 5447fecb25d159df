//go:build replicated

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

var (
	protocols = []string{"tcp", "http"}
	quorum    = map[string]string{"insert_quorum": "2"}
)

// replicatedNumbers creates a table like numbers.
func replicatedNumbers(table, clauses string) string {
	return "CREATE TABLE " + table + " (n UInt64) ENGINE = " + chtest.Engine("MergeTree") + " ORDER BY n " + clauses
}

func spread(r *chtest.Replicas, table, local string) string {
	return fmt.Sprintf("CREATE TABLE %s AS %s ENGINE = Distributed(%s, %s, %[2]s, n)", table, local, chtest.Quote(r.Cluster), r.DBs[0].Name)
}

// A pair is a proxy to each replica, and a URL that lists both.
type pair struct {
	proxies [2]*faultproxy.Proxy
	// first is the URL of the first alone.
	url, first string
}

func proxyBoth(t *testing.T, r *chtest.Replicas, protocol string) (p pair) {
	for i, db := range r.DBs {
		_, address := reach(db, protocol)
		p.proxies[i] = faultproxy.Start(t, address)
	}
	direct, _ := reach(r.DBs[0], protocol)
	p.first = p.proxies[0].URL(direct)
	p.url = strings.Replace(p.first, p.proxies[0].Addr(), p.proxies[0].Addr()+","+p.proxies[1].Addr(), 1)
	return p
}

// loseReply starts a call of 100 rows whose reply is lost, and keeps the sidecar from that server until its proxy is resumed.
func loseReply(s *sidecar, proxy *faultproxy.Proxy, table string, options outrigger.RowsOptions) func() verdict {
	options.Timeout = 2 * time.Minute
	cut := proxy.CutNextInsert(faultproxy.AfterCommit)
	result := later(func() verdict { return s.rows(table, numbers(0, 100), options) })
	<-cut
	proxy.Refuse()
	return result
}

// The tests whose names begin with TestReplicasAnywhere also run on a user's own cluster.

func TestReplicasAnywhereStoreOnceWhenAReplyIsLost(t *testing.T) {
	t.Parallel()
	r := chtest.AnyReplicas(t)
	r.Create(replicatedNumbers("numbers", "PARTITION BY n % 2"), spread(r, "spread", "numbers"), replicatedNumbers("copy", ""),
		"CREATE MATERIALIZED VIEW copier TO copy AS SELECT n FROM numbers")
	sent := 0
	for _, protocol := range protocols {
		p := proxyBoth(t, r, protocol)
		s := serve(t, p.first)
		for _, table := range []string{"numbers", "spread"} {
			for _, settings := range []map[string]string{nil, quorum} {
				for _, moments := range [][]faultproxy.Moment{{faultproxy.BeforeCommit}, {faultproxy.AfterCommit}, {faultproxy.DuringCommit, faultproxy.AfterCommit}} {
					t.Log(protocol, table, settings, moments)
					var cut <-chan struct{}
					for _, moment := range moments {
						cut = p.proxies[0].CutNextInsert(moment)
					}
					s.rows(table, numbers(sent, 10), outrigger.RowsOptions{Settings: settings}).want(t, 10)
					<-cut
					sent += 10
				}
			}
		}
	}
	r.Sync("numbers", "copy")
	for _, db := range r.DBs {
		wantOnce(t, db, "numbers", "n", sent)
		wantOnce(t, db, "copy", "n", sent)
	}
}

func TestReplicasAnywhereStoreOnceAfterAFailover(t *testing.T) {
	t.Parallel()
	r := chtest.AnyReplicas(t)
	for _, protocol := range protocols {
		r.Create(replicatedNumbers(protocol, ""))
		p := proxyBoth(t, r, protocol)
		s := serve(t, p.url)
		s.rows(protocol, numbers(1000, 1), plainRows).want(t, 1) // gives the baseline time on a slow machine
		loseReply(s, p.proxies[0], protocol, plainRows)().want(t, 100)
		wantOnce(t, r.DBs[1], protocol+" WHERE n < 100", "n", 100)
	}
}

func TestReplicasOfDifferentShardsMarkARepeatThatMoves(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{})
	for _, protocol := range protocols {
		for shard, db := range r.DBs {
			db.Exec(fmt.Sprintf("CREATE TABLE %s (n UInt64) ENGINE = ReplicatedMergeTree('/shards/%d/%[1]s', 'only') ORDER BY n", protocol, shard))
		}
		p := proxyBoth(t, r, protocol)
		s := serve(t, p.url)
		s.rows(protocol, numbers(1000, 1), plainRows).want(t, 1)
		p.proxies[0].Refuse()
		result := loseReply(s, p.proxies[1], protocol, plainRows)
		p.proxies[0].Resume()
		v := result()
		for _, db := range r.DBs {
			wantOnce(t, db, protocol+" WHERE n < 100", "n", 100)
		}
		v.wantDoubt(t)
	}
}

// forgetsSoon has a table drop old tokens within a second.
const forgetsSoon = "cleanup_delay_period = 0, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0, cleanup_thread_preferred_points_per_iteration = 0"

func TestReplicasAnywhereMarkACopyWhoseTokenWasForgotten(t *testing.T) {
	t.Parallel()
	r := chtest.AnyReplicas(t)
	for name, c := range map[string]struct {
		source, target string
		others         int
	}{
		"one_partition": {source: "PARTITION BY n % 2 SETTINGS replicated_deduplication_window = 4, " + forgetsSoon, others: 3},
		"the_view":      {target: "SETTINGS replicated_deduplication_window = 2, " + forgetsSoon, others: 3},
		"the_time":      {source: "SETTINGS replicated_deduplication_window_seconds = 1, " + forgetsSoon, others: 1},
	} {
		for _, protocol := range protocols {
			table, doubled := name+protocol, name+protocol
			r.Create(replicatedNumbers(table, c.source))
			if c.target != "" {
				doubled += "_copy"
				r.Create(replicatedNumbers(doubled, c.target), fmt.Sprintf("CREATE MATERIALIZED VIEW %s_view TO %s AS SELECT n FROM %[1]s", table, doubled))
			}
			t.Run(table, func(t *testing.T) {
				t.Parallel()
				p := proxyBoth(t, r, protocol)
				result := loseReply(serve(t, p.first), p.proxies[0], table, plainRows)
				time.Sleep(1500 * time.Millisecond)
				for i := range c.others {
					r.DBs[1].Exec(fmt.Sprintf("INSERT INTO %s SETTINGS async_insert = 0 VALUES (%d)", table, 1000+2*i))
				}
				time.Sleep(4 * time.Second)
				p.proxies[0].Resume()
				result().wantDoubt(t)
				if rows := r.DBs[0].Count(doubled + " WHERE n < 100"); rows <= 100 {
					t.Fatalf("%d rows, so the token was not forgotten", rows)
				}
			})
		}
	}
}

// restartWithoutParts is a crash that loses what the first replica has of a table.
func restartWithoutParts(t *testing.T, r *chtest.Replicas, tables ...string) {
	t.Helper()
	first := r.Servers[0]
	paths := first.Query("SELECT path FROM system.parts WHERE table IN ('" + strings.Join(tables, "', '") + "')")
	first.Kill()
	for path := range strings.FieldsSeq(paths) {
		must(0, os.RemoveAll(path))
	}
	first.Restart()
}

func TestReplicasLoseNoRowWhoseTokenOutlivedItsPart(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{})
	var proxies []*faultproxy.Proxy
	results := map[string]func() verdict{}
	for _, protocol := range protocols {
		for _, table := range []string{"lost_" + protocol, "kept_" + protocol} {
			r.Create(replicatedNumbers(table, ""))
			r.DBs[1].Exec("SYSTEM STOP FETCHES " + table)
			p := proxyBoth(t, r, protocol)
			proxies = append(proxies, p.proxies[0])
			results[table] = loseReply(serve(t, p.first), p.proxies[0], table, plainRows)
		}
	}
	restartWithoutParts(t, r, "lost_tcp", "lost_http")
	r.AwaitWritable()
	for _, proxy := range proxies {
		proxy.Resume()
	}
	for table, result := range results {
		if strings.HasPrefix(table, "kept") {
			result().want(t, 100)
			wantOnce(t, r.DBs[0], table, "n", 100)
			continue
		}
		// Now and then the server forgets the token with the part, and the marked rows are there twice.
		result().wantDoubt(t)
		if distinct := r.DBs[0].Int("SELECT uniqExact(n) FROM " + table); distinct != 100 {
			t.Fatalf("%s has %d of its rows", table, distinct)
		}
	}
}

func TestReplicasThatLagDoubleNothingAfterAFailover(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{})
	r.Create(replicatedNumbers("numbers", ""))
	r.DBs[1].Exec("SYSTEM STOP FETCHES numbers")
	p := proxyBoth(t, r, "http")
	s := serve(t, p.url)
	for range 40 {
		p.proxies[0].CutNextInsert(faultproxy.AfterCommit)
	}
	s.rows("numbers", numbers(0, 100), plainRows).want(t, 100)
	if p.proxies[1].Inserts() == 0 {
		t.Fatal("there was no failover")
	}
	wantOnce(t, r.DBs[0], "numbers", "n", 100)
}

func TestReplicasGiveNoReceiptForAQuorumThatFailed(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{Profile: quorum})
	results := map[string]func() verdict{}
	for _, protocol := range protocols {
		r.Create(replicatedNumbers(protocol, ""))
		r.DBs[1].Exec("SYSTEM STOP FETCHES " + protocol)
		s := serve(t, proxyBoth(t, r, protocol).url)
		results[protocol] = later(func() verdict {
			return s.rows(protocol, numbers(0, 100), outrigger.RowsOptions{Timeout: 2 * time.Minute})
		})
		eventually(t, "the first replica's commit", func() bool { return r.DBs[0].Count(protocol) == 100 })
	}
	r.Servers[0].Kill()
	eventually(t, "both repeats to wait on the second replica", func() bool {
		return r.DBs[1].Count("system.processes WHERE query_kind = 'Insert' AND elapsed > 0.5") == 2
	})
	r.DBs[1].Exec("SYSTEM START FETCHES")
	eventually(t, "the quorums to fail", func() bool { return r.DBs[1].Count("system.replication_queue") == 0 })
	r.Servers[0].Restart()
	for protocol, result := range results {
		if v := result(); v.err != nil || v.Rows != 100 {
			t.Fatalf("%s: %+v", protocol, v)
		}
		r.Sync(protocol)
		for _, db := range r.DBs {
			wantOnce(t, db, protocol, "n", 100)
		}
	}
}

// withinSeconds is a call that must fail over before its time is up.
var withinSeconds = outrigger.RowsOptions{Timeout: 10 * time.Second}

func TestReplicasAnywhereFailOverFromASilentOne(t *testing.T) {
	t.Parallel()
	r := chtest.AnyReplicas(t)
	for _, protocol := range protocols {
		r.Create(replicatedNumbers(protocol, ""))
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			p := proxyBoth(t, r, protocol)
			running := serve(t, p.url)
			running.rows(protocol, numbers(0, 1), plainRows).want(t, 1)
			p.proxies[0].Stall()
			running.rows(protocol, numbers(1, 1), withinSeconds).want(t, 1)
			serve(t, p.url).rows(protocol, numbers(2, 1), withinSeconds).want(t, 1)
			p.proxies[0].Resume()
			r.Sync(protocol)
			wantOnce(t, r.DBs[1], protocol, "n", 3)
		})
	}
}

func TestReplicasFailOverFromAReadOnlyOne(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{Users: []chtest.User{chtest.Writer}})
	r.Create(replicatedNumbers("numbers", ""))
	var running []*sidecar
	for _, protocol := range protocols {
		s := serve(t, proxyBoth(t, r, protocol).url)
		s.rows("numbers", numbers(len(running), 1), plainRows).want(t, 1)
		running = append(running, s)
	}
	r.Sync("numbers")
	r.KeeperLinks[0].Refuse()
	eventually(t, "a read-only replica", func() bool { return r.DBs[0].Count("system.replicas WHERE is_readonly") == 1 })
	for _, protocol := range protocols {
		running = append(running, serve(t, proxyBoth(t, r, protocol).url))
	}
	for i, s := range running {
		s.rows("numbers", numbers(2+i, 1), withinSeconds).want(t, 1)
	}
	// A user who may not look at the replicas learns it from the refusal.
	if v := serve(t, chtest.Writer.As(proxyBoth(t, r, "tcp").url)).rows("numbers", numbers(6, 1), withinSeconds); v.err != nil {
		t.Fatal(v.err)
	}
	wantOnce(t, r.DBs[1], "numbers", "n", 7)
}

func TestReplicasBehindADistributedTableGoOnBesideASilentOne(t *testing.T) {
	t.Parallel()
	r := chtest.StartReplicas(t, chtest.Options{Profile: map[string]string{"load_balancing": "in_order"}})
	r.Create(replicatedNumbers("numbers", ""), spread(r, "spread", "numbers"))
	r.Links[1].Stall()
	p := proxyBoth(t, r, "tcp")
	s := serve(t, p.first)
	sent := 0
	for began := time.Now(); time.Since(began) < 12*time.Second; time.Sleep(200 * time.Millisecond) {
		s.rows("spread", numbers(sent, 1), outrigger.RowsOptions{Timeout: 4 * time.Second}).want(t, 1)
		sent++
	}
	p.proxies[0].CutNextInsert(faultproxy.AfterCommit)
	s.rows("spread", numbers(sent, 1), plainRows).want(t, 1)
	wantOnce(t, r.DBs[0], "numbers", "n", sent+1)
}

func TestReplicasOfAUserCanBeNamed(t *testing.T) {
	own := chtest.StartReplicas(t, chtest.Options{Users: []chtest.User{{Name: "tester", Password: "p@ss", Grants: []string{"GRANT ALL ON *.*"}}}})
	var urls []string
	for _, db := range own.DBs {
		urls = append(urls, "clickhouse://tester:p%40ss@"+db.TCPAddr(), "http://tester:p%40ss@"+db.HTTPAddr())
	}
	t.Setenv("TEST_REPLICAS", strings.Join(urls, "\n  "))
	t.Setenv("TEST_CLUSTER", own.Cluster)
	r := chtest.AnyReplicas(t)
	r.Create(replicatedNumbers("numbers", ""), spread(r, "spread", "numbers"))
	p := proxyBoth(t, r, "tcp")
	loseReply(serve(t, p.url), p.proxies[0], "spread", plainRows)().want(t, 100)
	r.Sync("numbers")
	wantOnce(t, own.DBs[1], r.DBs[1].Name+".numbers", "n", 100)
}
