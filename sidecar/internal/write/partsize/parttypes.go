package partsize

import (
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/schema"
)

// WithPartTypes adds the parts of replicated tables to a report's Compact and Wide counts. The server
// names no type for those, so it is inferred from their sizes. size is zero if nothing was predicted.
func WithPartTypes(report clickhouse.Report, table *schema.Schema, size Size) clickhouse.Report {
	untyped := report.Parts - report.Duplicates - report.CompactParts - report.WideParts
	if !table.HasReplicated() || untyped <= 0 {
		return report
	}
	wide := min(max(wideParts(report, table, size)-report.WideParts, 0), untyped)
	report.WideParts += wide
	report.CompactParts += untyped - wide
	return report
}

// wideParts is exact for an insert of one part. Of several, the server gives only the sums, so they are
// taken to be alike, except that a table's own part is told from those of its views by its predicted size.
func wideParts(report clickhouse.Report, table *schema.Schema, size Size) (wide int) {
	isWide := func(p part) bool {
		return !table.AlwaysCompact && p.bytes >= table.WideBytes && p.rows >= table.WideRows
	}
	rest, count := part{bytes: report.Bytes, rows: report.Rows}, report.Parts
	if table.HasViews && !table.KeepsNoRows && size.Rows > 0 && count > 1 {
		own := part{bytes: min(size.Bytes(), rest.bytes), rows: size.Rows}
		if isWide(own) {
			wide++
		}
		rest = part{bytes: rest.bytes - own.bytes, rows: rest.rows - own.rows}
		count--
	}
	if isWide(part{bytes: rest.bytes / count, rows: rest.rows / count}) {
		wide += count
	}
	return wide
}
