package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/rows/mapping"
)

// A destination is one tenant's ClickHouse.
type destination struct {
	report *report
	tenant config.Tenant
	client *clickhouse.Client
	// retryFor is how long a batch is retried.
	retryFor time.Duration

	// addresses are those that answer, and mayCount means that each shows the user its count of inserts.
	addresses []string
	mayCount  bool
	// profileQuorum is the user's own insert_quorum.
	profileQuorum string
	clusters      map[string]*cluster
}

func checkTenant(ctx context.Context, r *report, pool *clickhouse.Pool, name string, cfg config.Config, running *protocol.Stats) {
	tenant := cfg.Tenants[name]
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
	d := &destination{report: r, tenant: tenant, client: client, retryFor: cfg.RetryFor, mayCount: true, clusters: map[string]*cluster{}}
	if !d.checkServers(ctx) {
		return
	}
	// Without the database there is no answer, and no table to have a quorum either.
	d.profileQuorum, _ = client.At(d.addresses[0]).QueryValue(ctx, clickhouse.Query{SQL: "SELECT value FROM system.settings WHERE name = 'insert_quorum'"})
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
			d.checkTable(ctx, mapping.Mapping{Table: other}, d.survey(ctx, other))
		}
	}
}

// checkServers reports whether any address answers.
func (d *destination) checkServers(ctx context.Context) bool {
	versions, failures := map[string]string{}, map[string]error{}
	for _, address := range d.client.Addresses() {
		versions[address], failures[address] = d.greet(ctx, address)
		if failures[address] == nil {
			d.addresses = append(d.addresses, address)
		}
	}
	for _, address := range d.client.Addresses() {
		switch err := failures[address]; {
		case err != nil && len(d.addresses) == 0:
			d.report.fail(connectionFix(err), "%s", sentence(err))
		case err != nil:
			d.report.warn(connectionFix(err), "%s Inserts go to another address.", sentence(err))
		default:
			d.report.pass("ClickHouse %s answers at %s, as the user %s.", versions[address], address, d.client.User())
			d.checkServer(ctx, address, versions[address])
		}
	}
	if strings.Contains(d.client.Destination(), "skip_verify=true") {
		d.report.warn(advise("drop skip_verify from the URL, and name a private CA with --ca-file."), "The server's certificate is not verified.")
	}
	return len(d.addresses) > 0
}

// greet returns the version of the server at an address, and notes whether the user may count its inserts.
func (d *destination) greet(ctx context.Context, address string) (version string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	counters, err := d.client.Counters(ctx, address, []schema.Site{{HasPlain: true}})
	if err != nil {
		return "", err
	}
	d.mayCount = d.mayCount && counters.PartsWritten >= 0
	return d.client.VersionAt(ctx, address)
}

func (d *destination) checkServer(ctx context.Context, address, version string) {
	if clickhouse.IsBefore(version, clickhouse.OldestVersion) {
		d.report.warn(advise("upgrade it."), "ClickHouse %s at %s is older than %s, the oldest on which receipts are promised to be true.",
			version, address, clickhouse.OldestVersion)
	}
	d.checkSettings(ctx, address, "")
}

// checkSettings proves that an address gets what an insert into a table carries. Without a table, that is the tenant's.
func (d *destination) checkSettings(ctx context.Context, address, table string) {
	if err := d.client.ProbeSettings(ctx, address, d.settingsOf(table)); err != nil {
		d.report.fail(advise("have any proxy pass each statement on as it is, and mend the setting or the constraint in the user's profile that is named."),
			"An insert's token and settings do not take effect at %s: %s", address, sentence(err))
	}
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
