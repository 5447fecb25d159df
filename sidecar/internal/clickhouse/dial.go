package clickhouse

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"outrigger/sidecar/internal/config"
)

const (
	byteOrderMark = "\uFEFF"
	defaultUser   = "default"
)

// A dialer opens connections. It reads its files anew for each, so that secrets can be rotated.
type dialer struct {
	endpoint
	config config.ClickHouse
}

func newDialer(cfg config.ClickHouse) (*dialer, error) {
	e, err := parseURL(cfg.URL)
	switch {
	case err != nil:
		return nil, err
	case e.password != "" && cfg.PasswordFile != "":
		return nil, errors.New("the ClickHouse password is both in the URL and in a file; keep one")
	case !e.secure && (cfg.CAFile != "" || cfg.CertFile != ""):
		return nil, errors.New("a CA or client certificate is set, but the ClickHouse URL does not use TLS; write https:// or add ?secure=true")
	case cfg.KeyFile != "" && cfg.CertFile == "":
		return nil, errors.New("a client key is set for ClickHouse, but no client certificate")
	}
	return &dialer{endpoint: e, config: cfg}, nil
}

func (d *dialer) currentPassword() (string, error) {
	if d.config.PasswordFile == "" {
		return d.password, nil
	}
	content, err := os.ReadFile(d.config.PasswordFile)
	if err != nil {
		return "", setupError("cannot read the ClickHouse password file: %v", err)
	}
	firstLine, _, _ := strings.Cut(strings.TrimPrefix(string(content), byteOrderMark), "\n")
	return strings.TrimSuffix(firstLine, "\r"), nil
}

func (d *dialer) dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	tlsConfig, err := d.tlsConfig(address)
	if err != nil {
		return nil, setupError("%v", err)
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if socket = (&lingeringConn{Conn: socket}); !d.secure {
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
	result := &tls.Config{ServerName: host, InsecureSkipVerify: d.skipVerify}
	if d.config.CAFile != "" {
		authorities, err := os.ReadFile(d.config.CAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA file for ClickHouse: %w", err)
		}
		result.RootCAs = x509.NewCertPool()
		if !result.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate", d.config.CAFile)
		}
	}
	if d.config.CertFile != "" {
		keyFile := cmp.Or(d.config.KeyFile, d.config.CertFile)
		certificate, err := tls.LoadX509KeyPair(d.config.CertFile, keyFile)
		if err != nil {
			return nil, fmt.Errorf("cannot load the client certificate %s with the key %s: %w", d.config.CertFile, keyFile, err)
		}
		result.Certificates = []tls.Certificate{certificate}
	}
	return result, nil
}

// Redirect returns current with its URL replaced by an earlier Destination. The password goes along
// only if the user is the same, and the certificates only if the destination uses TLS.
func Redirect(current config.ClickHouse, destination string) config.ClickHouse {
	result := current
	result.URL = destination
	to, err := parseURL(destination)
	if err != nil {
		return result // New reports it
	}
	if !to.secure {
		result.CAFile, result.CertFile, result.KeyFile = "", "", ""
	}
	from, err := parseURL(current.URL)
	if err != nil || cmp.Or(from.user, defaultUser) != cmp.Or(to.user, defaultUser) {
		result.PasswordFile = ""
	} else {
		to.password = from.password
		result.URL = to.spell(true)
	}
	return result
}
