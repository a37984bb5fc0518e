package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"
)

// tokenHeader carries the token where Authorization is the end user's own, as in
// forward auth and the proxy.
const tokenHeader = "Weir-Token"

// Access is who may use a listener.
type Access struct {
	Token string
	TLS   *tls.Config
	Open  bool // anyone may, even from other machines
}

// LoadTLS reads a certificate and, for client certificates, the authorities to
// trust. It returns nil if no file is named.
func LoadTLS(certFile, keyFile, clientCAFile string) (*tls.Config, error) {
	if certFile+keyFile+clientCAFile == "" {
		return nil, nil
	} else if certFile == "" || keyFile == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}}
	if clientCAFile != "" {
		pem, err := os.ReadFile(clientCAFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-client-ca: %w", err)
		}
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--tls-client-ca: %s holds no PEM certificate", clientCAFile)
		}
	}
	return config, nil
}

// Listener is a socket and its guard.
type Listener struct {
	net.Listener
	flag  string
	tls   *tls.Config
	token *[sha256.Size]byte
	local bool // it is on loopback, and that is all that guards it
}

// Listen binds the address of a flag such as admin-listen. Beyond loopback it needs
// a guard, or leave to have none; the flags for those start with prefix.
func Listen(flag, prefix, address string, access Access) (*Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w; write an address like 127.0.0.1:8080", flag, err)
	}
	guarded := access.Token != "" || access.TLS != nil && access.TLS.ClientCAs != nil
	if !resolved.IP.IsLoopback() && !guarded && !access.Open {
		return nil, fmt.Errorf("--%s %s can be reached from other machines; guard it with --%stoken or --tls-client-ca, or pass --%sopen to let anyone in",
			flag, address, prefix, prefix)
	}
	socket, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another --%s", err, flag)
	}
	l := &Listener{Listener: socket, flag: flag, tls: access.TLS.Clone(), local: !guarded && !access.Open}
	if access.Token != "" {
		l.token = new(sha256.Sum256([]byte(access.Token)))
	}
	slog.Info("listening", flag, socket.Addr().String())
	return l, nil
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientConn{conn}, nil
}

// impatientConn drops a client that has stopped reading. A timeout on the whole
// response would also cut off streams, and requests that wait in a queue.
type impatientConn struct{ net.Conn }

func (c impatientConn) Write(b []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(stallTimeout)) // if this fails, so does the write
	return c.Conn.Write(b)
}

// CloseWrite is used by net/http, and for upgraded connections.
func (c impatientConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

// admits reports whether an Authorization value, or a bare token, is the listener's.
func (l *Listener) admits(presented string) bool {
	if l.token == nil {
		return true
	}
	if scheme, token, ok := strings.Cut(presented, " "); ok && strings.EqualFold(scheme, "Bearer") {
		presented = token
	}
	digest := sha256.Sum256([]byte(presented))
	return subtle.ConstantTimeCompare(digest[:], l.token[:]) == 1
}

func (l *Listener) guard(next http.Handler) http.Handler {
	if l.token == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth() // which is how a browser can send it
		switch {
		case l.admits(r.Header.Get(tokenHeader)):
			r.Header.Del(tokenHeader)
		case l.admits(r.Header.Get("Authorization")) || l.admits(password):
			r.Header.Del("Authorization")
		case r.Method == http.MethodGet && (r.RequestURI == "/healthz" || r.RequestURI == "/healthcheck"):
			healthy(w, r)
			return
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="weir"`)
			fail(w, http.StatusUnauthorized, errors.New("the token is missing or wrong; send Authorization: Bearer TOKEN, or "+tokenHeader+": TOKEN"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

var crossOrigin http.CrossOriginProtection

// KeepOutPages refuses what a web page can make the operator's browser send: a
// cross-origin POST, and a request under a name of the page's own that it has
// pointed at loopback. A POST shows that it is a browser's and a GET need not, so
// private says to check the name on those too.
func (l *Listener) KeepOutPages(next http.Handler, private bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fromPage := r.Method == http.MethodPost && (r.Header["Origin"] != nil || r.Header["Sec-Fetch-Site"] != nil) && !isForwardAuth(r)
		if (private || fromPage) && l.local && !isLocalName(r.Host) {
			fail(w, http.StatusForbidden, errors.New("this listener answers only to localhost or an IP address; to use a name, set a token"))
		} else if fromPage && crossOrigin.Check(r) != nil {
			fail(w, http.StatusForbidden, errors.New("a web page from another origin may not do this"))
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func isLocalName(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || strings.EqualFold(host, "localhost")
}
