package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/cli/otlpfile"
	"outrigger/sidecar/internal/config"
)

// maxUnreported bounds the calls that wait for a receipt, above what fills any batch.
const maxUnreported = 1 << 16

// A sender hands files to the sidecar in one goroutine and reports their receipts in another.
type sender struct {
	flags           *otlpFlags
	table, key      string
	rows            outrigger.RowsOptions
	maxPayloadBytes int

	client   *outrigger.Client
	progress *progress
	outcomes chan outcome
	// halted is set by a failure that the next file would meet too.
	halted atomic.Bool
}

// An outcome is a call, a failure to make one, or with neither the end of a file.
type outcome struct {
	name, place string
	pending     *outrigger.Pending
	err         error
}

func newSend() *cobra.Command {
	command := &cobra.Command{
		Use:   "send FILE...",
		Short: "Insert OTLP files or JSON lines through the sidecar",
		Long: `Hand files to the running sidecar, and wait until ClickHouse holds their rows.
They are OTLP requests or, with --table, JSON lines for that table.

` + inputHelp,
		Example: `  outrigger send traces-*.pb logs.json.gz
  outrigger send --signal metrics < export.bin
  outrigger send --table events --skip-bad-rows events.jsonl
  outrigger send --key backfill-1 *.json   # a second run writes nothing twice`,
		Args: cobra.ArbitraryArgs,
	}
	s := &sender{flags: addOTLPFlags(command), rows: outrigger.RowsOptions{Settings: map[string]string{}}}
	flags := command.Flags()
	flags.StringVar(&s.table, "table", "", "insert JSON lines into the table `NAME`")
	flags.StringSliceVar(&s.rows.Columns, "columns", nil, "the `NAMES` of the values, if the lines are arrays")
	flags.Var(pairsFlag(s.rows.Settings), "setting", "a ClickHouse setting for --table; may be repeated")
	flags.BoolVar(&s.rows.SkipBadRows, "skip-bad-rows", false, "list the lines or items that are refused, and land the rest")
	flags.StringVar((*string)(&s.rows.Ack), "ack", string(protocol.Stored), "wait until the rows are in this `STATE`: stored, or queued on the sidecar's disk")
	complete(command, "ack", string(protocol.Stored), string(protocol.Queued))
	flags.StringVar(&s.key, "key", "", "make the keys from `TEXT` and the file names, so that the command can be repeated")
	timeout := flags.Duration("timeout", 30*time.Second, "the `TIME` that each call may take")
	settings := addSettings(command, "socket", "config", "max-payload-bytes")

	command.RunE = func(command *cobra.Command, args []string) error {
		for flag, forTable := range map[string]bool{"columns": true, "setting": true, "signal": false, "constant": false} {
			if flags.Changed(flag) && forTable != (s.table != "") {
				return usageErrorf("--%s %s --table", flag, map[bool]string{true: "needs", false: "does not go with"}[forTable])
			}
		}
		if s.rows.Ack != protocol.Stored && s.rows.Ack != protocol.Queued {
			return usageErrorf("--ack is stored or queued")
		}
		names, err := inputNames(args)
		if err != nil {
			return err
		}
		cfg, err := config.Load(settings)
		if err != nil {
			return err
		}
		for i, column := range s.rows.Columns {
			s.rows.Columns[i] = strings.TrimSpace(column)
		}
		s.maxPayloadBytes = cfg.MaxPayloadBytes
		s.client = outrigger.New(outrigger.Options{Socket: cfg.Socket, Timeout: *timeout})
		return s.run(command.Context(), names)
	}
	return command
}

func (s *sender) run(ctx context.Context, names []string) error {
	if err := s.client.Ping(ctx); err != nil {
		return fmt.Errorf("%w; start it with 'outrigger serve', or name its socket with --socket", err)
	}
	s.progress = startProgress(names)
	s.outcomes = make(chan outcome, maxUnreported)
	var sending sync.WaitGroup
	sending.Go(func() {
		defer close(s.outcomes)
		for _, name := range names {
			if err := s.sendFile(ctx, name); err != nil {
				s.outcomes <- outcome{name: name, err: err}
			}
			s.outcomes <- outcome{name: name}
		}
		_ = s.client.Close(ctx) // each call reports its own failure
	})
	defer sending.Wait()
	return s.report(ctx, len(names))
}

func (s *sender) sendFile(ctx context.Context, name string) error {
	if s.halted.Load() {
		return errHalted
	}
	file, err := openInput(name)
	if err != nil {
		return err
	}
	defer file.Close()
	input, options := io.TeeReader(file, s.progress), s.flags.fileOptions(name, s.maxPayloadBytes)

	if s.table != "" {
		plain, err := otlpfile.Open(input, options)
		if err != nil {
			return err
		}
		defer plain.Close()
		lines := otlpfile.OnlyUTF8(plain)
		if len(s.rows.Columns) == 0 {
			lines = otlpfile.AsLines(lines)
		}
		s.rows.Tenant, s.rows.Key = s.flags.tenant, s.keyFor(name, 0)
		pending, err := s.client.InsertRows(ctx, s.table, outrigger.Reader(lines), s.rows)
		s.enqueue(outcome{name, "", pending, err})
		return nil
	}

	index := 0
	for request, err := range otlpfile.Requests(input, options) {
		if s.halted.Load() {
			return errHalted
		}
		if index == 0 && errors.Is(err, otlpfile.ErrNotOTLP) {
			return fmt.Errorf("%w; rows for a table need --table", err)
		}
		var pending *outrigger.Pending
		if err == nil {
			payload := outrigger.Payload{Signal: request.Signal, Body: request.Body}
			if request.JSON {
				payload.ContentType = "json"
			}
			pending, err = s.client.Insert(ctx, payload, outrigger.InsertOptions{
				Key: s.keyFor(name, index), Tenant: s.flags.tenant, Constants: s.flags.constants,
				Ack: s.rows.Ack, SkipBadRows: s.rows.SkipBadRows,
			})
		}
		s.enqueue(outcome{name, request.Place, pending, err})
		index++
	}
	return nil
}

func (s *sender) enqueue(o outcome) {
	s.haltAt(o.err)
	s.outcomes <- o
}

func (s *sender) haltAt(err error) {
	if outrigger.CodeOf(err).Retryable() {
		s.halted.Store(true)
	}
}

func (s *sender) keyFor(name string, index int) string {
	if s.key == "" {
		return ""
	}
	return fmt.Sprintf("%s:%s:%d", s.key, name, index)
}

// placeOf names a skipped row by its number, and a skipped item by its request and its path there.
func placeOf(rejection protocol.Rejection, request string) string {
	switch {
	case rejection.Path == "":
		return fmt.Sprint("row ", rejection.Index+1)
	case request == "":
		return rejection.Path
	}
	return request + ", " + rejection.Path
}

// report prints a line for each file as its receipts arrive, and the faults on standard error.
func (s *sender) report(ctx context.Context, files int) error {
	began := time.Now()
	var file, total tally
	for o := range s.outcomes {
		if o.pending == nil && o.err == nil {
			if file != (tally{failures: 1}) { // else its error has said it all
				s.progress.printf(os.Stdout, "%s: %s\n", locate(o.name, ""), file)
			}
			file = tally{}
			continue
		}
		var receipt outrigger.Receipt
		if o.pending != nil {
			receipt, o.err = o.pending.Wait(ctx)
			s.haltAt(o.err)
		}
		file.add(receipt, o.err)
		total.add(receipt, o.err)
		s.progress.rows.Store(int64(total.rows))
		for _, rejection := range receipt.Rejected {
			s.progress.printf(os.Stderr, "%s: skipped: %s\n", locate(o.name, placeOf(rejection, o.place)), printable(rejection.Message))
		}
		if o.err != nil {
			s.progress.printf(os.Stderr, "outrigger: %s: %s\n", locate(o.name, o.place), printable(o.err.Error()))
		}
	}
	s.progress.stop()
	if files > 1 {
		fmt.Printf("%d files in %.1f s: %s\n", files, time.Since(began).Seconds(), total)
	}
	if total.failures > 0 {
		return errReported
	}
	return nil
}
