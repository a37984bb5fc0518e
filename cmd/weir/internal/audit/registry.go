package audit

import (
	"fmt"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/rules"
)

// registry holds each distinct thing once, so that an event is small.
type registry struct {
	// A plan is one of the set's limiters: a rule's own, or an override's.
	plans  []plan
	planOf map[*weir.Limiter]int32
	rules  []*rules.Rule

	mu       sync.Mutex
	subjects []subject
	routes   []route
	claims   []claim
	clients  int64
	known    memo // subjects, routes and clients, by hashes under different seeds

	bytes, mostBytes int64

	tapeOf []uint8 // by subject
}

type plan struct {
	rule   int
	limits []weir.Limit
}

// subject is one key of one rule.
type subject struct {
	key  string
	plan int32
}

// route is what a request claims: claims[first:][:count].
type route struct {
	first, count uint32
}

type claim struct {
	subject uint32
	plan    int32 // its subject's, unless an override for a range splits the subject's /56
	cost    int64
}

func newRegistry(config Config) *registry {
	r := &registry{rules: config.Rules.Rules(), planOf: map[*weir.Limiter]int32{}, mostBytes: config.MaxMemory / 2}
	for i, rule := range r.rules {
		limiters := []*weir.Limiter{rule.Limiter}
		for _, o := range rule.Overrides {
			limiters = append(limiters, o.Limiter)
		}
		for _, l := range limiters {
			if l != nil {
				r.planOf[l], r.plans = int32(len(r.plans)), append(r.plans, plan{i, l.Limits()})
			}
		}
	}
	return r
}

// entryBytes is about what one entry costs here and in the tallies that are kept for it.
const entryBytes = 100

// intern returns the number of a hash, which is next if it is new. It needs r.mu.
func (r *registry) intern(hash xxh3.Uint128, next, bytes int) (id uint32, added bool) {
	id, ok := r.known.get(hash)
	if !ok {
		id = uint32(next)
		r.known.put(hash, id)
		r.bytes += entryBytes + int64(bytes)
	}
	return id, !ok
}

// route returns the number of the route with these claims, whose hash is given.
func (r *registry) route(hash xxh3.Uint128, client string, claims []weir.Claim) (uint32, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if client != "" {
		if _, added := r.intern(xxh3.HashString128Seed(client, 1), 0, 0); added {
			r.clients++
		}
	}
	id, added := r.intern(hash, len(r.routes), 16*len(claims))
	if !added {
		return id, nil
	}
	r.routes = append(r.routes, route{uint32(len(r.claims)), uint32(len(claims))})
	for _, c := range claims {
		plan := r.planOf[c.Limiter]
		s, added := r.intern(xxh3.HashString128Seed(c.Key, uint64(2+r.plans[plan].rule)), len(r.subjects), len(c.Key))
		if added {
			r.subjects = append(r.subjects, subject{strings.Clone(c.Key), plan})
		}
		r.claims = append(r.claims, claim{s, plan, c.Cost})
	}
	if r.bytes > r.mostBytes {
		return 0, fmt.Errorf("%s distinct keys take more than half of the %s of memory allowed; raise --max-memory",
			humanize.Comma(int64(len(r.subjects))), humanize.IBytes(uint64(2*r.mostBytes)))
	}
	return id, nil
}

func (r *registry) claimsOf(route uint32) []claim {
	return r.claims[r.routes[route].first:][:r.routes[route].count]
}

func (r *registry) ruleOf(subject uint32) int { return r.plans[r.subjects[subject].plan].rule }

// limitsOf are a rule's own limits.
func (r *registry) limitsOf(rule int) []weir.Limit {
	return r.plans[r.planOf[r.rules[rule].Limiter]].limits
}

// show is a subject's key as it may be printed.
func (r *registry) show(subject uint32) string {
	return r.rules[r.ruleOf(subject)].ShowKey(r.subjects[subject].key)
}

// partition gives each route one of n tapes, so that routes which share a subject,
// however indirectly, share a tape. It ends the interning.
func (r *registry) partition(n int) (tapeOf []uint8) {
	r.known = memo{}
	parent := make([]uint32, len(r.subjects))
	for i := range parent {
		parent[i] = uint32(i)
	}
	root := func(s uint32) uint32 {
		for parent[s] != s {
			parent[s] = parent[parent[s]]
			s = parent[s]
		}
		return s
	}
	for route := range r.routes {
		for pair := r.claimsOf(uint32(route)); len(pair) > 1; pair = pair[1:] {
			parent[root(pair[1].subject)] = root(pair[0].subject)
		}
	}
	// Neighbouring subjects share a tape, so that two cores do not write to one cache line.
	r.tapeOf, tapeOf = make([]uint8, len(parent)), make([]uint8, len(r.routes))
	for s := range r.tapeOf {
		r.tapeOf[s] = uint8(int(root(uint32(s))) / min(1+len(parent)/256, 32) % n)
	}
	for route := range tapeOf {
		if claims := r.claimsOf(uint32(route)); len(claims) > 0 {
			tapeOf[route] = r.tapeOf[claims[0].subject]
		}
	}
	return tapeOf
}
