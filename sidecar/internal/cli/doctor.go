package cli

import (
	"os"

	"github.com/spf13/cobra"

	"outrigger/sidecar/internal/cli/doctor"
	"outrigger/sidecar/internal/config"
)

func newDoctor() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the set-up, and say how to fix it",
		Long: `Check the socket, the limits, the queue, ClickHouse, its grants, schemas,
deduplication and part limits, and print the fix for each finding. It takes the
settings of serve, changes nothing, and exits with 1 if something is broken.`,
		Example: `  outrigger doctor --clickhouse clickhouse://localhost:9000/otel
  kubectl exec my-pod -c outrigger -- /outrigger doctor`,
	}
	settings := addSettings(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		_, cfg, err := config.Start(settings) // a bad file or URL is one of the findings
		if err == nil && !doctor.Run(command.Context(), cfg, os.Stdout) {
			return errReported
		}
		return err
	}
	return command
}
