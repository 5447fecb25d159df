package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"outrigger/protocol"
	"outrigger/protocol/tape"
	"outrigger/sidecar/internal/cli/otlpfile"
	"outrigger/sidecar/internal/clickhouse"
	"outrigger/sidecar/internal/config"
	"outrigger/sidecar/internal/memory"
	"outrigger/sidecar/internal/rows/mapping"
	"outrigger/sidecar/internal/write"
)

const describeTimeout = 10 * time.Second

// A decoder prints OTLP files as the decode and rows calls would return them.
type decoder struct {
	flags        *otlpFlags
	rows, pretty bool
	config       config.Config
	destination  config.Tenant
	plans        map[protocol.Signal]*mapping.Plan
}

func newDecode() *cobra.Command {
	command := &cobra.Command{
		Use:   "decode FILE...",
		Short: "Print an OTLP file as a tree or as rows",
		Long: `Print each request of an OTLP file as JSON: the tree that the decode call
returns or, with --rows, the rows that insert would write, by table. Into a pipe
it prints one line for each request. It needs no sidecar, and asks ClickHouse
only for the columns of tables that a mapping of your own writes to.

` + inputHelp,
		Example: `  outrigger decode traces.pb
  outrigger decode --rows logs.json.gz | jq -r '.otel_logs[].Body'
  outrigger decode --rows --config outrigger.yaml --constant project=7 spans.pb`,
		Args: cobra.ArbitraryArgs,
	}
	d := &decoder{plans: map[protocol.Signal]*mapping.Plan{}}
	command.Flags().BoolVar(&d.rows, "rows", false, "print rows instead of the tree")
	command.Flags().BoolVar(&d.pretty, "pretty", false, "indent the JSON (default: on a terminal)")
	d.flags = addOTLPFlags(command)
	settings := addSettings(command, "config", "clickhouse", "max-payload-bytes", "max-rows", "max-output-bytes")
	command.RunE = func(command *cobra.Command, args []string) error {
		names, err := inputNames(args)
		if err != nil {
			return err
		}
		d.config, d.destination, err = settings.tenant(d.flags.tenant)
		if err != nil {
			return err
		}
		if !command.Flags().Changed("pretty") {
			d.pretty = isTerminal(os.Stdout)
		}
		for _, name := range names {
			if place, err := d.printFile(name); err != nil {
				return fmt.Errorf("%s: %w", locate(name, place), err)
			}
		}
		return nil
	}
	return command
}

func (d *decoder) printFile(name string) (failedAt string, err error) {
	file, err := openInput(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	for request, err := range otlpfile.Requests(file, d.flags.fileOptions(name, d.config.MaxPayloadBytes)) {
		if err == nil {
			err = d.print(name, request)
		}
		if err != nil {
			return request.Place, err
		}
	}
	return "", nil
}

func (d *decoder) print(name string, request otlpfile.Request) error {
	account := memory.Unlimited()
	defer account.Close()
	var chunks [][]byte
	var err error
	if d.rows {
		chunks, err = d.mapRows(name, request, account)
	} else {
		chunks, err = request.Payload().Tree(account, d.config.MaxPayloadBytes, d.config.MaxTreeBytes())
	}
	if err != nil {
		return err
	}
	text := &bytes.Buffer{}
	if err := tape.WriteJSON(text, bytes.Join(chunks, nil)); err != nil {
		return err
	}
	if d.pretty {
		compact := text.Bytes()
		text = &bytes.Buffer{}
		if err := json.Indent(text, compact, "", "  "); err != nil {
			return err
		}
	}
	text.WriteByte('\n')
	_, err = text.WriteTo(os.Stdout)
	return err
}

func (d *decoder) mapRows(name string, request otlpfile.Request, account *memory.Account) ([][]byte, error) {
	plan, err := d.plan(request.Signal)
	if err != nil {
		return nil, err
	}
	wire, err := request.Payload().Wire(account, d.config.MaxPayloadBytes)
	if err != nil {
		return nil, err
	}
	output, err := plan.Map(wire, account, mapping.Input{
		Constants: d.flags.constants, ReceivedAt: time.Now(), MaxRows: d.config.MaxRows, MaxOutputBytes: d.config.MaxOutputBytes,
	})
	if err != nil {
		return nil, err
	}
	for reason, items := range output.Skipped {
		fmt.Fprintf(os.Stderr, "%s: skipped %s (%s)\n", locate(name, request.Place), plural(items, "item"), reason)
	}
	return mapping.Rows(output.Segments, account, d.config.MaxOutputBytes)
}

func (d *decoder) plan(signal protocol.Signal) (*mapping.Plan, error) {
	if plan := d.plans[signal]; plan != nil {
		return plan, nil
	}
	tables, err := d.tables(signal)
	if err != nil {
		return nil, err
	}
	d.plans[signal], err = mapping.Compile(signal, tables)
	return d.plans[signal], err
}

func (d *decoder) tables(signal protocol.Signal) ([]mapping.Table, error) {
	resolver := write.Resolver{Tenant: d.destination, Builtin: write.Assume}
	if d.destination.ClickHouse.URL != "" {
		pool := clickhouse.NewPool()
		defer pool.Close()
		server, err := write.Connect(d.destination.ClickHouse, pool)
		if err != nil {
			return nil, err
		}
		resolver.Server = server
	}
	ctx, cancel := context.WithTimeout(context.Background(), describeTimeout)
	defer cancel()
	return resolver.Tables(ctx, signal)
}
