package e2e

import (
	"encoding/base64"
	"os"
	"strings"
	"testing"
	"time"

	outrigger "outrigger/clients/go"
	"outrigger/protocol"
	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
)

// An account is a user of a server of its own, as a failed login can end the embedded server.
type account struct {
	user   chtest.User
	server *chtest.Server
}

func newAccount(t *testing.T, password string) account {
	t.Helper()
	user := chtest.User{Name: "writer", Password: password, Grants: []string{"GRANT INSERT ON otel.*"}}
	server := chtest.Start(t, chtest.Options{Users: []chtest.User{user}})
	server.Exec(numbersTable + deduplicated)
	return account{user, server}
}

// A login returns the flags that give a sidecar the user's password for a URL.
type login func(s *sidecar, user chtest.User, url string) []string

func passwordInURL(s *sidecar, user chtest.User, url string) []string {
	_ = os.Remove(s.writeFile("password", ""))
	return []string{"--clickhouse", user.As(url)}
}

func passwordInFile(s *sidecar, user chtest.User, url string) []string {
	return []string{"--clickhouse", strings.Replace(url, "://", "://"+user.Name+"@", 1), "--password-file", s.writeFile("password", user.Password)}
}

func passwordInAnotherFile(s *sidecar, user chtest.User, url string) []string {
	flags := passwordInFile(s, user, url)
	path := flags[len(flags)-1]
	must(0, os.Rename(path, path+".new"))
	flags[len(flags)-1] += ".new"
	return flags
}

var frozenCall = protocol.Header{Type: protocol.TypeInsertRows, ID: 1, Table: "numbers", Key: "frozen"}

// killWithFrozenBatch leaves frozenCall's 100 rows in the state directory alone: ClickHouse has not
// seen them, and no client will send them again.
func (s *sidecar) killWithFrozenBatch(proxy *faultproxy.Proxy) {
	hold := proxy.HoldNextInsert()
	conn, _ := s.dial()
	header, rows := frozenCall, numbers(0, 100)
	header.Size = len(rows)
	conn.send(header, rows)
	eventually(s.t, "the insert", func() bool { return hold.Caught() > 0 })
	s.process.Kill()
	proxy.CutAll()
}

func TestAFrozenBatchLandsWhereverItsPasswordHasMoved(t *testing.T) {
	t.Parallel()
	for name, move := range map[string]struct{ from, to login }{
		"from the URL to a file": {passwordInURL, passwordInFile},
		"from a file to the URL": {passwordInFile, passwordInURL},
		"to another file":        {passwordInFile, passwordInAnotherFile},
	} {
		for _, protocol := range []string{"tcp", "http"} {
			t.Run(name+" over "+protocol, func(t *testing.T) {
				t.Parallel()
				a := newAccount(t, "s3cret")
				url, address := reach(a.server.DB, protocol)
				proxy := faultproxy.Start(t, address)
				s := newSidecar(t)
				s.start(move.from(s, a.user, proxy.URL(url))...)
				s.killWithFrozenBatch(proxy)
				s.start(move.to(s, a.user, proxy.URL(url))...)
				eventually(t, "the frozen batch to land", func() bool { return a.server.Count("numbers") > 0 })
				wantOnce(t, a.server.DB, "numbers", "n", 100)
			})
		}
	}
}

func TestANewServersPasswordNeverGoesToTheOldAddress(t *testing.T) {
	t.Parallel()
	before, after := newAccount(t, "old-s3cret"), newAccount(t, "new-s3cret")
	hasPasswordOf := func(sent *faultproxy.Recording, a account) bool {
		basic := base64.StdEncoding.EncodeToString([]byte(a.user.Name + ":" + a.user.Password))
		return sent.Contains(a.user.Password) || sent.Contains(basic)
	}
	for name, move := range map[string]struct{ from, to login }{
		"in the URL":       {passwordInURL, passwordInURL},
		"in the same file": {passwordInFile, passwordInFile},
		"now in a file":    {passwordInURL, passwordInFile},
		"now in the URL":   {passwordInFile, passwordInURL},
	} {
		for _, protocol := range []string{"tcp", "http"} {
			t.Run(name+" over "+protocol, func(t *testing.T) {
				t.Parallel()
				oldURL, oldAddress := reach(before.server.DB, protocol)
				proxy := faultproxy.Start(t, oldAddress)
				sent := proxy.Record()
				s := newSidecar(t)
				s.start(move.from(s, before.user, proxy.URL(oldURL))...)
				s.killWithFrozenBatch(proxy)
				if !hasPasswordOf(sent, before) {
					t.Fatal("the test cannot see passwords")
				}

				proxy.Stall() // so that the old server is spared a failed login
				newURL, _ := reach(after.server.DB, protocol)
				s.start(move.to(s, after.user, newURL)...)
				s.rows("numbers", numbers(100, 1), plainRows).want(t, 1)
				// Whatever the verdict of a resend, by then the sidecar has tried what it can for the batch.
				s.rows("numbers", numbers(0, 100), outrigger.RowsOptions{Key: frozenCall.Key, Timeout: 2 * time.Second})
				if hasPasswordOf(sent, after) {
					t.Error("the new password was sent to the old address")
				}
			})
		}
	}
}
