package chtest

import (
	"crypto/tls"
	"io"
	"net"
	"net/url"
)

// foreignDB returns the database `default` of a user's server. It is reached through relays on loopback
// that add TLS where a URL asks for it, so that the tests' proxies can read and cut its connections.
func foreignDB(t T, nativeURL, httpURL string) *DB {
	t.Helper()
	native, nativeErr := url.Parse(nativeURL)
	web, webErr := url.Parse(httpURL)
	if nativeErr != nil || webErr != nil || native.Port() == "" || web.Port() == "" {
		t.Fatalf("each URL in TEST_REPLICAS needs a port, and a password that is percent-encoded")
	}
	db := &DB{t: t, Name: "default"}
	db.TCPPort = startRelay(t, native.Host, native.Query().Has("secure"))
	db.HTTPPort = startRelay(t, web.Host, web.Scheme == "https")
	if native.User != nil {
		db.login = native.User.String() + "@"
	}
	return db
}

func startRelay(t T, address string, secure bool) (port int) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client, address, secure)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port
}

func relay(client net.Conn, address string, secure bool) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	if secure {
		host, _, _ := net.SplitHostPort(address)
		server = tls.Client(server, &tls.Config{ServerName: host})
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(interface{ CloseWrite() error }).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}
