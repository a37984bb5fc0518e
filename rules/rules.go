// Package rules reads the rule file, and turns a request's attributes into claims.
// The HTTP and gRPC middleware, the decision server, the proxy and the audit all
// match through it, so a rule behaves the same in each.
//
//	trusted_proxies: [10.0.0.0/8]
//	rules:
//	  - name: login
//	    match: {method: POST, path: /login}
//	    limits: [5/min, 20/h]
//	  - name: api
//	    match: {path: /api/*}
//	    key: header:X-API-Key
//	    limits: [10/s burst 20]
//
// Every rule that matches applies, all or nothing. Usage is kept under the rule's
// name, so it outlives a reload. docs/rules.md has the whole format.
package rules

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/weir-go/weir"
)

// DefaultName is the name of the rule that [FromLimits] makes.
const DefaultName = "default"

// Source gives the rules that are in force: a [*Set], or a [*Watcher].
type Source interface{ Current() *Set }

// Set is a list of rules, bound to a store. It does not change, and is safe for
// concurrent use. The zero Set limits nothing.
type Set struct {
	rules  []*Rule
	byName map[string]*Rule
	index  index

	usesPaths bool

	trusted, exempt prefixes[bool]
	warning         *sync.Once // of forwarding headers that are ignored
}

// Rule is one rule of a set. Its fields are for reading.
type Rule struct {
	Name      string
	Shadow    bool
	Match     Match
	Key       []KeyPart // empty if all requests share one key
	Limiter   *weir.Limiter
	Cost      int64
	Costs     []Cost
	Overrides []*Override

	set       *Set
	overrides overrideIndex
}

// Cost replaces a rule's cost for the requests that it matches.
type Cost struct {
	Match Match
	Cost  int64
}

// Option changes how a set is made.
type Option func(*settings)

type settings struct {
	shadow  bool
	trusted []netip.Prefix
	key     []KeyPart
	warning *sync.Once
}

// Shadow makes every rule a shadow rule.
func Shadow() Option { return func(s *settings) { s.shadow = true } }

// TrustProxies adds to the proxies whose X-Forwarded-For is believed.
func TrustProxies(proxies ...netip.Prefix) Option {
	return func(s *settings) { s.trusted = append(s.trusted, proxies...) }
}

// DefaultKey replaces ip as the key of rules that name none. With no parts, all
// requests share one key.
func DefaultKey(parts ...KeyPart) Option { return func(s *settings) { s.key = parts } }

func newSettings(options []Option) settings {
	s := settings{key: []KeyPart{{From: FromAddress}}, warning: new(sync.Once)}
	for _, option := range options {
		option(&s)
	}
	return s
}

func (s settings) newSet() *Set {
	set := &Set{byName: map[string]*Rule{}, warning: s.warning}
	for _, p := range s.trusted {
		set.trusted.add(p, true)
	}
	return set
}

func (s *Set) add(r *Rule) {
	r.set = s
	s.index.add(int32(len(s.rules)), &r.Match)
	s.usesPaths = s.usesPaths || len(r.Match.Paths) > 0 || slices.ContainsFunc(r.Costs, func(c Cost) bool { return len(c.Match.Paths) > 0 })
	s.rules, s.byName[r.Name] = append(s.rules, r), r
}

// FromLimiter is a set of one rule, which puts every request to the limiter by its
// client's address.
func FromLimiter(limiter *weir.Limiter, options ...Option) *Set {
	settings := newSettings(options)
	s := settings.newSet()
	s.add(&Rule{Name: limiter.Name(), Shadow: settings.shadow, Key: settings.key, Limiter: limiter, Cost: 1})
	return s
}

// FromLimits is [FromLimiter] for a new limiter named [DefaultName].
func FromLimits(store weir.Store, limits []weir.Limit, options ...Option) (*Set, error) {
	limiter, err := weir.New(store, DefaultName, limits...)
	if err != nil {
		return nil, err
	}
	return FromLimiter(limiter, options...), nil
}

// Current returns the set itself.
func (s *Set) Current() *Set { return s }

// Rules are in the order of the file.
func (s *Set) Rules() []*Rule { return slices.Clone(s.rules) }

// Rule finds a rule by name. No name means the set's one rule, or else the one
// named [DefaultName].
func (s *Set) Rule(name string) (*Rule, error) {
	if r := s.byName[name]; r != nil {
		return r, nil
	} else if name == "" && len(s.rules) == 1 {
		return s.rules[0], nil
	} else if r := s.byName[DefaultName]; name == "" && r != nil {
		return r, nil
	}
	const shown = 20
	var names []string
	for _, r := range s.rules[:min(len(s.rules), shown)] {
		names = append(names, r.Name)
	}
	if len(names) == 0 {
		return nil, errors.New("there are no rules")
	} else if name == "" {
		return nil, fmt.Errorf("no rule is named; name one of %s", strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("unknown rule %.80q; use one of %s", name, strings.Join(names, ", "))
}

// Exempt are the clients that no rule applies to.
func (s *Set) Exempt() []netip.Prefix { return s.exempt.list() }

// TrustedProxies are those whose X-Forwarded-For is believed.
func (s *Set) TrustedProxies() []netip.Prefix { return s.trusted.list() }

// Claims appends a claim for each rule that the request meets, in the order of the
// rules. A claim's limiter has its rule's name.
func (s *Set) Claims(claims []weir.Claim, r *Request) []weir.Claim {
	v := views.Get().(*view)
	defer v.release()
	v.Request, v.client = *r, s.client(r.Peer, r.values("X-Forwarded-For"))
	if _, exempt := s.exempt.find(v.client.addr); exempt {
		return claims
	}
	if s.usesPaths {
		v.paths[0], v.paths[1] = splitPath(r.Target, v.room[:0])
	}
	for _, i := range s.index.candidates(make([]int32, 0, 16), v) {
		rule := s.rules[i]
		if path, ok := rule.Match.test(v); ok {
			if claim, limited := rule.claim(v, path); limited {
				claims = append(claims, claim)
			}
		}
	}
	return claims
}

func (r *Rule) claim(v *view, path pathMatch) (weir.Claim, bool) {
	cost := r.costOf(v)
	if both := v.paths; both[1] != nil && len(r.Costs) > 0 { // a cheap reading of the path must not discount the other
		v.paths = [2][]string{both[0]}
		cost = r.costOf(v)
		v.paths = [2][]string{both[1]}
		cost, v.paths = max(cost, r.costOf(v)), both
	}
	values := make([]string, 0, 4)
	for _, part := range r.Key {
		values = append(values, part.value(v, path))
	}
	return r.claimOn(values, v.client, cost)
}

func (r *Rule) costOf(v *view) int64 {
	for i := range r.Costs {
		if _, ok := r.Costs[i].Match.test(v); ok {
			return r.Costs[i].Cost
		}
	}
	return r.Cost
}

// ClaimFor is the rule's claim for a key that is given outright, with a value for
// each part of the rule's key. If the key is exempt or unlimited, the claim has no limiter.
func (r *Rule) ClaimFor(values []string, cost int64) (weir.Claim, error) {
	if len(r.Key) > 0 && (len(values) != len(r.Key) || slices.Contains(values, "")) {
		return weir.Claim{}, fmt.Errorf("rule %q needs a key with a value for each of %v", r.Name, r.Key)
	}
	var c client
	for i, part := range r.Key {
		if part.From == FromAddress {
			c = bareClient(values[i])
		} else if part == authorization {
			values = slices.Clone(values)
			values[i] = credential(values[i])
		}
	}
	claim, _ := r.claimOn(values, c, cost)
	if _, exempt := r.set.exempt.find(c.addr); exempt {
		claim.Limiter = nil
	}
	return claim, nil
}

// ClaimByAddress is the rule's claim for a client that sent none of its key.
func (r *Rule) ClaimByAddress(address netip.Addr, cost int64) weir.Claim {
	claim, _ := r.claimOn(make([]string, len(r.Key)), client{addr: address.Unmap()}, cost)
	return claim
}

func (r *Rule) claimOn(values []string, c client, cost int64) (weir.Claim, bool) {
	claim := weir.Claim{Limiter: r.Limiter, Key: joinKey(r.Key, values, c), Cost: cost}
	if len(r.Overrides) > 0 {
		if o := r.overrides.find(r.Key[0], values[0], c); o != nil {
			claim.Limiter = o.Limiter
		}
	}
	if r.Shadow {
		claim.Mode = weir.Shadow
	}
	return claim, claim.Limiter != nil
}
