package config

import (
	"strings"
	"time"

	"outrigger/protocol"
)

// minMemoryBytes is the smallest budget that holds two full batches and a payload beside them.
const minMemoryBytes = 64 << 20

// A Scope says where in the file a setting may stand, besides the top level.
type Scope int

const (
	// ProcessScope settings stand at the top level alone.
	ProcessScope Scope = iota
	// DestinationScope settings may stand in a tenant, which does not inherit them.
	DestinationScope
	// TenantScope settings may stand in a tenant, which otherwise inherits them.
	TenantScope
	// TableScope settings are like TenantScope, and may also stand in a table.
	TableScope
)

// A Setting is one flag of serve, which is also a variable and a key of the file.
type Setting struct {
	Name string
	// Kind stands for the value in help text. It is empty for a switch.
	Kind string
	// Default is the value as a user would type it, or empty if Usage explains it.
	Default string
	Scope   Scope
	Usage   string

	// bind returns the function that parses text into the setting's field.
	bind func(*Config, *Tenant) setter
}

// Variable returns the name of the setting's environment variable.
func (s Setting) Variable() string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
}

type setter func(text string) error

func into[T any](field *T, parse func(string) (T, error)) setter {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

// Settings lists every setting, in the order of the help text.
var Settings = []Setting{
	{
		"socket", "PATH", protocol.DefaultSocket, ProcessScope, "the sidecar's Unix socket",
		func(c *Config, _ *Tenant) setter { return into(&c.Socket, parseSocket) },
	},
	{
		urlSetting, "URL", "", DestinationScope, "clickhouse://user:password@host:9000/db or http(s)://host:8123/db",
		func(_ *Config, t *Tenant) setter { return into(&t.ClickHouse.URL, verbatim) },
	},
	{
		fileSetting, "FILE", "", ProcessScope, "a YAML file of settings, tenants and mappings",
		func(c *Config, _ *Tenant) setter { return into(&c.File, verbatim) },
	},
	{
		"threads", "N", "", ProcessScope, "threads to work on; 0 switches the sidecar off (default: by the CPU quota)",
		func(c *Config, _ *Tenant) setter { return into(&c.Threads, parseThreads) },
	},
	{
		"memory", "SIZE", "", ProcessScope, "the memory budget (default: 3/4 of the container's limit, else 256MiB)",
		func(c *Config, _ *Tenant) setter { return into(&c.MemoryBytes, sizeFrom(minMemoryBytes)) },
	},
	{
		"state-dir", "DIR", "", ProcessScope, "where the ledger and unfinished batches are kept (default: SOCKET.state)",
		func(c *Config, _ *Tenant) setter { return into(&c.StateDir, verbatim) },
	},
	{
		"metrics", "ADDR", "", ProcessScope, "the address for /metrics, /healthz and /readyz, such as :9464",
		func(c *Config, _ *Tenant) setter { return into(&c.Metrics, parseAddress) },
	},
	{
		"profiling", "", "false", ProcessScope, "also serve /debug/pprof/ on the metrics address",
		func(c *Config, _ *Tenant) setter { return into(&c.Profiling, parseBool) },
	},
	{
		"log-level", "LEVEL", "info", ProcessScope, "debug, info, warn or error",
		func(c *Config, _ *Tenant) setter { return into(&c.LogLevel, parseLevel) },
	},
	{
		"grace", "TIME", "25s", ProcessScope, "how long the process may live after SIGTERM",
		func(c *Config, _ *Tenant) setter { return into(&c.Grace, durationFrom(0)) },
	},
	{
		"password-file", "FILE", "", DestinationScope, "the ClickHouse password, read for each new connection",
		func(_ *Config, t *Tenant) setter { return into(&t.ClickHouse.PasswordFile, verbatim) },
	},
	{
		"token-file", "FILE", "", DestinationScope, "a token (JWT) for ClickHouse in place of a password, read anew as it changes",
		func(_ *Config, t *Tenant) setter { return into(&t.ClickHouse.TokenFile, verbatim) },
	},
	{
		"ca-file", "FILE", "", DestinationScope, "PEM certificates of the authority that signed ClickHouse's",
		func(_ *Config, t *Tenant) setter { return into(&t.ClickHouse.CAFile, verbatim) },
	},
	{
		"cert-file", "FILE", "", DestinationScope, "a PEM client certificate for ClickHouse",
		func(_ *Config, t *Tenant) setter { return into(&t.ClickHouse.CertFile, verbatim) },
	},
	{
		"key-file", "FILE", "", DestinationScope, "the PEM key of the client certificate (default: in cert-file)",
		func(_ *Config, t *Tenant) setter { return into(&t.ClickHouse.KeyFile, verbatim) },
	},
	{
		"streamed-inserts", "", "true", TenantScope, "stream HTTP bodies; false sends a Content-Length, for strict proxies",
		func(_ *Config, t *Tenant) setter { return into(&t.ClickHouse.StreamedInserts, parseBool) },
	},
	{
		"max-inserts", "N", "4", TenantScope, "inserts that run at once on one server",
		func(_ *Config, t *Tenant) setter { return into(&t.MaxInserts, countFrom(1)) },
	},
	{
		"create-tables", "", "true", TenantScope, "create the built-in tables when they are missing",
		func(_ *Config, t *Tenant) setter { return into(&t.CreateTables, parseBool) },
	},
	{
		"memory-share", "SHARE", "", TenantScope, "the part of the budget that a tenant may hold (default: 1, or 0.5 if there are several)",
		func(_ *Config, t *Tenant) setter { return into(&t.MemoryShare, parseShare) },
	},
	{
		"batch-bytes", "SIZE", "", TableScope, "a cap on one insert (default: just under the table's Compact limit)",
		func(_ *Config, t *Tenant) setter { return into(&t.Batching.TargetBytes, parseBatchBytes) },
	},
	{
		"max-wait", "TIME", "5s", TableScope, "how long a row may wait for its batch to fill",
		func(_ *Config, t *Tenant) setter { return into(&t.Batching.MaxWait, durationFrom(time.Millisecond)) },
	},
	{
		"max-payload-bytes", "SIZE", "64MiB", ProcessScope, "the largest body, before and after inflation",
		func(c *Config, _ *Tenant) setter { return into(&c.MaxPayloadBytes, sizeFrom(1<<10)) },
	},
	{
		"max-rows", "N", "2000000", ProcessScope, "the most rows that one payload may become",
		func(c *Config, _ *Tenant) setter { return into(&c.MaxRows, countFrom(1)) },
	},
	{
		"max-output-bytes", "SIZE", "1GiB", ProcessScope, "the most bytes that one payload may become",
		func(c *Config, _ *Tenant) setter { return into(&c.MaxOutputBytes, sizeFrom(1<<10)) },
	},
	{
		"max-connections", "N", "256", ProcessScope, "the most connections to the socket",
		func(c *Config, _ *Tenant) setter { return into(&c.MaxConnections, countFrom(1)) },
	},
	{
		"max-tables", "N", "1024", ProcessScope, "the most tables open at once",
		func(c *Config, _ *Tenant) setter { return into(&c.MaxTables, countFrom(1)) },
	},
	{
		"key-window", "TIME", "1h", ProcessScope, "how long a key is remembered",
		func(c *Config, _ *Tenant) setter { return into(&c.KeyWindow, durationFrom(time.Millisecond)) },
	},
	{
		"max-keys", "N", "3200000", ProcessScope, "the most callers' keys remembered; the oldest go first",
		func(c *Config, _ *Tenant) setter { return into(&c.MaxKeys, countFrom(1)) },
	},
	{
		"max-spool-bytes", "SIZE", "1GiB", ProcessScope, "the most bytes of unfinished batches in the state directory",
		func(c *Config, _ *Tenant) setter { return into(&c.MaxSpoolBytes, sizeFrom(1<<10)) },
	},
	{
		"retry-for", "TIME", "10m", ProcessScope, "how long a batch that may have been written is retried",
		func(c *Config, _ *Tenant) setter { return into(&c.RetryFor, durationFrom(time.Millisecond)) },
	},
	{
		"idle-after", "TIME", "1m", ProcessScope, "how long an unused table or tenant keeps its buffers and connections",
		func(c *Config, _ *Tenant) setter { return into(&c.IdleAfter, durationFrom(time.Millisecond)) },
	},
}
