package clickhouse

import (
	"regexp"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

var (
	selects = regexp.MustCompile(`(?i)^\s*(SELECT|WITH)\b`)
	// takesOutput matches the other statements that may end in FORMAT and SETTINGS.
	takesOutput = regexp.MustCompile(`(?i)^\s*(DESC|DESCRIBE|SHOW|EXISTS|EXPLAIN|CREATE|ALTER|DROP)\b`)
)

// statement returns a request's whole SQL. Its format and settings are in the text, since that is all
// that some proxies pass on.
func (r *request) statement() string {
	clause := settingsClause(r.settings)
	switch {
	case r.batch != nil:
		return r.sql + clause + " FORMAT " + string(r.batch.Target.Format)
	case r.packed:
		return pack(r.sql) + " FORMAT Native" + clause
	case selects.MatchString(r.sql), takesOutput.MatchString(r.sql):
		return r.sql + "\nFORMAT Native" + clause
	}
	return r.sql
}

func settingsClause(settings []proto.Setting) string {
	if len(settings) == 0 {
		return ""
	}
	assign := func(s proto.Setting) string { return s.Key + "=" + sqltext.QuoteText(s.Value) }
	return " SETTINGS " + strings.Join(sqltext.Each(settings, assign), ",")
}

// earlySettings returns those that act before the statement is parsed, and so cannot from within it.
func (r *request) earlySettings() []proto.Setting {
	for _, s := range r.settings {
		if s.Key == "max_query_size" && r.batch == nil {
			return []proto.Setting{s}
		}
	}
	return nil
}
