// Package cli is the outrigger command: the sidecar, and the tools that go with it.
package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// version is set by the linker, with -X.
var version = "dev"

// errReported fails a command that has already said why.
var errReported = errors.New("failed")

// A usageError is a mistake on the command line.
type usageError struct{ error }

// Run runs the command line, and returns the exit status.
func Run() int {
	// The variable is a host's kill switch. A probe that shares the host's environment must still work.
	_ = os.Unsetenv("OUTRIGGER_DISABLED")

	command, err := newRoot().ExecuteC()
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		// A mistyped flag or command is quoted back, and may be a URL.
		fmt.Fprintln(os.Stderr, "outrigger:", regexp.MustCompile(`://.*@|(?i:password=)\S*`).ReplaceAllString(err.Error(), "[hidden]"))
	}
	if _, misused := errors.AsType[usageError](err); misused || !command.HasParent() {
		fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
		return 2
	}
	return 1
}

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "outrigger",
		Long: `Outrigger is a sidecar that takes OTLP payloads and JSON rows over a Unix
socket, and decodes them or batches them into ClickHouse.`,
		Example: `  export OUTRIGGER_SOCKET=/tmp/outrigger.sock
  outrigger serve --clickhouse clickhouse://localhost:9000/otel &
  outrigger send traces.pb logs.json
  outrigger top`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newServe(), newSend(), newDecode(), newSchema(), newDoctor(), newTop(), newQueue(), newPing(), newVersion())
	root.SetUsageFunc(printUsage)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	for _, command := range root.Commands() {
		command.Flags().SortFlags = false
		if command.Args == nil {
			command.Args, command.ValidArgsFunction = flagsOnly, cobra.NoFileCompletions
		}
	}
	return root
}

// printUsage fits 80 columns. It is no template, because text/template stops the linker from
// dropping unused methods, which the idle sidecar would pay for in resident memory.
func printUsage(command *cobra.Command) error {
	out, use := command.OutOrStderr(), command.UseLine()
	if command.HasAvailableSubCommands() {
		use = command.CommandPath() + " COMMAND [flags]"
	}
	fmt.Fprintf(out, "Usage:\n  %s\n", use)
	if command.HasAvailableSubCommands() {
		fmt.Fprint(out, "\nCommands:\n")
		for _, sub := range command.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(out, "  %-11s %s\n", sub.Name(), sub.Short)
			}
		}
	}
	if command.HasExample() {
		fmt.Fprintf(out, "\nExamples:\n%s\n", command.Example)
	}
	_, err := fmt.Fprintf(out, "\nFlags:\n%s", command.LocalFlags().FlagUsagesWrapped(80))
	return err
}

func flagsOnly(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageErrorf("%s takes flags only; a switch is turned off as --name=false", command.Name())
	}
	return nil
}

func usageErrorf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Run:   func(*cobra.Command, []string) { fmt.Println("outrigger", version) },
	}
}
