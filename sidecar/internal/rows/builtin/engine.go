package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

// An Engine is a table engine of the MergeTree family. The zero value is MergeTree, chosen by nobody.
type Engine struct {
	name string
	// params is SQL that paramList has matched.
	params string
}

const param = `\s*(?:'(?:[^'\\]|\\.|'')*'|\w+)\s*`

var (
	engineName = regexp.MustCompile(`^(Replicated|Shared)?(Replacing|Coalescing|Summing|Aggregating|Collapsing|VersionedCollapsing|Graphite)?MergeTree$`)
	paramList  = regexp.MustCompile(`^(?:` + param + `(?:,` + param + `)*)?$`)
)

// NewEngine checks a name, and its parameters as SQL. Those can only be texts, numbers and columns,
// so that neither can add anything else to a statement.
func NewEngine(name, params string) (Engine, error) {
	params = strings.TrimSpace(params)
	switch {
	case !engineName.MatchString(name):
		return Engine{}, fmt.Errorf("%q is not of the MergeTree family; write it as ClickHouse does, such as ReplicatedMergeTree", name)
	case !paramList.MatchString(params):
		return Engine{}, errors.New("its parameters must be texts in single quotes, numbers or columns, such as '/clickhouse/tables/{shard}/{database}/{table}', '{replica}'")
	}
	return Engine{name, params}, nil
}

// ParseEngine reads NAME or NAME(PARAMS).
func ParseEngine(sql string) (Engine, error) {
	name, rest, hasParams := strings.Cut(sql, "(")
	params, closed := strings.CutSuffix(rest, ")")
	if hasParams && !closed {
		return Engine{}, errors.New("nothing may follow its parameters, which end with a bracket")
	}
	return NewEngine(strings.TrimSpace(name), params)
}

// Name is the engine without its parameters.
func (e Engine) Name() string { return cmp.Or(e.name, "MergeTree") }

// IsChosen reports whether the settings name an engine.
func (e Engine) IsChosen() bool { return e.name != "" }

// IsReplicated reports whether the engine keeps one table on several servers.
func (e Engine) IsReplicated() bool {
	return strings.HasPrefix(e.name, "Replicated") || strings.HasPrefix(e.name, "Shared")
}

// String returns the engine as SQL.
func (e Engine) String() string {
	if e.params == "" {
		return e.Name()
	}
	return e.name + "(" + e.params + ")"
}

// CreateDatabase returns the statement for a database. The cluster may be empty.
func CreateDatabase(name, cluster string) string {
	return "CREATE DATABASE IF NOT EXISTS " + sqltext.QuoteName(name) + onCluster(cluster)
}

func onCluster(cluster string) string {
	if cluster == "" {
		return ""
	}
	return " ON CLUSTER " + sqltext.QuoteName(cluster)
}
