package proxy

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// rewrite makes the request that the upstream gets.
func (e *exchange) rewrite(r *httputil.ProxyRequest) {
	e.setTarget(r)
	e.setForwarded(r)
	declineHTTP2Upgrade(r.Out.Header)
	if e.upload != nil {
		e.upload.attach(r.Out)
	}
}

// setTarget keeps the host, the path and the query byte for byte, even where package url
// would spell them differently.
func (e *exchange) setTarget(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	r.SetURL(e.upstream.url)
	r.Out.Host = r.In.Host

	path, _, _ := strings.Cut(r.In.RequestURI, "?")
	if strings.HasPrefix(path, "/") {
		path = e.upstream.basePath + path
	} else if path != "*" {
		return // the client sent a whole URL
	}
	if !strings.HasPrefix(path, "//") {
		r.Out.URL.Opaque = path
		return
	}
	// Package url would take that for a host. It keeps a raw path only if all in it is escaped.
	r.Out.URL.RawPath = needsEscape.ReplaceAllStringFunc(path, url.PathEscape)
}

var needsEscape = regexp.MustCompile(`[^-\w.~!$&'()*+,;=:@/%\[\]]`)

// setForwarded describes the client. What a trusted proxy has said of it stands.
func (e *exchange) setForwarded(r *httputil.ProxyRequest) {
	if !e.rules.Current().Trusts(r.In.RemoteAddr) {
		r.SetXForwarded()
		return
	}
	r.Out.Header["X-Forwarded-For"] = r.In.Header["X-Forwarded-For"]
	r.SetXForwarded()
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values, ok := r.In.Header[name]; ok {
			r.Out.Header[name] = values
		}
	}
}

// declineHTTP2Upgrade keeps a request on HTTP/1. After such an upgrade the connection
// would be a tunnel, and the requests within it would pass no limit.
func declineHTTP2Upgrade(h http.Header) {
	if httpguts.HeaderValuesContainsToken(h["Upgrade"], "h2c") {
		delete(h, "Upgrade")
		delete(h, "Connection")
		delete(h, "Http2-Settings")
	}
}
