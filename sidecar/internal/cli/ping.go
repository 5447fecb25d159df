package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	outrigger "outrigger/clients/go"
)

func newPing() *cobra.Command {
	command := &cobra.Command{
		Use:   "ping",
		Short: "Check that the sidecar answers",
		Long: `Exit with 0 if the sidecar answers on its socket, also when it is switched off
or ClickHouse is down, and otherwise with 1. It is meant for probes.`,
		Example: "  outrigger ping --timeout 1s",
	}
	settings := addSettings(command, "socket", "config")
	timeout := command.Flags().Duration("timeout", 2*time.Second, "the `TIME` to wait for the answer")
	command.RunE = func(command *cobra.Command, _ []string) error {
		socket, err := settings.socket()
		if err != nil {
			return err
		}
		client := outrigger.New(outrigger.Options{Socket: socket, Timeout: *timeout})
		defer client.Close(context.Background())
		if err := client.Ping(command.Context()); err != nil {
			return err
		}
		fmt.Println("ok")
		return nil
	}
	return command
}
