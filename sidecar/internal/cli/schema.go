package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"outrigger/protocol"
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
	settings := addSettings(command, "config")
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
		for _, mapping := range tenant.Mappings {
			if len(signals) > 0 && !slices.Contains(signals, mapping.Signal) {
				continue
			}
			statements := mapping.DDL(*serverVersion)
			if len(statements) == 0 {
				fmt.Fprintf(os.Stderr, "%q is a table of your own, so it has no statement here.\n", mapping.Table)
			}
			for _, statement := range statements {
				if _, err := fmt.Printf("%s;\n\n", statement); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return command
}
