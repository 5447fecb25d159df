package catalog

import (
	"testing"

	"outrigger/sidecar/internal/clickhouse/schema"
)

func TestWhichColumnsOfAViewChangeWhenItRunsAgain(t *testing.T) {
	table := &definition{columns: []schema.Column{{Name: "seen", DefaultExpression: "CURRENT_TIMESTAMP"}, {Name: "today"}}}
	source := route{volatile: steady}.volatilityIn(table)
	for query, want := range map[string]bool{
		"SELECT n, at FROM db.t":                                       false,
		"SELECT n, now() AS at FROM db.t":                              true,
		"SELECT now() AS other, at FROM db.t":                          false,
		"SELECT now() AS moment, toDate(moment) AS at FROM db.t":       true,
		"SELECT toDate(at) AS at FROM db.t WHERE at > now() - 60":      false,
		"SELECT toDate(seen) AS at FROM db.t":                          true,
		"SELECT current_date AS at FROM db.t":                          true,
		"SELECT localtimestamp() AS at FROM db.t":                      true,
		"SELECT today AS at FROM db.t":                                 false,
		"SELECT 'now()' AS at FROM db.t":                               false,
		"WITH today() AS day SELECT day AS at FROM db.t":               true,
		"SELECT * FROM (SELECT now64(3) AS at FROM db.t)":              true,
		"SELECT * REPLACE (now() AS at) FROM db.t":                     true,
		"SELECT at FROM db.t WHERE n UNION ALL SELECT now() FROM db.t": true,
		"SELECT b AS at, at AS b FROM db.t":                            false,
	} {
		view := definition{create: "CREATE MATERIALIZED VIEW db.v TO db.target (`at` DateTime) AS " + query}
		equal(t, query, view.selected(source)("at"), want)
	}
}
