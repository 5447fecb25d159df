package clickhouse

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"time"
)

// A dialer opens connections. It reads its files anew for each, so that secrets can be rotated.
type dialer struct {
	endpoint endpoint
	options  Options
	// released means that the client is closed. The lock of the idle connections guards it.
	released bool
}

func newDialer(options Options) (*dialer, error) {
	e, err := parseURL(options.URL)
	if err != nil {
		return nil, err
	}
	if err := checkLogin(&e, options); err != nil {
		return nil, err
	}
	return &dialer{endpoint: e, options: options}, nil
}

func (d *dialer) timeout() time.Duration { return cmp.Or(d.endpoint.dialTimeout, connectTimeout) }

// dial opens a connection for the native protocol.
func (d *dialer) dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, d.timeout())
	defer cancel()
	tlsConfig, err := d.tlsConfig(address)
	if err != nil {
		return nil, SetupError("%v", err)
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if !d.endpoint.secure {
		return socket, nil
	}
	secure := tls.Client(socket, tlsConfig)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return secure, nil
}

func (d *dialer) tlsConfig(address string) (*tls.Config, error) {
	host, _, _ := net.SplitHostPort(address)
	result := &tls.Config{ServerName: cmp.Or(d.endpoint.serverName, host), InsecureSkipVerify: d.endpoint.skipVerify}
	if d.options.CAFile != "" {
		authorities, err := os.ReadFile(d.options.CAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA file for ClickHouse: %w", err)
		}
		result.RootCAs = x509.NewCertPool()
		if !result.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", d.options.CAFile)
		}
	}
	if d.options.CertFile != "" {
		keyFile := cmp.Or(d.options.KeyFile, d.options.CertFile)
		certificate, err := tls.LoadX509KeyPair(d.options.CertFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("cannot load the client certificate %s with the key %s: %w", d.options.CertFile, keyFile, err)
		}
		result.Certificates = []tls.Certificate{certificate}
	}
	return result, nil
}
