package faultproxy

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates are those of a private CA, made for one test.
type Certificates struct {
	// Server is for StartTLS. It is valid for 127.0.0.1 and clickhouse.test, and demands the client's certificate.
	Server *tls.Config
	// The client's files.
	CAFile, CertFile, KeyFile string
}

// NewCertificates makes a CA, and writes the client's files to dir.
func NewCertificates(t T, dir string) Certificates {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("making certificates: %v", err)
		}
	}
	write := func(name, kind string, der []byte) string {
		path := filepath.Join(dir, name)
		check(os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	var authority tls.Certificate
	issue := func(name string, template *x509.Certificate) tls.Certificate {
		public, private, err := ed25519.GenerateKey(rand.Reader)
		check(err)
		template.Subject, template.NotAfter = pkix.Name{CommonName: name}, time.Now().Add(24*time.Hour)
		parent, signer := authority.Leaf, authority.PrivateKey
		if template.IsCA {
			parent, signer = template, private
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
		check(err)
		leaf, err := x509.ParseCertificate(der)
		check(err)
		return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
	}
	authority = issue("test CA", &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})
	server := issue("server", &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"clickhouse.test"}})
	client := issue("client", &x509.Certificate{})
	key, err := x509.MarshalPKCS8PrivateKey(client.PrivateKey)
	check(err)
	trusted := x509.NewCertPool()
	trusted.AddCert(authority.Leaf)
	return Certificates{
		Server:   &tls.Config{Certificates: []tls.Certificate{server}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert},
		CAFile:   write("ca.pem", "CERTIFICATE", authority.Leaf.Raw),
		CertFile: write("client.pem", "CERTIFICATE", client.Leaf.Raw),
		KeyFile:  write("client.key", "PRIVATE KEY", key),
	}
}
