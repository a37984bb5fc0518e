package retry

import (
	"hash/maphash"
	"net/http"
	"sync"
	"time"
	"weak"
)

// maxPacers bounds what a transport remembers, beside the requests in progress.
const maxPacers = 4096

// hosts has a pacer for each host and credential, under a hash of the two, and a
// budget for each host.
type hosts struct {
	seed maphash.Seed

	mu      sync.Mutex
	pacers  map[uint64]*pacer
	budgets map[string]weak.Pointer[budget]
	tidyAt  int
}

func newHosts() *hosts {
	return &hosts{seed: maphash.MakeSeed(), pacers: map[uint64]*pacer{}, budgets: map[string]weak.Pointer[budget]{}, tidyAt: maxPacers}
}

// enter returns the request's pacer, which is kept at least until leave.
func (h *hosts) enter(r *http.Request) *pacer {
	key := maphash.String(h.seed, r.URL.Host)
	mix := func(text string) { key = key*31 + maphash.String(h.seed, text) }
	if r.Host != r.URL.Host && r.Host != "" {
		mix(r.Host)
	}
	for i := 0; i < len(credentialHeaders) && len(r.Header) > 0; i++ {
		for _, value := range r.Header[credentialHeaders[i]] {
			mix(value)
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.pacers[key]
	if p == nil {
		if len(h.pacers) >= h.tidyAt {
			h.tidy()
		}
		p = &pacer{budget: h.budgets[r.URL.Host].Value()}
		if p.budget == nil {
			p.budget = new(budget)
			h.budgets[r.URL.Host] = weak.Make(p.budget)
		}
		h.pacers[key] = p
	}
	p.users++
	return p
}

func (h *hosts) leave(p *pacer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	p.users--
}

// tidy forgets half of the pacers, those that hold nobody back first. It needs h.mu.
func (h *hosts) tidy() {
	now := time.Now()
	for _, evenIfHolding := range []bool{false, true} {
		for key, p := range h.pacers {
			if len(h.pacers) > maxPacers/2 && p.users == 0 && (evenIfHolding || !p.earliest(false).After(now)) {
				delete(h.pacers, key)
			}
		}
	}
	for host, b := range h.budgets {
		if b.Value() == nil {
			delete(h.budgets, host)
		}
	}
	h.tidyAt = max(maxPacers, 2*len(h.pacers))
}

// budget keeps a dead server's traffic from multiplying. Failures may be retried 50
// times in a burst; beyond that, once for every ten calls and once a second.
// Refusals need none of it: the pacer lets one request at a time ask for all.
type budget struct {
	mu    sync.Mutex
	spent int // in tenths of a retry
	at    time.Time
}

func (b *budget) call() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spent = max(b.spent-1, 0)
}

func (b *budget) retry(now time.Time) bool {
	const retry, burst, tenth = 10, 500, 100 * time.Millisecond
	b.mu.Lock()
	defer b.mu.Unlock()
	if earned := int(min(now.Sub(b.at)/tenth, burst)); earned > 0 {
		b.spent, b.at = max(b.spent-earned, 0), now
	}
	if b.spent+retry > burst {
		return false
	}
	b.spent += retry
	return true
}
