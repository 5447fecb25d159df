package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	outrigger "outrigger/clients/go"
)

const (
	// The screen is the terminal's second one, without a cursor or line wrapping.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	cursorHome  = "\x1b[H"
	clearBelow  = "\x1b[J"
	ctrlC       = 3

	statsTimeout = 2 * time.Second
)

func newTop() *cobra.Command {
	command := &cobra.Command{
		Use:   "top",
		Short: "Watch the sidecar's tables, live",
		Long: `Show the sidecar's load and queue, and each table's rate, batch fill, parts and
errors. Press q to leave. Into a pipe it prints one view, or --count of them.

Rates are averages over the last ten seconds; in the first view, since the
sidecar started. FILL is the last batch's size against the table's Compact
limit. ClickHouse reports COMPACT and WIDE parts over TCP only.`,
		Example: `  outrigger top
  outrigger top --count 60 --interval 10s > top.log`,
	}
	settings := addSettings(command, "socket", "config")
	interval := command.Flags().Duration("interval", time.Second, "the `TIME` between views")
	count := command.Flags().UintP("count", "n", 0, "print `N` views one below the other, and leave")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *interval < 10*time.Millisecond {
			return usageErrorf("--interval must be 10ms or more")
		}
		socket, err := settings.socket()
		if err != nil {
			return err
		}
		client := outrigger.New(outrigger.Options{Socket: socket, Timeout: statsTimeout})
		defer client.Close(context.Background())
		if *count == 0 && isTerminal(os.Stdout) {
			return watch(command.Context(), client, *interval)
		}
		return printViews(command.Context(), client, *interval, max(*count, 1))
	}
	return command
}

func printViews(ctx context.Context, client *outrigger.Client, interval time.Duration, count uint) error {
	var past history
	for i := range count {
		if i > 0 {
			time.Sleep(interval)
			fmt.Println()
		}
		stats, err := client.Stats(ctx)
		if err != nil {
			return err
		}
		width := 0
		if isTerminal(os.Stdout) {
			width, _ = terminalSize(os.Stdout)
		}
		fmt.Println(strings.Join(past.add(stats).lines(width, 0), "\n"))
	}
	return nil
}

// watch redraws the screen until the user leaves. It outlasts a restart of the sidecar.
func watch(ctx context.Context, client *outrigger.Client, interval time.Duration) error {
	if err := client.Ping(ctx); err != nil {
		return err
	}
	ctx, leave := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer leave()
	if cooked, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
		defer term.Restore(int(os.Stdin.Fd()), cooked) //nolint:errcheck // the terminal is gone
		go func() {
			awaitQuitKey()
			leave()
		}()
	}
	fmt.Print(enterScreen)
	defer fmt.Print(leaveScreen)
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)

	var past history
	for ticks := time.Tick(interval); ; {
		var lines []string
		width, height := terminalSize(os.Stdout)
		if stats, err := client.Stats(ctx); err != nil {
			lines = []string{"Waiting for the sidecar. Press q to leave.", printable(err.Error())}
		} else {
			lines = past.add(stats).lines(width, height)
		}
		var screen strings.Builder
		for _, line := range lines[:min(len(lines), height-1)] {
			fmt.Fprintf(&screen, "%s%.*s\r\n", clearToLineEnd, width, line)
		}
		fmt.Print(cursorHome, screen.String(), clearBelow)
		select {
		case <-ticks:
		case <-resized:
		case <-ctx.Done():
			return nil
		}
	}
}

func awaitQuitKey() {
	for keys := bufio.NewReader(os.Stdin); ; {
		if key, err := keys.ReadByte(); err != nil || key == 'q' || key == 'Q' || key == ctrlC {
			return
		}
	}
}
