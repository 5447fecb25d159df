package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

const (
	malformedFile = "tenants: ["
	faultInLog    = "the settings have a fault"
	dropSecret    = "builtin: {drop: [secret]}\n"
)

var logWithSecret = logsWithAttributes([]byte(`{"secret":1,"n":2}`))

func wantNoSecret(t *testing.T, db *chtest.DB, rows int) {
	t.Helper()
	if got, want := db.Query("SELECT count(), countIf(mapContains(LogAttributes, 'secret')) FROM otel_logs"), fmt.Sprintf("%d\t0", rows); got != want {
		t.Fatalf("there are %q rows and rows with the secret, want %q", got, want)
	}
}

func (s *sidecar) waitForLog(text string) {
	s.t.Helper()
	if err := s.process.WaitForOutput(text); err != nil {
		s.t.Fatal(err)
	}
}

func (s *sidecar) wantDoctorToFail(words string) {
	s.t.Helper()
	doctor := exec.Command(sidecarBinary(), append([]string{"doctor"}, s.command().Args[2:]...)...)
	output, err := doctor.CombinedOutput()
	unwrapped := strings.Join(strings.Fields(string(output)), " ")
	if err == nil || !strings.Contains(unwrapped, words) {
		s.t.Errorf("doctor ended with %v, want a failure with %q:\n%s", err, words, output)
	}
}

func (s *sidecar) wantMetric(line string) {
	s.t.Helper()
	address := regexp.MustCompile(`"serving metrics","address":"(.+?)"`).FindStringSubmatch(s.process.Output())[1]
	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, "http://"+address+"/metrics", nil))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	if !strings.Contains(string(must(io.ReadAll(response.Body))), "\n"+line+"\n") {
		s.t.Errorf("the metrics lack %q", line)
	}
}

func TestANewSidecarStartsWithAMalformedFileAndMends(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	s := newSidecar(t, "--clickhouse", db.TCPURL(), "--max-wait", "50ms", "--metrics", "127.0.0.1:0")
	s.args = append(s.args, "--config", s.writeConfig(dropSecret+"max-wiat: 1s"))
	s.start()
	s.waitForLog(faultInLog)
	conn, _ := s.dial()
	conn.wantResult(t, protocol.Header{Type: protocol.TypeDecode, ID: 1, Signal: protocol.Logs}, logWithSecret.Body)
	s.otlp(logWithSecret, plainOTLP).wantError(t, outrigger.Misconfigured, "max-wiat")
	rowsCall := protocol.Header{Type: protocol.TypeRows, ID: 2, Signal: protocol.Logs}
	if frame := conn.call(t, rowsCall, logWithSecret.Body); frame.Error == nil || frame.Error.Code != protocol.Misconfigured {
		t.Errorf("rows gave %+v, want misconfigured", frame.Header)
	}
	s.wantDoctorToFail("max-wiat")
	s.wantMetric("outrigger_config_fault 1")

	s.writeConfig(dropSecret)
	s.waitForLog("reloaded")
	s.otlp(logWithSecret, plainOTLP).want(t, 1)
	wantNoSecret(t, db, 1)
	s.wantMetric("outrigger_config_fault 0")
}

func TestTheLastGoodSettingsServeAfterARestart(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	proxy := faultproxy.Start(t, db.TCPAddr())
	s := newSidecar(t, "--max-wait", "50ms")
	s.args = append(s.args, "--config", s.writeConfig(dropSecret+"clickhouse: "+proxy.URL(db.TCPURL())))
	s.start()
	s.killWithFrozenBatch(proxy)
	s.writeConfig(malformedFile)
	s.start()
	s.waitForLog(faultInLog)
	s.otlp(logWithSecret, plainOTLP).want(t, 1)
	wantNoSecret(t, db, 1)
	eventually(t, "the frozen batch to land", func() bool { return db.Count("numbers") > 0 })
	wantOnce(t, db, "numbers", "n", 100)
}

func TestAMalformedURLRefusesInsertsButStrandsNoBatch(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	db.Exec(numbersTable + deduplicated)
	proxy := faultproxy.Start(t, db.TCPAddr())
	s := newSidecar(t)
	s.start("--clickhouse", proxy.URL(db.TCPURL()))
	s.killWithFrozenBatch(proxy)
	s.args = []string{"--clickhouse", "postgres://127.0.0.1:1"}
	s.start()
	s.waitForLog(faultInLog)
	s.rows("numbers", numbers(100, 1), plainRows).wantError(t, outrigger.Misconfigured, "must have the form")
	s.wantDoctorToFail("must have the form")
	eventually(t, "the frozen batch to land", func() bool { return db.Count("numbers") > 0 })
	wantOnce(t, db, "numbers", "n", 100)
}

func TestAPasswordInTheFileIsNotKeptAndItsBatchWaits(t *testing.T) {
	t.Parallel()
	a := newAccount(t, "s3cret")
	proxy := faultproxy.Start(t, a.server.TCPAddr())
	s := newSidecar(t)
	good := "clickhouse: " + a.user.As(proxy.URL(a.server.TCPURL()))
	s.args = []string{"--config", s.writeConfig(good)}
	s.start()
	s.killWithFrozenBatch(proxy)
	s.writeConfig(malformedFile)
	s.start()
	s.rows("numbers", numbers(100, 1), plainRows).wantError(t, outrigger.Misconfigured, "password-file")

	s.writeConfig(good)
	eventually(t, "the frozen batch to land", func() bool { return a.server.Count("numbers") > 0 })
	wantOnce(t, a.server.DB, "numbers", "n", 100)
	if strings.Contains(s.process.Output(), a.user.Password) {
		t.Error("the password is in the log")
	}
	for _, path := range must(filepath.Glob(filepath.Join(s.stateDir(), "*"))) {
		content, _ := os.ReadFile(path) // a batch may have ended meanwhile
		if strings.Contains(string(content), a.user.Password) {
			t.Errorf("the password is in %s", path)
		}
	}
}

func TestTheQueueOutlastsAMalformedFile(t *testing.T) {
	t.Parallel()
	for name, hasCopy := range map[string]bool{"with the last good settings": true, "until the file is mended": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := chtest.Shared(t)
			proxy := faultproxy.Start(t, db.TCPAddr())
			s := newSidecar(t, "--clickhouse", proxy.URL(db.TCPURL()), "--max-wait", "50ms")
			s.args = append(s.args, "--config", s.writeConfig(dropSecret))
			s.start()
			s.otlp(logWithSecret, plainOTLP).want(t, 1)
			proxy.Stall()
			if v := s.otlp(logWithSecret, outrigger.InsertOptions{Ack: outrigger.Queued}); v.err != nil {
				t.Fatal(v.err)
			}
			s.process.Kill()
			proxy.CutAll()
			proxy.Resume()
			if !hasCopy {
				must(0, os.Remove(filepath.Join(s.stateDir(), "settings")))
			}
			s.writeConfig(malformedFile)
			s.start()
			if !hasCopy {
				s.writeConfig(dropSecret)
			}
			eventually(t, "the queue to drain", func() bool { return s.stats().Queue.Calls == 0 })
			wantNoSecret(t, db, 2)
		})
	}
}

func TestAFileThatIsBeingRewrittenIsNotApplied(t *testing.T) {
	t.Parallel()
	db := chtest.Shared(t)
	start := "clickhouse: " + db.TCPURL() + "\n"
	whole := start + dropSecret + "tenants:\n  eu:\n    clickhouse: " + db.TCPURL()
	s := newSidecar(t, "--max-wait", "50ms")
	s.args = append(s.args, "--config", s.writeConfig(whole))
	s.start()
	rows := 0
	insert := func() {
		s.otlp(logWithSecret, outrigger.InsertOptions{Tenant: "eu"}).want(t, 1)
		rows++
	}
	insert()
	for _, part := range []string{"", start} {
		s.writeConfig(part)
		rewritten := make(chan struct{})
		time.AfterFunc(2*time.Second, func() {
			s.writeConfig(whole)
			close(rewritten)
		})
		for waiting := true; waiting; {
			insert()
			select {
			case <-rewritten:
				waiting = false
			default:
			}
		}
	}

	s.writeConfig("")
	s.waitForLog("write {}")
	insert()
	wantNoSecret(t, db, rows)
	s.wantDoctorToFail("is empty")
	s.writeConfig("{}")
	s.waitForLog("reloaded")
	s.otlp(logWithSecret, outrigger.InsertOptions{Tenant: "eu"}).wantError(t, outrigger.Misconfigured, `"eu"`)
}
