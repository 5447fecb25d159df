package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"outrigger/protocol"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/clickhouse/sqltext"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/rows/builtin"
)

func newSchema() *cobra.Command {
	command := &cobra.Command{
		Use:   "schema [SIGNAL...]",
		Short: "Print the SQL that creates the built-in tables",
		Long: `Print the statements that create the built-in tables, with the names and options
of the config file. The sidecar runs them itself unless --create-tables=false.`,
		Example: `  outrigger schema | clickhouse-client --database otel
  outrigger schema traces logs --server-version 25.8`,
		Args:      cobra.ArbitraryArgs,
		ValidArgs: signalNames(),
	}
	settings := addSettings(command, "config", "clickhouse")
	tenantName := command.Flags().String("tenant", "", "the `NAME` of a tenant in the config file")
	serverVersion := command.Flags().String("server-version", "", "the `VERSION` of ClickHouse to write for (default: the newest)")
	command.RunE = func(_ *cobra.Command, args []string) error {
		signals := make([]protocol.Signal, len(args))
		for i, arg := range args {
			if err := (*signalFlag)(&signals[i]).Set(arg); err != nil {
				return usageErrorf("%q: %w", arg, err)
			}
		}
		if _, err := fmt.Sscanf(*serverVersion, "%d.%d", new(int), new(int)); err != nil && *serverVersion != "" {
			return usageErrorf("--server-version needs a year and a month, such as 25.8")
		}
		_, tenant, err := settings.tenant(*tenantName)
		if err != nil {
			return err
		}
		for _, statement := range schemaStatements(tenant, signals, *serverVersion) {
			if _, err := fmt.Printf("%s;\n\n", statement); err != nil {
				return err
			}
		}
		return nil
	}
	return command
}

// schemaStatements returns those of some signals, or of all. On a cluster they name the URL's database, and
// begin by creating it, since the other servers may lack it.
func schemaStatements(tenant config.Tenant, signals []protocol.Signal, version string) (statements []string) {
	database := clickhouse.DatabaseOf(tenant.ClickHouse.URL)
	for _, m := range tenant.Mappings {
		if len(signals) > 0 && !slices.Contains(signals, m.Signal) {
			continue
		}
		creation := builtin.CreationOf(m)
		if creation == nil {
			fmt.Fprintf(os.Stderr, "%q is a table of your own, so it has no statement here.\n", m.Table)
			continue
		}
		if creation.Cluster != "" && database != "" {
			m.Table = sqltext.ParseTableName(m.Table).In(database).String()
			if statements == nil {
				statements = append(statements, builtin.CreateDatabase(database, creation.Cluster))
			}
		}
		statements = append(statements, m.DDL(version)...)
	}
	return statements
}
