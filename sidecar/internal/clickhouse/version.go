package clickhouse

import "fmt"

// OldestVersion is the oldest ClickHouse that we promise to work with.
const OldestVersion = "24.8"

// IsBefore reports whether a server's version, such as "25.8.4.13", is older than a release, such as "24.7".
// A version that cannot be read counts as new.
func IsBefore(version, release string) bool {
	var year, month, releaseYear, releaseMonth int
	if _, err := fmt.Sscanf(version, "%d.%d", &year, &month); err != nil {
		return false
	}
	_, _ = fmt.Sscanf(release, "%d.%d", &releaseYear, &releaseMonth)
	return year < releaseYear || year == releaseYear && month < releaseMonth
}

// DropsSecondView reports whether a server gives all views of one insert the same token. If two of them
// write to one deduplicating table, that table then drops the rows of the second as a repeat.
func DropsSecondView(version string) bool { return IsBefore(version, "24.7") }
