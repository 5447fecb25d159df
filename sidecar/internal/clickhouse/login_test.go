package clickhouse

import (
	"crypto/tls"
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ClickHouse/ch-go/proto"

	"outrigger/sidecar/internal/testkit/chtest"
	"outrigger/sidecar/internal/testkit/faultproxy"
	"outrigger/sidecar/internal/testkit/frozen"
)

// serverOnly returns certificates whose server asks for no client's.
func serverOnly(t *testing.T) faultproxy.Certificates {
	files := faultproxy.NewCertificates(t, t.TempDir())
	files.Server.ClientAuth = tls.NoClientCert
	return files
}

// startTokenGate stands for ClickHouse Cloud, as other servers take no token. It reports each login
// of the native protocol, and then lets the client in as the default user.
func startTokenGate(t *testing.T, target string, logins chan<- string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	equal(t, "error", err, nil)
	t.Cleanup(func() { listener.Close() })
	serve := func(client net.Conn) {
		defer client.Close()
		in := proto.NewReader(client)
		var hello proto.ClientHello
		if _, err := in.UVarInt(); err != nil || hello.Decode(in) != nil {
			return
		}
		logins <- hello.User + hello.Password
		server, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer server.Close()
		hello.User = defaultUser
		hello.Password = ""
		var packet proto.Buffer
		hello.Encode(&packet)
		_, _ = server.Write(packet.Buf)
		go io.Copy(client, server) //nolint:errcheck // it ends with the connection
		_, _ = io.Copy(server, in)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(client)
		}
	}()
	return listener.Addr().String()
}

func TestATokenLogsInAndCanBeRotated(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		w.Exec(frozen.NumbersTable)
		logins, prefix := make(chan string, 100), "Bearer "
		gate := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			logins <- r.In.Header.Get("Authorization")
			r.Out.Header.Del("Authorization")
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = w.address
		}})
		defer gate.Close()
		target := gate.Listener.Addr().String()
		if w.native {
			prefix = " JWT AUTHENTICATION "
			target = startTokenGate(t, w.address, logins)
		}
		files, path := serverOnly(t), filepath.Join(t.TempDir(), "token")
		url := strings.Replace(w.url, w.address, faultproxy.StartTLS(t, target, files.Server).Addr(), 1) + "?secure=true"
		wantLogin := func(client *Client, token string) {
			t.Helper()
			mustInsert(t, client, frozen.Numbers(1)[0])
			equal(t, "has logged in", len(logins) > 0, true)
			for len(logins) > 0 {
				equal(t, "login", <-logins, prefix+token)
			}
		}
		wantLogin(openWith(t, Options{URL: url + "&access_token=in.the.url", CAFile: files.CAFile}), "in.the.url")

		client := openWith(t, Options{URL: url, TokenFile: path, CAFile: files.CAFile})
		for content, token := range map[string]string{"a.b.c": "a.b.c", byteOrderMark + " d.e.f\r\n": "d.e.f", "Bearer g.h.i\n": "g.h.i"} {
			equal(t, "error", os.WriteFile(path, []byte(content), 0o600), nil)
			wantLogin(client, token)
		}
		for _, content := range []string{"\n", "secret\nsecret"} {
			equal(t, "error", os.WriteFile(path, []byte(content), 0o600), nil)
			_, err := insert(t, client, frozen.Numbers(1)[0])
			wantError(t, err, Error{Class: Setup, Message: "must hold one token"})
		}
	})
}

func TestTheServersNameCanDifferFromItsAddress(t *testing.T) {
	eachProtocol(t, func(t *testing.T, w way) {
		files := serverOnly(t)
		url := faultproxy.StartTLS(t, w.address, files.Server).URL(w.url) + "?secure=true&tls_server_name="
		_, err := openWith(t, Options{URL: url + "clickhouse.test", CAFile: files.CAFile}).Version(t.Context())
		equal(t, "error", err, nil)
		_, err = openWith(t, Options{URL: url + "other.test", CAFile: files.CAFile}).Version(t.Context())
		wantError(t, err, Error{Class: Setup, Message: "not other.test"})
	})
}

// startForwardProxy wants the login me:secret. It counts the requests and tunnels that it has let through.
func startForwardProxy(t *testing.T, passed *atomic.Int64) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:secret")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		passed.Add(1)
		if r.Method != http.MethodConnect {
			(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}}).ServeHTTP(w, r)
			return
		}
		server, err := net.Dial("tcp", r.Host)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go io.Copy(server, client) //nolint:errcheck // it ends with the connection
		_, _ = io.Copy(client, server)
	}))
	t.Cleanup(proxy.Close)
	return proxy.Listener.Addr().String()
}

func TestThroughAForwardProxy(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec(frozen.NumbersTable)
	var passed atomic.Int64
	proxy, files := startForwardProxy(t, &passed), serverOnly(t)
	secure := faultproxy.StartTLS(t, db.HTTPAddr(), files.Server).URL(db.HTTPURL()) + "?secure=true&"
	for url, authority := range map[string]string{db.HTTPURL() + "?": "", secure: files.CAFile} {
		before := passed.Load()
		mustInsert(t, openWith(t, Options{URL: url + "http_proxy=http://me:secret@" + proxy, CAFile: authority}), frozen.Numbers(1)[0])
		equal(t, "the proxy was used", passed.Load() > before, true)
		_, err := insert(t, openWith(t, Options{URL: url + "http_proxy=http://you:secret@" + proxy, CAFile: authority}), frozen.Numbers(1)[0])
		wantError(t, err, Error{Class: Setup, Message: "407"})
	}
	equal(t, "rows", db.Count("numbers"), 2)
}

func TestAGatewayGetsThePathAndHeadersOfTheURL(t *testing.T) {
	db := chtest.Shared(t)
	db.Exec(frozen.NumbersTable)
	url := gateway(t, db, func(w http.ResponseWriter, r *http.Request, backend http.Handler) {
		equal(t, "path and header", r.URL.Path+" "+r.Header.Get("X-Key"), "/clickhouse/ a b")
		backend.ServeHTTP(w, r)
	})
	origin, _, _ := strings.Cut(url, "/clickhouse")
	mustInsert(t, open(t, origin+"/"+db.Name+"?pathname=clickhouse/&http_header_x-key=a+b"), frozen.Numbers(1)[0])
	equal(t, "rows", db.Count("numbers"), 1)
}
