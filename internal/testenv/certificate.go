package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Certificate is self-signed for 127.0.0.1, and serves servers and clients alike.
type Certificate struct {
	File, KeyFile string
	pair          tls.Certificate
}

// NewCertificate writes a fresh certificate and its key to files.
func NewCertificate(t testing.TB) Certificate {
	t.Helper()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	keyBytes, _ := x509.MarshalPKCS8PrivateKey(key)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "weir test"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	dir := t.TempDir()
	c := Certificate{File: filepath.Join(dir, "cert.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	err = errors.Join(err,
		os.WriteFile(c.File, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
		os.WriteFile(c.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}), 0o600))
	if err == nil {
		c.pair, err = tls.LoadX509KeyPair(c.File, c.KeyFile)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// ClientConfig trusts the certificate, and presents it if asked.
func (c Certificate) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.pair.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{c.pair}, ServerName: "127.0.0.1"}
}
