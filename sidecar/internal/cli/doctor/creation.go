package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/builtin"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/write/create"
)

const (
	schemaRecipe = "outrigger schema | clickhouse-client"
	unlessUnused = "unless these signals are never sent, "
)

// checkCreation judges the built-in tables that no address has.
func (d *destination) checkCreation(ctx context.Context, missing []mapping.Mapping, reason error) {
	names := strings.Join(sqltext.Each(missing, func(m mapping.Mapping) string { return m.Table }), ", ")
	all := "*"
	byHand := []string{schemaRecipe}
	if database := sqltext.QuoteName(d.client.Database()); d.client.Database() != "" {
		all = database + ".*"
		byHand = []string{schemaRecipe + " --database " + d.client.Database()}
		if clickhouse.IsMissingDatabase(reason) {
			byHand = slices.Insert(byHand, 0, "CREATE DATABASE "+database+";")
		}
	}
	// One who sends a single signal, or rows alone, has no use for the other tables.
	say := d.report.fail
	if len(missing) < len(d.tenant.Mappings) {
		say = d.report.warn
	}
	creation := builtin.CreationOf(missing[0])
	grants := []string{"CREATE TABLE ON " + d.client.QuoteTable(missing[0].Table), "TABLE ENGINE ON " + creation.Engine.Name()}
	if creation.Cluster != "" {
		grants = append(grants, "CLUSTER ON *.*")
	}
	if clickhouse.IsMissingDatabase(reason) {
		grants = append(grants, "CREATE DATABASE ON "+all)
	}
	lacks := func(grant string) bool { return d.client.At(d.addresses[0]).Lacks(ctx, grant) }
	obstacle := create.New(d.client).Foresee(ctx, missing[0])

	switch {
	case clickhouse.IsDenied(reason):
		say(advise(unlessUnused+"run:", d.grant("INSERT ON "+all)), "The user has no grant on %s.", names)
	case !d.tenant.CreateTables:
		say(advise(unlessUnused+"create them:", byHand...), "These tables are missing, and --create-tables is off: %s.", names)
	case errors.Is(obstacle, create.ErrWouldScatter):
		say(advise(unlessUnused+"create replicated tables yourself, or name your cluster in the config file:", "builtin: {cluster: NAME, engine: ReplicatedMergeTree}"),
			"These tables are missing, and will not be created, as each address would get only some of the rows: %s.", names)
	case obstacle != nil:
		say(advise("mend that address, or take it out of the URL."),
			"These tables are missing, and are created only while every address answers: %s. %s", names, sentence(obstacle))
	case slices.ContainsFunc(grants, lacks):
		say(advise(unlessUnused+"create them as a user who may:", byHand...), "These tables are missing, and the user may not create them: %s.", names)
	default:
		d.report.pass("The first insert of its signal creates each of these: %s.", names)
		d.checkTablesToCome(ctx, missing[0].Table, creation)
	}
}

// checkTablesToCome finds what can be known of built-in tables before they exist.
func (d *destination) checkTablesToCome(ctx context.Context, table string, creation *builtin.Creation) {
	first := d.client.At(d.addresses[0])
	if creation.Cluster != "" {
		if members, err := first.Members(ctx, creation.Cluster); err == nil && len(members) == 0 {
			d.report.fail(advise("set builtin.cluster to a name in system.clusters."), "%s does not know the cluster %s.", d.addresses[0], creation.Cluster)
		}
	}
	if creation.Engine.IsReplicated() {
		d.noteQuorum(table)
		if first.Lacks(ctx, replicasGrant) {
			d.askForReplicasGrant()
		}
		return
	}
	d.checkCounting()
	if creation.Engine.IsChosen() && len(d.addresses) > 1 {
		d.report.warn(advise("set builtin.engine to ReplicatedMergeTree, or use one address."),
			"They will not be replicated, so each address has only some rows, and a retry at another can store them twice.")
	}
}
