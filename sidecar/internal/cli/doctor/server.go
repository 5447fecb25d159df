package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/rows/mapping"
)

// A destination is one tenant's ClickHouse.
type destination struct {
	report  *report
	tenant  config.Tenant
	client  *clickhouse.Client
	catalog *catalog.Catalog
	// address is one that answers.
	address string
}

func checkTenant(ctx context.Context, r *report, pool *clickhouse.Pool, name string, tenant config.Tenant, running *protocol.Stats) {
	title := "ClickHouse"
	if name != "" {
		title += " of the tenant " + name
	}
	r.section(title)
	if tenant.ClickHouse.URL == "" {
		r.warn(advise("for inserts, set --clickhouse or OUTRIGGER_CLICKHOUSE, here as for the sidecar."), "None is set, so only decode and rows are served.")
		return
	}
	client, err := clickhouse.New(tenant.ClickHouse, pool)
	if err != nil {
		r.fail(advise("correct the setting."), "%s", sentence(err))
		return
	}
	defer client.Close()
	d := &destination{report: r, tenant: tenant, client: client, catalog: catalog.New(client)}
	if !d.checkServers(ctx) {
		return
	}
	d.checkMappedTables(ctx)

	// The tables of insertRows are known only from the config file and from what has been sent.
	others := slices.Collect(maps.Keys(tenant.Tables))
	if running != nil {
		for _, used := range running.Tables {
			if used.Tenant == cmp.Or(name, protocol.DefaultTenant) && used.Table != protocol.OtherLabel {
				others = append(others, used.Table)
			}
		}
	}
	slices.Sort(others)
	for _, other := range slices.Compact(others) {
		if !slices.ContainsFunc(tenant.Mappings, func(m mapping.Mapping) bool { return m.Table == other }) {
			d.checkTable(ctx, mapping.Mapping{Table: other})
		}
	}
}

// checkServers reports whether any address answers.
func (d *destination) checkServers(ctx context.Context) bool {
	failures, counted := map[string]error{}, true
	for _, address := range d.client.Addresses() {
		limited, cancel := context.WithTimeout(ctx, patience)
		counters, err := d.client.Counters(limited, address, []schema.Site{{HasPlain: true}})
		cancel()
		failures[address] = err
		if err == nil {
			d.address = cmp.Or(d.address, address)
			counted = counted && counters.PartsWritten >= 0
		}
	}
	var version string
	if d.address != "" {
		version, _ = d.client.Version(ctx)
	}
	for _, address := range d.client.Addresses() {
		switch err := failures[address]; {
		case err != nil && d.address == "":
			d.report.fail(connectionFix(err), "%s", sentence(err))
		case err != nil:
			d.report.warn(connectionFix(err), "%s Inserts go to another address.", sentence(err))
		case address == d.address:
			d.report.pass("ClickHouse %s answers at %s, as the user %s.", version, address, d.client.User())
		default:
			d.report.pass("%s answers too.", address)
		}
	}
	if strings.Contains(d.client.Destination(), "skip_verify=true") {
		d.report.warn(advise("drop skip_verify from the URL, and name a private CA with --ca-file."), "The server's certificate is not verified.")
	}
	// Over TCP the server itself says whether a retry was a duplicate.
	if !counted && strings.HasPrefix(d.client.Destination(), "http") {
		d.report.warn(advise("use a clickhouse:// URL, or run:", d.grant("SELECT ON system.events")),
			"The user may not count the server's inserts, so each retry after a lost reply is marked maybeDuplicated.")
	}
	return d.address != ""
}

func connectionFix(err error) fix {
	failure, _ := errors.AsType[*clickhouse.Error](err)
	switch {
	case clickhouse.IsBadLogin(err):
		return advise("correct the user and password in the URL or in --password-file, and check that the user may connect from this host.")
	case clickhouse.IsTLSRefusal(err):
		return advise("name a private CA with --ca-file and a client certificate with --cert-file and --key-file, and check that the port uses TLS.")
	case failure != nil && failure.Class == clickhouse.Setup:
		return advise("correct the URL or the file that is named above.")
	}
	return advise("check that the server is up and the URL has its port: usually 9000 for clickhouse://, 9440 with ?secure=true, 8123 for http:// and 8443 for https://.")
}

func (d *destination) grant(what string) string {
	return "GRANT " + what + " TO " + sqltext.QuoteName(d.client.User()) + ";"
}

// sentence ends an error with a full stop.
func sentence(err error) string { return strings.TrimSuffix(err.Error(), ".") + "." }
