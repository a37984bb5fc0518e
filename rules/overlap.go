package rules

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/weir-go/weir"
)

// This file finds rules that one request can meet together, where the two could not be
// decided together, so that the file is refused and not the request.

// overlaps reports whether one request can meet both matches. Headers never rule
// that out, as a request can repeat one.
func (m *Match) overlaps(o *Match) bool {
	return anyPair(m.Methods, o.Methods, func(a, b string) bool { return a == b }) &&
		anyPair(m.Hosts, o.Hosts, func(a, b string) bool { return hostFits(a, b) || hostFits(b, a) }) &&
		anyPair(m.patterns, o.patterns, func(a, b pattern) bool { return a.overlaps(&b) }) &&
		!m.excepts(o) && !o.excepts(m)
}

// excepts reports whether one of m's exceptions covers all that o matches.
func (m *Match) excepts(o *Match) bool {
	return slices.ContainsFunc(m.Except, func(e Match) bool {
		return len(e.Headers) == 0 &&
			coversAll(e.Methods, o.Methods, func(a, b string) bool { return a == b }) &&
			coversAll(e.Hosts, o.Hosts, hostFits) &&
			coversAll(e.patterns, o.patterns, func(a, b pattern) bool { return a.covers(&b) })
	})
}

// anyPair and coversAll take lists of a match, in which an empty one stands for anything.
func anyPair[T any](as, bs []T, meet func(a, b T) bool) bool {
	if len(as) == 0 || len(bs) == 0 {
		return true
	}
	return slices.ContainsFunc(as, func(a T) bool {
		return slices.ContainsFunc(bs, func(b T) bool { return meet(a, b) })
	})
}

func coversAll[T any](as, bs []T, covers func(a, b T) bool) bool {
	if len(as) == 0 {
		return true
	}
	for _, b := range bs {
		if !slices.ContainsFunc(as, func(a T) bool { return covers(a, b) }) {
			return false
		}
	}
	return len(bs) > 0
}

// crowd returns more rules than one decision can hold, all of which one request meets, or
// nil if it finds no such request. For each rule it tries one that meets the rule, and is
// otherwise like what most rules ask for.
func (s *Set) crowd() []*Rule {
	if len(s.rules) <= weir.MaxClaims {
		return nil
	}
	// In a very large file some rules are passed over, but never MaxClaims in a row.
	const mostTried = 2000
	step := min(1+len(s.rules)/mostTried, weir.MaxClaims)
	usual := s.usualExample()
	for i := 0; i < len(s.rules); i += step {
		met := s.rulesMet(s.rules[i].Match.example().request(usual))
		if len(met) > weir.MaxClaims {
			return met
		}
	}
	return nil
}

func (s *Set) rulesMet(r *Request) []*Rule {
	v := s.newView(r)
	defer v.release()
	var met []*Rule
	for _, i := range s.index.candidates(nil, v) {
		if _, ok := s.rules[i].Match.test(v, &v.readings[0]); ok {
			met = append(met, s.rules[i])
		}
	}
	return met
}

// example is what a request needs to meet a match: its headers by name, and its other parts
// under the names below, which no header can have.
type example map[string]string

const (
	exampleMethod = ":method"
	exampleHost   = ":host"
	examplePath   = ":path"
)

func (m *Match) example() example {
	e := example{}
	if len(m.Methods) > 0 {
		e[exampleMethod] = m.Methods[0]
	}
	if len(m.Hosts) > 0 {
		e[exampleHost] = strings.Replace(m.Hosts[0], "*", "x", 1)
	}
	if len(m.patterns) > 0 {
		e[examplePath] = "/" + strings.Join(m.patterns[0].example(), "/")
	}
	for _, h := range m.Headers {
		e[h.Name] = strings.TrimSuffix(h.Values[0], "*")
	}
	return e
}

// usualExample has, for each part of a request, the value that most rules ask for.
func (s *Set) usualExample() example {
	counts := map[[2]string]int{}
	usual := example{}
	for _, rule := range s.rules {
		for part, value := range rule.Match.example() {
			counts[[2]string{part, value}]++
			if counts[[2]string{part, value}] >= counts[[2]string{part, usual[part]}] {
				usual[part] = value
			}
		}
	}
	return usual
}

// request fills what the example leaves open from another.
func (e example) request(usual example) *Request {
	return &Request{
		Method: cmp.Or(e[exampleMethod], usual[exampleMethod], http.MethodGet),
		Host:   cmp.Or(e[exampleHost], usual[exampleHost]),
		Target: cmp.Or(e[examplePath], usual[examplePath], "/"),
		Header: exampleHeader{e, usual},
	}
}

// exampleHeader takes a header from the first example that has it.
type exampleHeader []example

func (h exampleHeader) Values(name string) []string {
	for _, e := range h {
		if value, ok := e[name]; ok {
			return []string{value}
		}
	}
	return nil
}
