package retry

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
)

// classifyError is the outcome of an attempt that got no response.
func classifyError(r *http.Request, err error) outcome {
	var o outcome
	if failedToConnect(err) {
		o.fail(r, neverSent)
	} else {
		o.fail(r, mayHaveRun)
	}
	o.retry = o.retry && transient(err)
	return o
}

func failedToConnect(err error) bool {
	operation, isOperation := errors.AsType[*net.OpError](err)
	if isOperation {
		return operation.Op == "dial" || operation.Op == "proxyconnect"
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	return badCertificate || strings.HasSuffix(err.Error(), "net/http: TLS handshake timeout")
}

// endedConnectionTexts stand for errors that net/http does not export.
var endedConnectionTexts = []string{"server closed", "GOAWAY", "stream error", "connection lost"}

// transient leaves out what will fail in the same way again, such as a name that
// does not exist, a bad certificate or a bad URL.
func transient(err error) bool {
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	if isLookup {
		return !lookup.IsNotFound
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	if badCertificate {
		return false
	}
	operation, isOperation := errors.AsType[*net.OpError](err)
	if isOperation {
		return operation.Op != "remote error" // a TLS alert
	}
	_, isNetwork := errors.AsType[net.Error](err)
	if isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return true
	}
	return containsAny(err.Error(), endedConnectionTexts)
}
