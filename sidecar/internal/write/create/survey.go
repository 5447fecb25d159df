package create

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/rows/builtin"
)

// A place is one address, and what it has of one built-in table and those that go with it.
type place struct {
	client *clickhouse.Client
	server builtin.Server
	// database holds the tables. Its engine is empty if it is missing.
	database, databaseEngine string
	// triedDatabase means that the statement for the database has run here.
	triedDatabase bool
	// tables are by name, and include views.
	tables map[string]table
}

// A table is a row of system.tables.
type table struct{ engine, uuid, statement string }

// tableColumns makes a row for a table, in the shape of the others in a survey.
const tableColumns = "'table', name, engine, toString(uuid), create_table_query"

var uncached = proto.Setting{Key: "use_query_cache", Value: "0"}

func (p *place) has(object builtin.Object) bool {
	_, found := p.tables[object.Name.Table]
	return found
}

// sharesDefinitions reports whether the database itself takes each statement to its other servers.
func (p *place) sharesDefinitions() bool {
	return p.databaseEngine == "Replicated" || p.databaseEngine == "Shared"
}

// survey asks every address. With one left out, a new table could be a stranger to one that exists there.
func (c *Creator) survey(ctx context.Context, objects []builtin.Object) ([]*place, error) {
	addresses := c.client.AddressesInTurn()
	places := make([]*place, len(addresses))
	failures := make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { places[i], failures[i] = look(ctx, c.client.At(address), objects) })
	}
	asking.Wait()
	return places, errors.Join(failures...)
}

// look needs no grant, and no database to log in to.
func look(ctx context.Context, client *clickhouse.Client, objects []builtin.Object) (*place, error) {
	database := "currentDatabase()"
	if name := objects[0].Name.In(client.Database()); name.Database != "" {
		database = sqltext.QuoteText(name.Database)
	}
	names := sqltext.Each(objects, func(o builtin.Object) string { return sqltext.QuoteText(o.Name.Table) })
	sql := fmt.Sprintf(`SELECT 'server', version(), %[1]s, '', ''
UNION ALL SELECT name, value, '', '', '' FROM system.settings WHERE name IN ('cloud_mode', 'cloud_mode_engine')
UNION ALL SELECT 'database', engine, '', '', '' FROM system.databases WHERE name = %[1]s
UNION ALL SELECT %[2]s FROM system.tables WHERE database = %[1]s AND name IN (%[3]s)`,
		database, tableColumns, strings.Join(names, ", "))
	rows, err := client.QueryServer(ctx, clickhouse.Query{SQL: sql, Settings: []proto.Setting{uncached}})
	if err != nil {
		return nil, err
	}
	p := &place{client: client, tables: map[string]table{}}
	settings := map[string]string{}
	for _, row := range rows {
		switch row[0] {
		case "server":
			p.server.Version = row[1]
			p.database = row[2]
		case "database":
			p.databaseEngine = row[1]
		case "table":
			p.tables[row[1]] = tableOf(row)
		default:
			settings[row[0]] = row[1]
		}
	}
	p.server.ReplicatesAll = settings["cloud_mode"] == "1" && settings["cloud_mode_engine"] != "0"
	return p, nil
}

// findOnCluster looks for a table on the servers that the URL does not list, as behind a load balancer.
// It finds none for a user who may not ask them.
func (p *place) findOnCluster(ctx context.Context, cluster, name string) (found table, ok bool, err error) {
	sql := fmt.Sprintf("SELECT %s FROM clusterAllReplicas(%s, system.tables) WHERE database = %s AND name = %s LIMIT 1",
		tableColumns, sqltext.QuoteText(cluster), sqltext.QuoteText(p.database), sqltext.QuoteText(name))
	rows, err := p.client.QueryServer(ctx, clickhouse.Query{SQL: sql, Settings: []proto.Setting{uncached, {Key: "skip_unavailable_shards", Value: "1"}}})
	switch {
	case clickhouse.IsRefusal(err):
		return table{}, false, nil
	case len(rows) == 0:
		return table{}, false, err
	}
	return tableOf(rows[0]), true, nil
}

func tableOf(row []string) table { return table{engine: row[2], uuid: row[3], statement: row[4]} }
