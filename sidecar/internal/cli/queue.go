package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
)

// A queueClient is the part of the client that the queue command uses.
type queueClient interface {
	Stats(ctx context.Context) (*protocol.Stats, error)
	Refused(ctx context.Context, action protocol.Action, ids ...string) ([]protocol.RefusedCall, error)
}

func newQueue() *cobra.Command {
	command := &cobra.Command{
		Use:   "queue [resend|discard ID...]",
		Short: "Show the queue, and resend or discard refused calls",
		Long: `Show the size and age of the queue on disk, and list the queued calls that were
refused for good. The sidecar keeps those until you decide: resend puts them
back in the queue, for when the cause is mended, and discard deletes them.`,
		Example: `  outrigger queue
  outrigger queue resend --all
  outrigger queue discard f53b0f7862d97906`,
		Args:      cobra.ArbitraryArgs,
		ValidArgs: []string{string(protocol.Resend), string(protocol.Discard)},
	}
	all := command.Flags().Bool("all", false, "resend or discard every refused call")
	settings := addSettings(command, "socket", "config")
	command.RunE = func(command *cobra.Command, args []string) error {
		action, ids, err := parseQueueArgs(args, *all)
		if err != nil {
			return err
		}
		socket, err := settings.socket()
		if err != nil {
			return err
		}
		client := outrigger.New(outrigger.Options{Socket: socket})
		defer client.Close(context.Background())
		if action == protocol.List {
			return showQueue(command.Context(), client, os.Stdout)
		}
		decision := newDecision(client, action)
		if *all {
			err = decision.applyToAll(command.Context())
		} else {
			err = decision.applyToNamed(command.Context(), ids)
		}
		fmt.Println(decision.summary())
		return err
	}
	return command
}

func parseQueueArgs(args []string, all bool) (action protocol.Action, ids []string, err error) {
	if len(args) == 0 && !all {
		return protocol.List, nil, nil
	}
	if len(args) == 0 || !slices.Contains([]protocol.Action{protocol.Resend, protocol.Discard}, protocol.Action(args[0])) {
		return "", nil, usageErrorf("write 'queue', 'queue resend' or 'queue discard'")
	}
	action, ids = protocol.Action(args[0]), args[1:]
	if all == (len(ids) > 0) {
		return "", nil, usageErrorf("%s takes either the IDs of refused calls or --all", action)
	}
	return action, ids, nil
}

func showQueue(ctx context.Context, client queueClient, out io.Writer) error {
	refused, err := client.Refused(ctx, protocol.List)
	if err != nil {
		return err
	}
	stats, err := client.Stats(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, queueLine(stats.Queue))
	if len(refused) == 0 {
		fmt.Fprintln(out, "Refused  none")
		return nil
	}
	kept := max(int(stats.Queue.Refused), len(refused))
	fmt.Fprintf(out, "Refused  %s\n\n", plural(kept, "call"))
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tTENANT\tTARGET\tKEY\tAGE\tSIZE\tERROR")
	for _, call := range refused {
		fmt.Fprintln(table, refusedRow(call))
	}
	if kept > len(refused) {
		fmt.Fprintf(table, "and %s\n", plural(kept-len(refused), "later call"))
	}
	return table.Flush()
}

// queueLine is what queue and top both say of the calls that wait.
func queueLine(queue protocol.QueueStats) string {
	waiting := "no calls"
	if queue.Calls > 0 {
		waiting = fmt.Sprintf("%s, the oldest %s old", plural(int(queue.Calls), "call"), age(queue.OldestMs))
	}
	return fmt.Sprintf("Queue    %s; %s of %s on disk", waiting, size(queue.Bytes), size(queue.MaxBytes))
}

func refusedRow(call protocol.RefusedCall) string {
	key := call.Key
	if call.Piece > 0 {
		key += fmt.Sprintf(" (piece %d)", call.Piece)
	}
	reason := fmt.Sprintf("%s: %s", call.Error.Code, call.Error.Message)
	if call.Error.Written > 0 {
		reason += fmt.Sprintf(" (%s stored)", plural(call.Error.Written, "row"))
	}
	cells := []string{
		call.ID, cmp.Or(call.Tenant, protocol.DefaultTenant), cmp.Or(call.Table, string(call.Signal)), key,
		age(time.Now().UnixMilli() - call.ReceivedAt), size(int64(call.Bytes)), reason,
	}
	for i, cell := range cells {
		cells[i] = printable(cell)
	}
	return strings.Join(cells, "\t")
}
