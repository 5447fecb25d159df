package cli

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"outrigger/sidecar/internal/testkit/proc"
)

// asCommand makes the test binary act as the command, so that the tests never run a stale build.
const asCommand = "RUN_AS_OUTRIGGER"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(Run())
	}
	m.Run()
}

// A shell is a directory with a socket of its own, in which commands run.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) *shell {
	dir, remove, err := proc.TempDir()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(remove)
	return &shell{t, dir, append([]string{asCommand + "=1", "OUTRIGGER_SOCKET=" + filepath.Join(dir, "s")}, env...)}
}

func (s *shell) socket() string { return filepath.Join(s.dir, "s") }

func (s *shell) write(name string, content ...[]byte) {
	if err := os.WriteFile(filepath.Join(s.dir, name), bytes.Join(content, []byte("\n")), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s *shell) command(ctx context.Context, args ...string) *exec.Cmd {
	self, err := os.Executable()
	if err != nil {
		s.t.Fatal(err)
	}
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

type result struct {
	t              *testing.T
	stdout, stderr string
	status         int
}

func (s *shell) run(args ...string) result { return s.pipe(nil, args...) }

func (s *shell) pipe(stdin []byte, args ...string) result {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := s.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	return result{s.t, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// want checks the status, and that each text is somewhere in the output.
func (r result) want(status int, texts ...string) result {
	r.t.Helper()
	output := r.stdout + r.stderr
	if r.status != status || strings.Contains(output, "hunter2") || strings.Contains(output, "\x1b") {
		r.t.Errorf("status %d, want %d, with no password or escape code:\n%.2000s", r.status, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			r.t.Errorf("%q is not in:\n%.2000s", text, output)
		}
	}
	return r
}

func (s *shell) serve(args ...string) *proc.Process {
	s.t.Helper()
	sidecar, err := proc.Start(s.command(context.Background(), append([]string{"serve"}, args...)...))
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(sidecar.Kill)
	if err := sidecar.WaitForOutput(`"msg":"serving"`); err != nil {
		s.t.Fatal(err)
	}
	return sidecar
}

func TestHelpFitsATerminalAndHasExamples(t *testing.T) {
	s := newShell(t)
	for _, name := range []string{"help", "serve", "send", "decode", "schema", "doctor", "top", "queue", "ping"} {
		args := []string{name, "--help"}
		if name == "help" {
			args = args[:1]
		}
		for line := range strings.Lines(s.run(args...).want(0, "Examples:").stdout) {
			if len(line) > len("\n")+80 {
				t.Errorf("%s: too wide: %s", name, line)
			}
		}
	}
	s.run("version").want(0, "outrigger dev")
	s.run("completion", "bash").want(0, "__start_outrigger")
	s.run("__complete", "send", "--signal", "").want(0, "traces\nlogs\n")
}

func TestMistakesAreNamedWithoutPasswords(t *testing.T) {
	s, url := newShell(t), "clickhouse://me:hunter2@127.0.0.1:1/db"
	s.run("sned").want(2, `unknown command "sned"`, "send")
	s.run(url).want(2, "unknown command")
	s.run("serve", url).want(2, "serve takes flags only", "outrigger serve --help")
	s.run("serve", "-clickhouse="+url).want(2, "unknown shorthand flag")
	s.run("serve", "--treads", "2").want(2, "--treads")
	s.run("serve", "--max_wait", url).want(1, "--max-wait: bad value")
	s.run("serve", "--memory", "32Mi").want(1, "the least is 64 MiB")
	s.run("doctor", "--clickhouse", "postgres://me:hunter2@127.0.0.1/db").want(1, "clickhouse: ")
	s.write("c.yaml", []byte("tenants: {eu: {clickhouse: 'me:hunter2@127.0.0.1'}}"))
	s.run("doctor", "--config", "c.yaml").want(1, `c.yaml: tenant "eu": clickhouse: `)
	s.run("send", "--columns", "a", "logs.json").want(2, "--columns needs --table")
	s.run("send", "--ack", "soon", "logs.json").want(2, "--ack is stored or queued")
	s.run("queue", "drop", "1").want(2, "'queue discard'")
	s.run("queue", "--all").want(2, "'queue discard'")
	s.run("queue", "discard").want(2, "either the IDs of refused calls or --all")
	s.run("queue", "discard", "1", "--all").want(2, "either the IDs of refused calls or --all")
	s.run("send", "--signal", "events", "x").want(2, "a signal is traces, logs, metrics or profiles")
	s.run("decode", "missing-logs.pb").want(1, "missing-logs.pb: no such file")
	s.run("decode", "--tenant", "eu", "x").want(1, `no tenant "eu"`)
	for _, args := range [][]string{{"ping"}, {"top"}, {"queue"}, {"send", "logs.json"}} {
		s.run(args...).want(1, "cannot reach the sidecar at "+s.socket())
	}
}
