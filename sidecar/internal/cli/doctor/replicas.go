package doctor

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
)

// A replica is one server's copy of a replicated table.
type replica struct {
	clickhouse.ReplicaState
	address string
}

// checkOwnReplicas compares the replicas that the URL's addresses have of a table.
func (d *destination) checkOwnReplicas(ctx context.Context, table string, store catalog.Store, seen []sighting) {
	var replicas []replica
	for _, s := range seen {
		states, err := d.client.At(s.address).ReplicaStates(ctx, "", store.Table)
		if err != nil {
			d.cannotSeeReplicas(err)
		}
		for _, state := range states {
			replicas = append(replicas, replica{state, s.address})
		}
	}
	d.checkReplicaHealth(table, replicas)
	if a, b, found := strangers(replicas); found {
		d.report.warn(advise("list only replicas of one table in the URL: create it with one path on all, or insert into a Distributed table."),
			"%s does not share a path in Keeper: it is %s at %s, and %s at %s. Each has only some rows, and a retry at the other stores them twice.",
			subjectOf(table, store), a.Path, a.address, b.Path, b.address)
	}
}

const replicasGrant = "SELECT ON system.replicas"

func (d *destination) askForReplicasGrant() {
	d.report.warn(advise("run:", d.grant(replicasGrant)),
		"The user may not look at replicas, so they are not checked here. A lost reply is then marked maybeDuplicated, and with a restart is stored twice.")
}

func (d *destination) cannotSeeReplicas(err error) {
	if clickhouse.IsDenied(err) {
		d.askForReplicasGrant()
		return
	}
	d.report.warn(advise("check that each server reaches its Keeper, and run this again."), "The replicas cannot be checked: %s", sentence(err))
}

// strangers returns two replicas that do not share their rows, if there are such.
func strangers(replicas []replica) (a, b replica, found bool) {
	for _, other := range replicas {
		if other.Path != replicas[0].Path {
			return replicas[0], other, true
		}
	}
	return replica{}, replica{}, false
}

// checkReplicaHealth judges replicas among which an insert can choose. Such faults are mostly a whole
// server's, so the findings name no table, and are made once.
func (d *destination) checkReplicaHealth(table string, replicas []replica) {
	writable := slices.IndexFunc(replicas, func(r replica) bool { return !r.ReadOnly })
	restore := advise("check that the server reaches its Keeper, and run SYSTEM RESTORE REPLICA for a table whose path Keeper has lost. To list them, run there:",
		"SELECT database, table FROM system.replicas WHERE is_readonly;")
	for _, r := range replicas {
		switch {
		case r.ReadOnly && writable < 0:
			d.report.fail(restore, "Tables are read-only at %s, and no other replica here takes their inserts.", r.address)
		case r.ReadOnly:
			d.report.warn(restore, "Tables are read-only at %s. Their inserts go to another replica.", r.address)
		}
	}
	if writable < 0 {
		return
	}
	const listing = "SELECT database, table, replica_is_active FROM system.replicas;"
	state := replicas[writable]
	switch quorum := d.quorumOf(table, state.All); {
	case quorum > state.Active:
		d.report.fail(advise("start the missing replicas, or lower insert_quorum. To list them, run there:", listing),
			"Tables at %s have %d of %d replicas active, and insert_quorum needs %d.", state.address, state.Active, state.All, quorum)
	case state.Active < state.All:
		d.report.warn(advise("start the others, or remove those that are gone for good with SYSTEM DROP REPLICA. To list them, run there:", listing),
			"Tables at %s have only %d of %d replicas active.", state.address, state.Active, state.All)
	}
}

// settingsOf returns what the URL and the config file add to an insert into a table.
func (d *destination) settingsOf(table string) map[string]string {
	settings := map[string]string{}
	maps.Copy(settings, d.client.Settings())
	maps.Copy(settings, d.tenant.InsertSettings.For(table, nil))
	return settings
}

// quorumOf returns how many of so many replicas an insert into a table waits for.
func (d *destination) quorumOf(table string, replicas int) int {
	value, set := d.settingsOf(table)["insert_quorum"]
	if !set {
		value = d.profileQuorum
	}
	value = strings.Trim(value, " '")
	if strings.EqualFold(value, "auto") {
		return replicas/2 + 1
	}
	quorum, _ := strconv.Atoi(value)
	return quorum
}

// noteQuorum is no warning: most replicated tables are written so, and the manual says what it risks.
func (d *destination) noteQuorum(table string) {
	const usualReplicas = 2
	if d.quorumOf(table, usualReplicas) < 2 {
		d.report.note("Without insert_quorum, a receipt for a replicated table means that one replica has the rows. " +
			"They are lost if its disk is, before another has fetched them. To wait for a majority, add insert_quorum=auto to the URL.")
	}
}

// checkCounting looks for the grant with which a lost reply is judged on plain tables. Over TCP the
// server itself says whether a retry was a duplicate.
func (d *destination) checkCounting() {
	if !d.mayCount && strings.HasPrefix(d.client.Destination(), "http") {
		d.report.warn(advise("use a clickhouse:// URL, or run:", d.grant("SELECT ON system.events")),
			"The user may not count the server's inserts, so each retry after a lost reply is marked maybeDuplicated.")
	}
}
