package chtest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"strings"
	"time"

	"outrigger/sidecar/internal/testkit/faultproxy"
)

// Replicas are one database on each of two servers that share a Keeper.
type Replicas struct {
	DBs [2]*DB
	// Cluster names the two as one shard.
	Cluster string

	// The rest is nil on a user's own cluster. The servers reach each other's native ports through Links,
	// and the Keeper through KeeperLinks.
	Servers            [2]*Server
	Links, KeeperLinks [2]*faultproxy.Proxy
	Keeper             *Keeper
}

// StartReplicas runs a ZooKeeper and two servers, which end with the test.
func StartReplicas(t T, options Options) *Replicas {
	t.Helper()
	r := &Replicas{Cluster: "main", Keeper: startKeeper(t)}
	var ports [2]int
	var members, shards string
	for i := range ports {
		ports[i] = FreePort(t)
		r.Links[i] = faultproxy.Start(t, fmt.Sprint("127.0.0.1:", ports[i]))
		r.KeeperLinks[i] = faultproxy.Start(t, fmt.Sprint("127.0.0.1:", r.Keeper.port))
		members += element("replica", addressXML(r.Links[i]))
		shards += element("shard", element("replica", addressXML(r.Links[i])))
	}
	for i, port := range ports {
		own := options
		own.TCPPort = port
		// A kill can leave a part that Keeper never heard of. In a small table that is enough to keep it read-only.
		own.MergeTree = map[string]string{"replicated_max_ratio_of_wrong_parts": "1"}
		maps.Copy(own.MergeTree, options.MergeTree)
		own.replicaPort = FreePort(t)
		own.ClustersXML = element(r.Cluster, element("shard", element("internal_replication", "true"), members))
		// Two ways to get it wrong: without internal_replication, and as a shard each.
		own.ClustersXML += element("each", element("shard", members)) + element("shards", shards)
		own.Config += keeperXML(r.KeeperLinks[i], fmt.Sprint("r", i+1))
		r.Servers[i] = Start(t, own)
		r.DBs[i] = r.Servers[i].DB
	}
	return r
}

func addressXML(link *faultproxy.Proxy) string {
	host, port, _ := strings.Cut(link.Addr(), ":")
	return element("host", host) + element("port", port)
}

// keeperXML gives each server a path of its own for sessions, or they would end each other's.
func keeperXML(link *faultproxy.Proxy, replica string) string {
	return element("zookeeper", element("node", addressXML(link)), element("sessions_path", "/sessions/"+replica)) +
		element("macros", element("shard", "1"), element("replica", replica))
}

// AnyReplicas returns a new database on the cluster that TEST_REPLICAS names, or else on one of the test's own.
// It is for tests that leave the servers' processes alone.
func AnyReplicas(t T) *Replicas {
	t.Helper()
	urls := strings.Fields(os.Getenv("TEST_REPLICAS"))
	if len(urls) == 0 {
		return StartReplicas(t, Options{})
	}
	if len(urls) != 4 {
		t.Fatalf("TEST_REPLICAS must hold four URLs: the native and the HTTP one of a replica, and then those of another")
	}
	r := &Replicas{Cluster: cmp.Or(os.Getenv("TEST_CLUSTER"), "default")}
	name := "outrigger_test_" + strings.ToLower(rand.Text()[:8])
	for i := range r.DBs {
		r.DBs[i] = foreignDB(t, urls[2*i], urls[2*i+1]).newSibling(t, name)
	}
	return r
}

// Engine returns the replicated form of an engine such as "MergeTree" or "ReplacingMergeTree(version)".
func Engine(plain string) string {
	name, arguments, _ := strings.Cut(strings.TrimSuffix(plain, ")"), "(")
	if arguments != "" {
		arguments = ", " + arguments
	}
	return "Replicated" + name + "('/outrigger/{database}/{table}', '{replica}'" + arguments + ")"
}

// Create runs statements on both servers. It leaves the second alone if the first has passed them on.
func (r *Replicas) Create(statements ...string) {
	r.DBs[0].t.Helper()
	for _, sql := range statements {
		r.DBs[0].Exec(sql)
		if _, err := r.DBs[1].Try(sql); err != nil && !strings.Contains(err.Error(), "TABLE_ALREADY_EXISTS") {
			check(r.DBs[1].t, err)
		}
	}
}

// AwaitWritable waits until no table on either server is read-only.
func (r *Replicas) AwaitWritable() {
	const sql = "SELECT count() FROM system.replicas WHERE database = currentDatabase() AND (is_readonly OR is_session_expired)"
	for _, db := range r.DBs {
		db.t.Helper()
		for deadline := time.Now().Add(2 * time.Minute); !db.answers(sql, "0"); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				db.t.Fatalf("a replica stays read-only:\n%s", db.Query("SELECT * FROM system.replicas WHERE is_readonly FORMAT Vertical"))
			}
		}
	}
}

// Sync waits until both servers have every part of the tables.
func (r *Replicas) Sync(tables ...string) {
	r.AwaitWritable()
	for _, db := range r.DBs {
		db.t.Helper()
		for _, table := range tables {
			db.Exec("SYSTEM SYNC REPLICA " + table + " LIGHTWEIGHT")
		}
	}
}

func (db *DB) answers(sql, want string) bool {
	got, err := db.Try(sql)
	return err == nil && strings.TrimSpace(got) == want
}
