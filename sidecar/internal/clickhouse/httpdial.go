package clickhouse

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"
)

// dialHTTP opens a connection for HTTP requests, through a proxy if one is set. The Transport is
// used for nothing else, as its own pool would serve one client alone.
func (d *dialer) dialHTTP(ctx context.Context, address string) (*http.ClientConn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout())
	defer cancel()
	tlsConfig, err := d.tlsConfig(address)
	if err != nil {
		return nil, SetupError("%v", err)
	}
	proxy, err := d.proxyFor(address)
	if err != nil {
		return nil, err
	}
	connector := &http.Transport{
		TLSClientConfig: tlsConfig, DisableCompression: true, ExpectContinueTimeout: time.Second,
		Proxy: http.ProxyURL(proxy), OnProxyConnectResponse: checkTunnel,
	}
	if proxy != nil && proxy.Scheme == "https" {
		// The name, authority and client certificate in tlsConfig are for ClickHouse alone.
		connector.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			return new(tls.Dialer).DialContext(ctx, network, address)
		}
	}
	return connector.NewClientConn(ctx, d.endpoint.scheme(), address)
}

// proxyFor follows clickhouse-go: the URL's option, or else HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
func (d *dialer) proxyFor(address string) (*url.URL, error) {
	if d.endpoint.proxy != nil {
		return d.endpoint.proxy, nil
	}
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: d.endpoint.scheme(), Host: address}})
	if err != nil {
		return nil, SetupError("HTTP_PROXY or HTTPS_PROXY cannot be used") // the cause may quote a password
	}
	return proxy, nil
}

func checkTunnel(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	refusal := statusError(response.StatusCode, nil)
	refusal.Message = "the proxy " + proxy.Host + " gave no tunnel: " + refusal.Message
	return refusal
}
