package retry

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// outcome is what one attempt says about the next.
type outcome struct {
	reason Reason        // empty if the call is over
	retry  bool          // it is safe, and wanted, to send the request again
	told   time.Duration // the server's wait, or 0
	quota  quota
}

func judge(r *http.Request, response *http.Response, err error, now time.Time) (o outcome) {
	if err != nil {
		network, _ := errors.AsType[*net.OpError](err)
		neverSent := network != nil && network.Op == "dial"
		return outcome{reason: Failed, retry: transient(err) && (neverSent || idempotent(r))}
	}
	status := response.StatusCode
	c := clock{response.Header, now, status < http.StatusBadRequest}
	if o.quota = c.quota(); status < http.StatusBadRequest {
		return o
	}
	o.told = c.retryAfter()
	spent := o.quota.known && o.quota.remaining == 0
	switch {
	case status == http.StatusTooManyRequests,
		status == http.StatusForbidden && (o.told > 0 || spent && o.quota.reset > 0 && refusesAsGitHub(r, response)),
		status == http.StatusServiceUnavailable && o.told > 0:
		if o.reason, o.retry = Refused, true; o.told == 0 && spent {
			o.told = o.quota.reset
		}
	case status == http.StatusServiceUnavailable:
		o.reason, o.retry = Failed, true
	case status == http.StatusRequestTimeout, status == http.StatusInternalServerError, status == http.StatusBadGateway, status == http.StatusGatewayTimeout:
		o.reason, o.retry = Failed, idempotent(r)
	}
	switch first(response.Header, "X-Should-Retry") {
	case "true":
		if o.retry = true; o.reason == "" {
			o.reason = Failed
		}
	case "false":
		o.retry = false
	}
	return o
}

// refusesAsGitHub is wary, as the last request that a quota allows says "0 left" too,
// and its application may have run and answered 403.
func refusesAsGitHub(r *http.Request, response *http.Response) bool {
	return response.Header["X-Ratelimit-Remaining"] != nil && (idempotent(r) || response.Header["X-Ratelimit-Resource"] != nil)
}

func idempotent(r *http.Request) bool {
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return r.Header["Idempotency-Key"] != nil || r.Header["X-Idempotency-Key"] != nil
}

// transient leaves out what will fail in the same way again, such as a name that
// does not exist, a bad certificate or a bad URL.
func transient(err error) bool {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return !dns.IsNotFound
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return false
	} else if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" // a TLS alert
	}
	_, isNetwork := errors.AsType[net.Error](err)
	// net/http does not export the errors of a connection that the server has ended.
	text := err.Error()
	return isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || strings.Contains(text, "server closed") ||
		strings.Contains(text, "GOAWAY") || strings.Contains(text, "stream error") || strings.Contains(text, "connection lost")
}
