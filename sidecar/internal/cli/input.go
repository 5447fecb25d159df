package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"outrigger/protocol"
	"outrigger/sidecar/internal/cli/otlpfile"
)

const (
	stdinName = "-"
	inputHelp = `A file is protobuf or OTLP/JSON, plain or compressed, with one request or many,
as the Collector's file exporter writes them. A file named - is standard input.
The signal comes from --signal, the JSON itself, or the file's name.`
)

// otlpFlags are the flags that send and decode share.
type otlpFlags struct {
	signal    protocol.Signal
	encoding  string
	tenant    string
	constants pairsFlag
}

func addOTLPFlags(command *cobra.Command) *otlpFlags {
	f := &otlpFlags{constants: pairsFlag{}}
	flags := command.Flags()
	flags.Var((*signalFlag)(&f.signal), "signal", "traces, logs, metrics or profiles")
	flags.StringVar(&f.encoding, "encoding", "", "the `NAME` of a compression that has no magic number: deflate or snappy")
	flags.StringVar(&f.tenant, "tenant", "", "the `NAME` of a tenant in the config file")
	flags.Var(f.constants, "constant", "a per-call value for a mapping; may be repeated")
	complete(command, "signal", signalNames()...)
	complete(command, "encoding", "deflate", "snappy")
	return f
}

func (f *otlpFlags) fileOptions(name string, maxPayloadBytes int) otlpfile.Options {
	return otlpfile.Options{Name: name, Signal: f.signal, Encoding: f.encoding, MaxPayloadBytes: maxPayloadBytes}
}

// inputNames returns the files to read, which is standard input if none is named and it is not a terminal.
func inputNames(args []string) ([]string, error) {
	switch {
	case len(args) > 0:
		return args, nil
	case isTerminal(os.Stdin):
		return nil, usageErrorf("name a file, or pipe one in")
	}
	return []string{stdinName}, nil
}

func openInput(name string) (io.ReadCloser, error) {
	if name == stdinName {
		return io.NopCloser(os.Stdin), nil
	}
	file, err := os.Open(name)
	return file, errors.Unwrap(err) // the caller names the file
}

// locate names a file, and a place in it if there is one.
func locate(name, place string) string {
	if name == stdinName {
		name = "standard input"
	}
	if place != "" {
		name += ", " + place
	}
	return printable(name)
}

func signalNames() (names []string) {
	for _, signal := range protocol.Signals {
		names = append(names, string(signal))
	}
	return names
}

type signalFlag protocol.Signal

func (f *signalFlag) String() string { return string(*f) }
func (f *signalFlag) Type() string   { return "SIGNAL" }

func (f *signalFlag) Set(text string) error {
	name := strings.TrimSuffix(strings.ToLower(text), "s") + "s"
	if !slices.Contains(signalNames(), name) {
		return errors.New("a signal is traces, logs, metrics or profiles")
	}
	*f = signalFlag(name)
	return nil
}

// A pairsFlag collects NAME=VALUE pairs. A value may hold commas and quotes, unlike in pflag's own.
type pairsFlag map[string]string

func (f pairsFlag) String() string { return "" }
func (f pairsFlag) Type() string   { return "NAME=VALUE" }

func (f pairsFlag) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" {
		return fmt.Errorf("write it as %s", f.Type())
	}
	f[name] = value
	return nil
}
