package faultproxy

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
)

// forwarded are the only URL parameters that a narrow proxy passes on.
var forwarded = []string{"query", "database", "compress", "decompress", "enable_http_compression"}

// StartNarrow runs an HTTP reverse proxy to a host:port, and returns its own. Like chproxy, it drops
// settings and the query's id from a request's URL. It answers 502 if the server does not answer.
func StartNarrow(t T, target string) (addr string) {
	t.Helper()
	proxy, shield := reverseProxy(t, target, narrowed)
	return serveHTTP(t, shield, proxy)
}

// unpooled keeps no connection, so that none goes stale when a server restarts.
var unpooled = &http.Transport{DisableKeepAlives: true, DisableCompression: true, ExpectContinueTimeout: patience}

// reverseProxy reaches its target through a shield, since net/http resets a connection that it gives up.
func reverseProxy(t T, target string, filter func(url.Values) url.Values) (proxy http.Handler, shield *Proxy) {
	t.Helper()
	shield = Start(t, target)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: shield.Addr()})
			r.Out.URL.RawQuery = filter(r.In.URL.Query()).Encode()
		},
		Transport: unpooled,
		ErrorLog:  log.New(io.Discard, "", 0),
	}, shield
}

func serveHTTP(t T, shield *Proxy, handler http.Handler) (addr string) {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		shield.Refuse()
		server.Close()
	})
	return server.Listener.Addr().String()
}

func narrowed(parameters url.Values) url.Values {
	kept := url.Values{}
	for _, name := range forwarded {
		if parameters.Has(name) {
			kept.Set(name, parameters.Get(name))
		}
	}
	return kept
}
