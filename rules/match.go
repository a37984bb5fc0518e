package rules

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Match selects requests. Each list that is not empty must have an item that fits.
type Match struct {
	Methods []string // GET brings HEAD with it
	Hosts   []string // in lower case; *.example.com stands for any name below it
	Paths   []string
	Headers []HeaderMatch

	patterns []pattern
}

// HeaderMatch wants a header to have one of the values. A final * stands for any rest.
type HeaderMatch struct {
	Name   string
	Values []string
}

func (h HeaderMatch) fits(got string) bool {
	return slices.ContainsFunc(h.Values, func(want string) bool {
		return got == want || isWildcard(want) && strings.HasPrefix(got, want[:len(want)-1])
	})
}

func isWildcard(value string) bool { return strings.HasSuffix(value, "*") }

var secretHeader = regexp.MustCompile(`(?i)key|token|auth|secret|cookie`)

// String describes the match in words, with the values of credentials masked.
func (m Match) String() string {
	var parts []string
	add := func(what string, anyOf []string) {
		if len(anyOf) > 0 {
			parts = append(parts, what+" "+strings.Join(anyOf, " or "))
		}
	}
	add("method", m.Methods)
	add("host", m.Hosts)
	add("path", m.Paths)
	for _, h := range m.Headers {
		values := slices.Clone(h.Values)
		for i, value := range values {
			if secretHeader.MatchString(h.Name) && !isWildcard(value) {
				values[i] = Mask(value)
			}
		}
		add(fmt.Sprintf("header %s:", h.Name), values)
	}
	if len(parts) == 0 {
		return "every request"
	}
	return strings.Join(parts, ", ")
}

func (m *Match) test(v *view) (pathMatch, bool) {
	if len(m.Methods) > 0 && !slices.ContainsFunc(m.Methods, func(method string) bool { return strings.EqualFold(method, v.Method) }) {
		return pathMatch{}, false
	}
	if len(m.Hosts) > 0 {
		if host := v.hostname(); !slices.ContainsFunc(m.Hosts, func(want string) bool { return hostFits(want, host) }) {
			return pathMatch{}, false
		}
	}
	for _, h := range m.Headers {
		if !slices.ContainsFunc(v.values(h.Name), h.fits) {
			return pathMatch{}, false
		}
	}
	for i := range m.patterns {
		p := &m.patterns[i]
		if p.matches(v.paths[0]) {
			return pathMatch{p, v.paths[0]}, true
		} else if v.paths[1] != nil && p.matches(v.paths[1]) {
			return pathMatch{p, v.paths[1]}, true
		}
	}
	return pathMatch{}, len(m.patterns) == 0
}

func hostFits(want, host string) bool {
	return want == host || want[0] == '*' && strings.HasSuffix(host, want[1:])
}

func (m *Match) addMethod(method string) {
	if m.Methods = append(m.Methods, method); method == http.MethodGet {
		m.Methods = append(m.Methods, http.MethodHead)
	}
}

// overlaps reports whether one request can meet both matches. Headers never rule
// that out, as a request can repeat one.
func (m *Match) overlaps(o *Match) bool {
	return anyPair(m.Methods, o.Methods, func(a, b string) bool { return a == b }) &&
		anyPair(m.Hosts, o.Hosts, func(a, b string) bool { return hostFits(a, b) || hostFits(b, a) }) &&
		anyPair(m.patterns, o.patterns, func(a, b pattern) bool { return a.overlaps(&b) })
}

func anyPair[T any](as, bs []T, meet func(a, b T) bool) bool {
	return len(as) == 0 || len(bs) == 0 ||
		slices.ContainsFunc(as, func(a T) bool { return slices.ContainsFunc(bs, func(b T) bool { return meet(a, b) }) })
}
