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
	// net/http resets a connection that it gives up, so a Proxy stands between it and the server.
	shield := Start(t, target)
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: shield.Addr()})
			r.Out.URL.RawQuery = narrowed(r.In.URL.Query()).Encode()
		},
		// No connection is kept, so that none goes stale when the server restarts.
		Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, ExpectContinueTimeout: patience},
		ErrorLog:  log.New(io.Discard, "", 0),
	})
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
