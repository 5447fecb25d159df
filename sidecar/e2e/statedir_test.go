package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/sidecar/internal/testkit/chtest"
)

const fillerTable = "CREATE TABLE numbers (n UInt64, filler String) ENGINE = MergeTree ORDER BY n" + deduplicated

// noise returns JSON lines of 1 KB that count from first, and that compression cannot shrink.
func noise(first, count int) (lines []byte) {
	random := rand.NewChaCha8([32]byte{byte(first), byte(first >> 8), byte(first >> 16)})
	for n := first; n < first+count; n++ {
		filler := make([]byte, 750)
		must(random.Read(filler))
		lines = fmt.Appendf(lines, `{"n":%d,"filler":"%s"}`+"\n", n, base64.StdEncoding.EncodeToString(filler))
	}
	return lines
}

// startWithFilesOf starts a sidecar whose writes past this size fail half done, as those to a full disk do.
func (s *sidecar) startWithFilesOf(fileBytes uint64) {
	const blockBytes = 512
	s.run(exec.Command("sh", append([]string{"-c", `ulimit -f "$0" && exec "$@"`, fmt.Sprint(fileBytes / blockBytes)}, s.command().Args...)...))
}

func TestBatchesShrinkToFitTheStateDirectory(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*sidecar){
		"its setting":        func(s *sidecar) { s.start("--max-spool-bytes", "1MiB") },
		"the system's limit": func(s *sidecar) { s.startWithFilesOf(mebibyte) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := chtest.Shared(t)
			db.Exec(fillerTable)
			s := newSidecar(t, "--clickhouse", db.TCPURL())
			start(s)
			patient := outrigger.RowsOptions{Timeout: 2 * time.Minute}

			const calls, rowsEach = 120, 100
			for _, v := range s.together(calls, func(i int) (*outrigger.Pending, error) {
				return s.InsertRows(t.Context(), "numbers", outrigger.Lines(noise(rowsEach*i, rowsEach)), patient)
			}) {
				v.want(t, rowsEach)
			}
			wantOnce(t, db, "numbers", "n", calls*rowsEach)

			// One payload that is larger than the room is divided too.
			var records [][]byte
			for line := range bytes.Lines(noise(0, 3000)) {
				records = append(records, fmt.Appendf(nil, `{"timeUnixNano":%d,"body":{"stringValue":%q}}`, sentAt, line))
			}
			s.otlp(logsOf(records), outrigger.InsertOptions{Timeout: patient.Timeout}).want(t, len(records))
			wantOnce(t, db, "otel_logs", "Body", len(records))
		})
	}
}

func TestOnlyANewStateDirectoryIsGivenAMode(t *testing.T) {
	t.Parallel()
	wantMode := func(t *testing.T, s *sidecar, want fs.FileMode) {
		t.Helper()
		s.start()
		if got := must(os.Stat(s.stateDir())).Mode(); got != fs.ModeDir|want {
			t.Errorf("the state directory has the mode %v, want %v", got, fs.ModeDir|want)
		}
	}
	t.Run("new", func(t *testing.T) { wantMode(t, newSidecar(t), 0o700) })
	for name, mode := range map[string]fs.FileMode{"readable by all": 0o755, "shared by a group": 0o770, "like /tmp": 0o777 | fs.ModeSticky} {
		t.Run(name, func(t *testing.T) {
			s := newSidecar(t)
			must(0, os.Mkdir(s.stateDir(), mode))
			must(0, os.Chmod(s.stateDir(), mode))
			wantMode(t, s, mode)
		})
	}
}
