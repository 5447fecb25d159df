package doctor

import (
	"context"
	"maps"
	"slices"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
)

// A cluster is the servers behind a Distributed table, as the first address knows them.
type cluster struct {
	name   string
	client *clickhouse.Client
	// members is empty if they cannot be listed. answering has their places, and is nil if they cannot be asked.
	members   []clickhouse.Member
	answering map[int]bool
}

// clusterNamed checks a cluster from each address, when it is first met.
func (d *destination) clusterNamed(ctx context.Context, name string, seen []sighting) *cluster {
	if known := d.clusters[name]; known != nil {
		return known
	}
	first := d.checkCluster(ctx, name, seen[0].address)
	for _, s := range seen[1:] {
		other := d.checkCluster(ctx, name, s.address)
		if len(first.members) > 0 && len(other.members) > 0 && !maps.Equal(setOf(first.members), setOf(other.members)) {
			d.report.warn(advise("give both the same <remote_servers>."),
				"%s and %s describe the cluster %s differently, so a retry at the other can reach another shard, and store rows twice.",
				seen[0].address, s.address, name)
		}
	}
	d.clusters[name] = first
	return first
}

// setOf leaves out the order of a shard's members, which servers may well choose for themselves.
func setOf(members []clickhouse.Member) map[clickhouse.Member]bool {
	set := map[clickhouse.Member]bool{}
	for _, m := range members {
		set[m] = true
	}
	return set
}

func (d *destination) checkCluster(ctx context.Context, name, address string) *cluster {
	c := &cluster{name: name, client: d.client.At(address)}
	var err error
	c.members, err = c.client.Members(ctx, name)
	switch {
	case clickhouse.IsDenied(err):
		d.report.warn(advise("run:", d.grant("SELECT ON system.clusters")),
			"The user may not list the cluster %s, so its members and internal_replication are not checked.", name)
	case err != nil:
		d.cannotAsk(name, err)
	case len(c.members) == 0:
		d.report.fail(advise("add it to that server's <remote_servers>."), "%s does not know the cluster %s.", address, name)
		return c
	}
	answering, err := c.client.Answering(ctx, name)
	if err != nil {
		d.cannotAsk(name, err)
		return c
	}
	c.answering = answering
	for place, m := range c.members {
		if !answering[place] {
			d.report.warn(advise("bring it back, or take it out of <remote_servers>."),
				"%s of the cluster %s does not answer. Inserts that need it fail, and a lost reply can store rows twice.", m.Address, name)
		}
	}
	return c
}

func (d *destination) cannotAsk(cluster string, err error) {
	if clickhouse.IsDenied(err) {
		d.report.warn(advise("run:", d.grant("REMOTE ON *.*")),
			"The user may not ask the servers of the cluster %s, so they are not checked here, and a lost reply can store rows twice.", cluster)
		return
	}
	d.report.warn(advise("check that each of them is up, and accepts the login in <remote_servers>."),
		"The servers of the cluster %s cannot be checked: %s", cluster, sentence(err))
}

// checkShards checks a table behind a Distributed one.
func (d *destination) checkShards(ctx context.Context, table string, store catalog.Store, c *cluster) {
	subject := subjectOf(table, store)
	d.checkInternalReplication(subject, store, c)
	if c.answering == nil || store.Engine == "" {
		return
	}
	d.checkMembersAlike(ctx, subject, store, c)
	if keepsLog(store) {
		d.checkShardReplicas(ctx, table, store, c)
	}
	// With a silent member, this would only say so again.
	if !store.IsReplicated() && len(c.answering) >= len(c.members) {
		counters, err := c.client.Counters(ctx, c.client.Addresses()[0], []schema.Site{{Cluster: c.name, HasPlain: true}})
		if err != nil || counters.PartsWritten < 0 {
			d.report.warn(advise("check that each of them is up, and run on each:", d.grant("SELECT ON system.events")),
				"The inserts of the cluster %s cannot be counted on all its servers, so a lost reply can store rows twice.", c.name)
		}
	}
}

func (d *destination) checkInternalReplication(subject string, store catalog.Store, c *cluster) {
	for _, m := range c.members {
		isAlone := !slices.ContainsFunc(c.members, func(other clickhouse.Member) bool { return other.Shard == m.Shard && other != m })
		switch {
		case isAlone || store.Engine == "":
		case store.IsReplicated() && !m.InternalReplication:
			d.report.warn(advise("set <internal_replication>true</internal_replication> for each shard in <remote_servers>."),
				"%s is replicated, and the cluster %s lacks internal_replication. Each replica is sent every row, "+
					"so only deduplication keeps out the copies, and an insert fails while any is down.", subject, c.name)
		case !store.IsReplicated() && m.InternalReplication:
			d.report.fail(advise("make it a ReplicatedMergeTree, or switch internal_replication off in <remote_servers>."),
				"%s is not replicated, and the cluster %s has internal_replication. Each row reaches one replica alone, "+
					"so queries miss rows, and a retry can store them twice unmarked.", subject, c.name)
		}
	}
}

// checkMembersAlike matters because the sidecar takes the table of the server that it asks for that of all.
func (d *destination) checkMembersAlike(ctx context.Context, subject string, store catalog.Store, c *cluster) {
	engines, err := c.client.Engines(ctx, c.name, store.Table)
	if err != nil {
		d.cannotAsk(c.name, err)
		return
	}
	var modelAddress, model string
	for place, m := range c.members {
		engine, found := engines[place]
		switch {
		case !c.answering[place]:
		case !found:
			d.report.fail(advise("create it there, or grant it to the user who logs in there."), "%s is missing at %s of the cluster %s.", subject, m.Address, c.name)
		case model == "":
			modelAddress = m.Address
			model = catalog.Comparable(engine)
		case catalog.Comparable(engine) != model:
			d.report.warn(advise("compare SHOW CREATE TABLE at both, and alter one to match."),
				"%s has another engine, key or setting at %s than at %s, so a retry can store rows twice unmarked.", subject, m.Address, modelAddress)
		}
	}
}

func (d *destination) checkShardReplicas(ctx context.Context, table string, store catalog.Store, c *cluster) {
	states, err := c.client.ReplicaStates(ctx, c.name, store.Table)
	if err != nil {
		d.cannotSeeReplicas(err)
		return
	}
	subject := subjectOf(table, store)
	shards := map[int][]replica{}
	shardOfPath := map[string]int{}
	for place, m := range c.members {
		state, found := states[place]
		if !found {
			continue
		}
		shards[m.Shard] = append(shards[m.Shard], replica{state, m.Address})
		if other, taken := shardOfPath[state.Path]; taken && other != m.Shard {
			d.report.fail(advise("put {shard} in the table's path, or list these servers as replicas of one shard."),
				"%s has the path %s in Keeper on the shards %d and %d, so one drops its share of a batch as a repeat of the other's.",
				subject, state.Path, other, m.Shard)
		}
		shardOfPath[state.Path] = m.Shard
	}
	for _, shard := range slices.Sorted(maps.Keys(shards)) {
		d.checkReplicaHealth(table, shards[shard])
		if a, b, found := strangers(shards[shard]); found {
			d.report.fail(advise("create it with one path on all replicas of a shard."),
				"%s does not share a path in Keeper within shard %d: it is %s at %s, and %s at %s. Queries miss rows, and a retry can store them twice.",
				subject, shard, a.Path, a.address, b.Path, b.address)
		}
	}
}
