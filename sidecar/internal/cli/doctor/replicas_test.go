//go:build replicated

package doctor

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/testkit/chtest"
)

func TestReplicasAreChecked(t *testing.T) {
	granted := chtest.User{Name: "granted", Password: "secret", Grants: []string{
		"GRANT INSERT ON otel.*", "GRANT SELECT ON system.replicas", "GRANT SELECT ON system.clusters", "GRANT REMOTE ON *.*",
	}}
	r := chtest.StartReplicas(t, chtest.Options{Users: []chtest.User{chtest.Writer, granted}})
	columns := " (n UInt8) ENGINE " + chtest.Engine("MergeTree") + " ORDER BY n"
	r.Create("CREATE TABLE numbers"+columns, "CREATE TABLE hasty"+columns+" SETTINGS replicated_deduplication_window_seconds = 30",
		"CREATE TABLE apart (n UInt8) ENGINE ReplicatedMergeTree('/apart/{replica}', '{replica}') ORDER BY n",
		"CREATE TABLE spread AS numbers ENGINE Distributed(main, otel, numbers, n)",
		"CREATE TABLE spread_apart AS numbers ENGINE Distributed(main, otel, apart, n)",
		"CREATE TABLE to_each AS numbers ENGINE Distributed(each, otel, numbers, n)",
		"CREATE TABLE to_shards AS numbers ENGINE Distributed(shards, otel, numbers, n)")
	for _, db := range r.DBs {
		db.Exec(builtinReplicas()...)
	}
	first, second := r.DBs[0], r.DBs[1]
	both := withAddress(first.TCPURL(), first.TCPAddr(), second.TCPAddr())
	socket := startSidecar(t, both)
	const withoutQuorum = "note Without insert_quorum, a receipt"

	for _, url := range []string{both, withAddress(first.HTTPURL(), first.HTTPAddr(), second.HTTPAddr())} {
		examine(t, flagsFor(t, socket, granted.As(url), "numbers", "spread"), true, "numbers: remembers 10,000 parts for 1h0m0s", withoutQuorum, "All is well.")
	}
	if output := examine(t, flagsFor(t, socket, both+"?insert_quorum=auto", "numbers"), true, "All is well."); strings.Contains(output, "note") {
		t.Error("a quorum is overlooked")
	}
	examine(t, flagsFor(t, socket, both+"?insert_quorum=3", "numbers"), false, "have 2 of 2 replicas active, and insert_quorum needs 3")
	examine(t, flagsFor(t, socket, chtest.Writer.As(both), "numbers"), true, "GRANT SELECT ON system.replicas TO `writer`;", "0 failures, 1 warning.")

	examine(t, flagsFor(t, socket, both, "apart", "spread_apart", "to_each", "to_shards"), false,
		"apart does not share a path in Keeper: it is /apart/r1 at "+first.TCPAddr(),
		"FAIL spread_apart feeds otel.apart, which does not share a path in Keeper within shard 1",
		"the cluster each lacks internal_replication", "in Keeper on the shards 1 and 2")

	hasty := flagsFor(t, socket, both, "hasty")
	mend := regexp.MustCompile(`ALTER TABLE[^;]*`).FindString(examine(t, hasty, true, "hasty remembers a batch for only 30s"))
	first.Exec(mend)
	examine(t, hasty, true, "differ in the definition of otel.hasty", "for only 30s")
	second.Exec(mend)
	examine(t, hasty, true, "All is well.")

	r.KeeperLinks[0].Refuse()
	for deadline := time.Now().Add(time.Minute); first.Count("system.replicas WHERE NOT is_readonly") > 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the replica stays writable")
		}
	}
	examine(t, flagsFor(t, socket, both, "numbers"), true, "warn Tables are read-only at "+first.TCPAddr())
	examine(t, flagsFor(t, socket, first.TCPURL(), "numbers"), false, "FAIL Tables are read-only at "+first.TCPAddr())
	examine(t, flagsFor(t, socket, second.TCPURL(), "spread"), true, "warn Tables are read-only at "+r.Links[0].Addr())
}

// builtinReplicas returns the statements that create the built-in tables as replicated ones.
func builtinReplicas() (statements []string) {
	for _, m := range must(config.Load(nil)).Tenants[""].Mappings {
		for _, sql := range m.DDL("") {
			statements = append(statements, regexp.MustCompile(`ENGINE = MergeTree(\(\))?`).ReplaceAllString(sql, "ENGINE = "+chtest.Engine("MergeTree")))
		}
	}
	return statements
}
