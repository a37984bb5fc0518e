package rules

import (
	"iter"
	"net/url"
	"strings"
)

// Request is what rules can see of a request. Any field may be empty.
type Request struct {
	Method string
	Host   string // with or without a port
	Target string // the path and query as sent, still escaped; or a whole URL
	Peer   string // the address that the request came from, with or without a port
	Header Header // an http.Header is one
	User   string

	// Field gives the named fields of a logged request, for [FromField].
	Field func(name string) string
}

// Header gives the values of a header, by its canonical name.
type Header interface{ Values(name string) []string }

func (r *Request) values(name string) []string {
	if r.Header == nil {
		return nil
	}
	return r.Header.Values(name)
}

// header is the first value, which is the one that most servers act on.
func (r *Request) header(name string) string {
	if values := r.values(name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (r *Request) hostname() string {
	host := r.Host
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host = host[:i]
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}

// query is the first value of a parameter.
func (r *Request) query(name string) string {
	for value := range r.queryValues(name) {
		return value
	}
	return ""
}

func (r *Request) queryValues(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		_, query, _ := strings.Cut(r.Target, "?")
		for pair := range strings.SplitSeq(query, "&") {
			key, value, _ := strings.Cut(pair, "=")
			key, _ = url.QueryUnescape(key)
			if key != name {
				continue
			}
			value, _ = url.QueryUnescape(value)
			if !yield(value) {
				return
			}
		}
	}
}

// cookie does not use http.ParseCookie, which gives up on a header when any one
// cookie in it is malformed.
func (r *Request) cookie(name string) string {
	for _, line := range r.values("Cookie") {
		for pair := range strings.SplitSeq(line, ";") {
			if key, value, _ := strings.Cut(pair, "="); strings.TrimSpace(key) == name {
				return strings.Trim(value, ` "`)
			}
		}
	}
	return ""
}
