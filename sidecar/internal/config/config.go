// Package config reads the sidecar's settings from flags, variables and a YAML file.
package config

import (
	"time"

	"outrigger/protocol/tape"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/rows/mapping"
)

// Config is every setting, validated and with its default filled in.
type Config struct {
	// File is the path of the YAML file, or empty.
	File     string
	Socket   string
	StateDir string
	// Metrics is the address for metrics and health, or empty.
	Metrics   string
	Profiling bool
	LogLevel  string
	// Threads is nil when it should follow the CPUs, and 0 when the sidecar is switched off.
	Threads *int
	// MemoryBytes is 0 when it should follow the container's limit.
	MemoryBytes int
	// Grace is how long the process may live after SIGTERM.
	Grace time.Duration

	MaxPayloadBytes int
	// MaxRows and MaxOutputBytes bound what one payload may become.
	MaxRows        int
	MaxOutputBytes int
	MaxConnections int
	MaxTables      int

	// The ledger remembers a caller's key for KeyWindow, or until MaxKeys newer ones have come or their memory is spent.
	KeyWindow time.Duration
	MaxKeys   int
	// MaxSpoolBytes bounds the frozen batches in the state directory.
	MaxSpoolBytes int
	// RetryFor is how long a batch that may have been written is retried.
	RetryFor time.Duration
	// IdleAfter is how long an unused table or tenant keeps its buffers and connections.
	IdleAfter time.Duration

	// Tenants has the default destination under the empty name. A named tenant inherits the
	// default's settings, but never its address or credentials.
	Tenants map[string]Tenant
	// Fault is what is wrong with the file or a URL, or nil. With a fault, Tenants has the last good
	// settings, and lacks each tenant that has none, which may be the default one. It holds no password.
	Fault error
}

// MaxTreeBytes bounds the tape of a decoded tree.
func (c *Config) MaxTreeBytes() int { return min(tape.Expansion*c.MaxPayloadBytes, c.MaxOutputBytes) }

// A Tenant is a destination and the way rows are batched for it.
type Tenant struct {
	ClickHouse clickhouse.Options
	// MaxInserts bounds the inserts that run at once on one server.
	MaxInserts int
	// CreateTables allows the built-in tables to be created when they are missing.
	CreateTables bool
	// MemoryShare is the part of the budget that this tenant's batches may hold, above 0 and up to 1.
	MemoryShare float64
	Batching    Batching
	// Tables overrides Batching by table name, with every field filled in.
	Tables         map[string]Batching
	InsertSettings InsertSettings
	// Mappings say which tables the OTLP signals go to, and what fills their columns.
	Mappings []mapping.Mapping
}

// Batching says when a batch leaves.
type Batching struct {
	// TargetBytes caps a batch below the table's own Compact limit. 0 sets no further cap.
	TargetBytes int
	MaxWait     time.Duration
}
