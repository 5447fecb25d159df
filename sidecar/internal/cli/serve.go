package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"outrigger/sidecar/internal/app"
	"outrigger/sidecar/internal/app/quietlog"
	"outrigger/sidecar/internal/config"
)

func newServe() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the sidecar",
		Long: `Run the sidecar. Without --clickhouse it serves the decode and rows calls only.

Each flag is also a variable (--max-wait is OUTRIGGER_MAX_WAIT) and a key of the
YAML file. A flag beats a variable, which beats the file. A fault in the file or
in a URL does not stop it: it logs the fault, and uses the last good settings.

After SIGTERM it serves connected hosts until they close or --grace nears its
end, writes what it took, and exits. A second signal hurries it.`,
		Example: `  outrigger serve --socket /tmp/outrigger.sock \
      --clickhouse clickhouse://localhost:9000/otel
  outrigger serve --config outrigger.yaml --metrics :9464`,
	}
	settings := addSettings(command)
	command.RunE = func(command *cobra.Command, _ []string) error { return serve(command.Context(), settings) }
	return command
}

func serve(ctx context.Context, settings settingFlags) error {
	live, cfg, err := config.Start(settings)
	if err != nil {
		return err
	}
	var level slog.LevelVar
	if err := level.UnmarshalText([]byte(cfg.LogLevel)); err != nil {
		return err
	}
	log := newLogger(&level)
	for name, nearest := range config.StrayVariables() {
		log.Warn("a variable is not a setting, and is ignored", "variable", name, "nearest", nearest)
	}

	// A log collector that goes away must not take the sidecar with it.
	signal.Ignore(syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	hurry := make(chan struct{})
	go func() {
		<-signals
		stop()
		<-signals
		close(hurry)
	}()
	err = app.Serve(ctx, app.Options{Config: cfg, Live: live, Release: version, Hurry: hurry, Log: log, LogLevel: &level})
	if err != nil && cfg.Fault != nil {
		// The fault may be why the socket or the state directory is the wrong one.
		return fmt.Errorf("%w; the settings have a fault: %w", err, cfg.Fault)
	}
	return err
}

func newLogger(level slog.Leveler) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewJSONHandler(os.Stderr, options)
	if isTerminal(os.Stderr) {
		handler = slog.NewTextHandler(os.Stderr, options)
	}
	return slog.New(quietlog.New(handler))
}
