package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/catalog"
	"outrigger/sidecar/internal/clickhouse/schema"
)

// A sighting is a table as one address has it. Its Schema is nil if it could not be read there.
type sighting struct {
	catalog.Inspection
	address string
	// err is why it could not be read, or takes no insert.
	err error
}

// survey looks at a table at each address that answers.
func (d *destination) survey(ctx context.Context, table string) []sighting {
	sightings := make([]sighting, len(d.addresses))
	for i, address := range d.addresses {
		limited, cancel := context.WithTimeout(ctx, tablePatience)
		s := sighting{address: address}
		s.Inspection, s.err = catalog.New(d.client.At(address)).Inspect(limited, table)
		if s.err == nil {
			s.err = d.client.InsertNothing(limited, address, table)
		}
		cancel()
		sightings[i] = s
	}
	return sightings
}

// checkRefusals reports the addresses at which a table takes no insert.
func (d *destination) checkRefusals(table string, sightings []sighting) {
	someWorks := slices.ContainsFunc(sightings, func(s sighting) bool { return s.err == nil })
	for _, s := range sightings {
		if s.err == nil {
			continue
		}
		reason := strings.TrimPrefix(sentence(s.err), "table "+table+": ")
		differs := func(other sighting) bool { return other.err == nil || other.err.Error() != s.err.Error() }
		failure, _ := errors.AsType[*clickhouse.Error](s.err)
		switch {
		case !slices.ContainsFunc(sightings, differs):
			d.report.fail(d.tableFix(table, s.err), "%s: %s", table, reason)
		case someWorks && clickhouse.IsMissingTable(s.err):
			d.report.warn(advise("create it there as a replica of the others, or take that address out of the URL."),
				"%s is missing at %s, so inserts cannot fail over to it.", table, s.address)
		case someWorks && failure != nil && failure.Cause == clickhouse.Transient:
			d.report.warn(d.tableFix(table, s.err), "%s at %s: %s Inserts go to another address.", table, s.address, reason)
		default:
			d.report.fail(d.tableFix(table, s.err), "%s at %s: %s", table, s.address, reason)
		}
	}
}

// checkAlike compares each address with the first. A batch is made for one of them, and may be sent to any.
func (d *destination) checkAlike(table string, seen []sighting) {
	first := seen[0]
	for _, other := range seen[1:] {
		align := advise("compare SHOW CREATE TABLE at both, and alter one to match; or take it out of the URL.")
		columns := slices.Concat(columnsOnlyIn(first.Schema, other.Schema), columnsOnlyIn(other.Schema, first.Schema))
		slices.Sort(columns)
		differences := first.Differences(other.Inspection)
		switch {
		case len(columns) > 0:
			d.report.fail(align, "%s has other columns at %s than at %s, so inserts can fail after a failover: %s.",
				table, other.address, first.address, strings.Join(slices.Compact(columns), ", "))
		case len(differences) > 0:
			d.report.warn(align, "%s: %s and %s differ in the definition of %s, so what becomes of a row depends on the address.",
				table, first.address, other.address, strings.Join(differences, ", "))
		}
	}
}

func columnsOnlyIn(table, other *schema.Schema) (names []string) {
	for _, c := range table.Columns {
		if twin := other.Column(c.Name); twin == nil || twin.Type != c.Type {
			names = append(names, c.Name)
		}
	}
	return names
}
