package protocol

// Names that Stats and the metrics give to what has none of its own.
const (
	// DefaultTenant takes the calls that name no tenant.
	DefaultTenant = "default"
	// OtherLabel stands for every name past a bound. No table, call or code is called that.
	OtherLabel = "(other)"
)

// Stats is the sidecar's state. Counters run from its start.
type Stats struct {
	Release     string `msgpack:"release"`
	PID         int    `msgpack:"pid"`
	UptimeMs    int64  `msgpack:"uptimeMs"`
	Threads     int    `msgpack:"threads"`
	Goroutines  int    `msgpack:"goroutines"`
	Connections int    `msgpack:"connections"`
	// CPUMicros is the user and system time of the process.
	CPUMicros         int64 `msgpack:"cpuMicros"`
	ResidentBytes     int64 `msgpack:"residentBytes"`
	MemoryBytes       int64 `msgpack:"memoryBytes"`
	MemoryBudgetBytes int64 `msgpack:"memoryBudgetBytes"`
	// Calls counts finished calls by type, and Errors the failed ones by code.
	Calls  map[string]int64 `msgpack:"calls"`
	Errors map[string]int64 `msgpack:"errors"`
	// Skipped counts the items that became no row, by reason.
	Skipped map[string]int64 `msgpack:"skipped"`
	Tables  []TableStats     `msgpack:"tables"`
	Queue   QueueStats       `msgpack:"queue,omitempty"`
}

// QueueStats describes the queued calls in the state directory.
type QueueStats struct {
	// Calls are waiting to be stored, and the oldest came OldestMs ago.
	Calls    int64 `msgpack:"calls,omitempty"`
	OldestMs int64 `msgpack:"oldestMs,omitempty"`
	// Bytes is the disk that they and the refused calls take, and MaxBytes the limit on that.
	Bytes    int64 `msgpack:"bytes,omitempty"`
	MaxBytes int64 `msgpack:"maxBytes,omitempty"`
	// Refused counts the calls that are kept because they cannot be stored.
	Refused int64 `msgpack:"refused,omitempty"`
	// These two count from the sidecar's start: calls that were refused, and calls that may be stored twice.
	RefusedTotal         int64 `msgpack:"refusedTotal,omitempty"`
	MaybeDuplicatedTotal int64 `msgpack:"maybeDuplicatedTotal,omitempty"`
}

// IsZero lets an empty QueueStats be left out of a frame.
func (s QueueStats) IsZero() bool { return s == QueueStats{} }

// TableStats counts the inserts into one table.
type TableStats struct {
	Tenant  string `msgpack:"tenant"`
	Table   string `msgpack:"table"`
	Rows    int64  `msgpack:"rows"`
	Bytes   int64  `msgpack:"bytes"`
	Batches int64  `msgpack:"batches"`
	// Fill is the last batch's size as a share of the table's Compact limit.
	Fill float64 `msgpack:"fill"`
	// CompactParts and WideParts are as the server reports them, which it does over TCP only.
	CompactParts int64 `msgpack:"compactParts"`
	WideParts    int64 `msgpack:"wideParts"`
	Retries      int64 `msgpack:"retries"`
	Errors       int64 `msgpack:"errors"`
}
