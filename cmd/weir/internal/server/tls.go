package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"github.com/weir-go/weir/internal/reload"
)

// TLSFiles names the PEM files of the listeners.
type TLSFiles struct {
	Cert, Key string
	ClientCA  string // if set, clients need a certificate from one of these authorities
}

// Watch returns a config that follows the files until ctx ends, so that a renewed
// certificate is used without a restart. It returns nil if no file is named.
func (f TLSFiles) Watch(ctx context.Context) (*tls.Config, error) {
	if f == (TLSFiles{}) {
		return nil, nil
	}
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	latest, err := reload.Start(ctx, f.read, f.parse)
	if err != nil {
		return nil, err
	}
	config := latest.Current().Clone()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return latest.Current(), nil }
	return config, nil
}

func (f TLSFiles) read() (reload.Files, error) {
	files := reload.Files{}
	for flag, path := range map[string]string{"--tls-cert": f.Cert, "--tls-key": f.Key, "--tls-client-ca": f.ClientCA} {
		if path == "" {
			continue
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		files[path] = string(data)
	}
	return files, nil
}

func (f TLSFiles) parse(files reload.Files) (*tls.Config, error) {
	certificate, err := tls.X509KeyPair([]byte(files[f.Cert]), []byte(files[f.Key]))
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	if f.ClientCA == "" {
		return config, nil
	}
	config.ClientAuth = tls.RequireAndVerifyClientCert
	config.ClientCAs = x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM([]byte(files[f.ClientCA])) {
		return nil, fmt.Errorf("--tls-client-ca: %s holds no PEM certificate", f.ClientCA)
	}
	return config, nil
}
