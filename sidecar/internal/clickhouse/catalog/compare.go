package catalog

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse/sqltext"
)

var keeperArguments = regexp.MustCompile(`^((?:Replicated|Shared)\w+\()'(?:[^'\\]|\\.)*', '(?:[^'\\]|\\.)*'`)

// Comparable returns an engine and its clauses without what may differ between like tables: the names
// in Keeper, and the order of the settings.
func Comparable(engineFull string) string {
	settings := (&definition{engineFull: engineFull}).clause("SETTINGS")
	rest := keeperArguments.ReplaceAllString(strings.TrimSuffix(engineFull, settings), "$1")
	return rest + strings.Join(slices.Sorted(slices.Values(sqltext.List(settings))), ", ")
}

// outline returns all of a definition that matters to an insert.
func (d *definition) outline() string {
	lines := []string{Comparable(d.engineFull)}
	if d.engine == "MaterializedView" {
		lines = append(lines, d.query())
	}
	for _, c := range d.columns {
		lines = append(lines, strings.Join([]string{c.Name, c.Type, c.DefaultKind, c.DefaultExpression}, " "))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// Differences names the tables and views on an insert's way that another server lacks, adds or defines otherwise.
func (i Inspection) Differences(other Inspection) (names []string) {
	all := maps.Clone(i.outlines)
	maps.Copy(all, other.outlines)
	for name := range all {
		if i.outlines[name] != other.outlines[name] {
			names = append(names, Spell(name))
		}
	}
	slices.Sort(names)
	return names
}
