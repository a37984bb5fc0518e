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
// nil if it finds no such request. For each rule it tries a request that meets the rule, and
// is otherwise like what most rules ask for.
func (s *Set) crowd() []*Rule {
	if len(s.rules) <= weir.MaxClaims {
		return nil
	}
	var all []item
	for _, rule := range s.rules {
		all = append(all, rule.Match.items()...)
	}
	counts := itemCounts{}
	for _, it := range all {
		counts[it]++
	}
	usual := counts.commonest(all)

	// In a very large file some rules are passed over, but never MaxClaims in a row.
	const mostTried = 2000
	step := min(1+len(s.rules)/mostTried, weir.MaxClaims)
	for i := 0; i < len(s.rules); i += step {
		met := s.rulesMet(counts.commonest(s.rules[i].Match.items()).request(usual))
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

// items is each value that the match lists, with the part of a request that it is for.
func (m *Match) items() (all []item) {
	for _, method := range m.Methods {
		all = append(all, item{exampleMethod, method})
	}
	for _, host := range m.Hosts {
		all = append(all, item{exampleHost, strings.Replace(host, "*", "x", 1)})
	}
	for i := range m.patterns {
		all = append(all, item{examplePath, "/" + strings.Join(m.patterns[i].example(), "/")})
	}
	for _, h := range m.Headers {
		for _, value := range h.Values {
			all = append(all, item{h.Name, strings.TrimSuffix(value, "*")})
		}
	}
	return all
}

type item struct{ part, value string }

// itemCounts is how many rules list each item.
type itemCounts map[item]int

// commonest has, for each part of a request, the one of the items that most rules list.
func (counts itemCounts) commonest(items []item) example {
	e := example{}
	for _, it := range items {
		chosen, ok := e[it.part]
		if !ok || counts[it] > counts[item{it.part, chosen}] {
			e[it.part] = it.value
		}
	}
	return e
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
