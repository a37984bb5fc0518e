package admit_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/usage"
)

const client = "203.0.113.9"

// respond takes a request through to its status, and reports whether it was allowed.
func (r *rig) respond(status int) bool {
	ticket := r.decide(r.t.Context())
	defer ticket.Close()
	ticket.Respond(status)
	return ticket.Decision.Allowed
}

func (r *rig) limiter(name string) *weir.Limiter {
	r.t.Helper()
	rule, err := r.rules.Rule(name)
	if err != nil {
		r.t.Fatal(err)
	}
	return rule.Limiter
}

func (r *rig) peek(rule string) weir.Decision {
	r.t.Helper()
	d, err := r.limiter(rule).Peek(r.t.Context(), client, 1)
	if err != nil {
		r.t.Fatal(err)
	}
	return d
}

func (r *rig) hasLeft(rule string, want int64) {
	r.t.Helper()
	if got := r.peek(rule).Remaining; got != want {
		r.t.Errorf("%s has %d left, want %d", rule, got, want)
	}
}

func (r *rig) bans(rule string, want bool) {
	r.t.Helper()
	if got := r.peek(rule).Banned(); got != want {
		r.t.Errorf("%s has a ban: %v, want %v", rule, got, want)
	}
}

func figure(n int64) func(*usage.Source) (int64, bool) {
	return func(*usage.Source) (int64, bool) { return n, n >= 0 }
}

func TestTheFinalCostOfARequest(t *testing.T) {
	for name, c := range map[string]struct {
		own     *int64
		outcome admit.Outcome
		want    int64
	}{
		"the figure":                   {outcome: admit.Outcome{Status: 200, Figure: figure(7)}, want: 7},
		"no figure":                    {outcome: admit.Outcome{Status: 200, Figure: figure(-1)}, want: 20},
		"a status that does not count": {outcome: admit.Outcome{Status: 500, Figure: figure(7)}, want: 0},
		"no status":                    {want: 20},
		"a small part":                 {outcome: admit.Outcome{Status: 200, Figure: figure(7), Partial: true}, want: 20},
		"a large part":                 {outcome: admit.Outcome{Status: 200, Figure: figure(33), Partial: true}, want: 33},
		"the handler's figure":         {own: new(int64(3)), outcome: admit.Outcome{Status: 200, Figure: figure(7)}, want: 3},
		"the handler's, not counted":   {own: new(int64(3)), outcome: admit.Outcome{Status: 500}, want: 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, `rules: [{name: a, limits: 100/h, cost: 20, count: 2xx, settle: bytes}]`)
			ticket := r.decide(t.Context())
			r.hasLeft("a", 80)
			if c.own != nil {
				_ = ticket.Settle(*c.own, nil)
			}
			if err := ticket.Finish(c.outcome); err != nil {
				t.Fatal(err)
			}
			ticket.Close()
			r.hasLeft("a", 100-c.want)
		})
	}
}

func TestOnlyFinishedRequestsStartABan(t *testing.T) {
	r := newRig(t, `rules: [{name: a, limits: 3/h, count: 401, ban: 2h}]`)
	running := r.decide(t.Context())
	r.respond(401)
	r.respond(401)
	r.hasLeft("a", 0)
	r.bans("a", false)
	running.Respond(200)
	_ = running.Settle(1, nil)
	running.Close()
	r.hasLeft("a", 1)

	last := r.decide(t.Context())
	last.Respond(401)
	r.bans("a", true)
	last.Close()
}

func TestARequestWithNoStatusCountsTowardsABan(t *testing.T) {
	r := newRig(t, `rules: [{name: a, limits: 1/h, count: 401, ban: 2h}]`)
	r.decide(t.Context()).Close()
	r.bans("a", true)
}

func TestABanAloneStrikesOnceAndAtOnce(t *testing.T) {
	r := newRig(t, `rules: [{name: a, limits: 3/h, ban: 2h}]`)
	running := r.decide(t.Context())
	_ = running.Settle(1, nil)
	running.Close()
	r.respond(200)
	r.bans("a", false)
	defer r.decide(t.Context()).Close()
	r.bans("a", true)
}

func TestRefusalsCountOnlyForARuleThatNames429(t *testing.T) {
	r := newRig(t, `rules: [{name: tight, limits: 1/h, count: [200, 429]}, {name: class, limits: 9/h, count: 4xx},
		{name: pests, limits: 3/h, count: 429, ban: 2h}, {name: trial, limits: 2/h, count: 429, ban: 2h, shadow: true}]`)
	for range 3 {
		r.respond(200)
	}
	r.hasLeft("class", 9)
	r.hasLeft("pests", 1)
	r.bans("trial", true)
	r.respond(200)
	r.bans("pests", true)
}

func TestARefusalByAnotherRulesBanCounts(t *testing.T) {
	r := newRig(t, `rules: [{name: login, limits: 1/h, count: [401, 429], ban: 2h}, {name: pests, limits: 5/h, count: 429}]`)
	for range 3 {
		r.respond(401)
	}
	r.bans("login", true)
	r.hasLeft("pests", 3)
}

func TestOwnAndShadowRefusalsDoNotCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, `rules: [{name: own, limits: 1/min burst 1, count: [200, 429]}]`)
		for range 5 {
			r.respond(200)
		}
		time.Sleep(time.Minute)
		r.hasLeft("own", 1)

		r = newRig(t, `rules: [{name: trial, limits: 0/h, shadow: true}, {name: pests, limits: 3/h, count: 429}]`)
		r.respond(200)
		r.hasLeft("pests", 3)
	})
}

func TestWithoutAResponseOnlyRefusalsCount(t *testing.T) {
	r := newRig(t, `rules: [{name: tight, limits: 2/h, settle: bytes}, {name: pests, limits: 2/h, count: [401, 429], ban: 2h},
		{name: trial, limits: 1/h, count: 401, ban: 2h, shadow: true}]`)
	r.SeesNoResponse = true
	r.decide(t.Context()).Close()
	r.decide(t.Context()).Close()
	r.hasLeft("tight", 0)
	r.hasLeft("pests", 2)
	r.hasLeft("trial", 1)
	r.decide(t.Context()).Close()
	r.decide(t.Context()).Close()
	r.bans("pests", true)
}

func TestPlacesAreFreedOnEveryWayOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, `rules: [{name: places, limits: 2 in-flight}, {name: trial, limits: 5 in-flight, shadow: true},
			{name: queue, limits: 1/s leaky-bucket burst 9}]`)
		first := r.decide(t.Context())
		leaving, leave := context.WithCancel(t.Context())
		queued := r.decide(leaving)
		r.hasLeft("trial", 3)
		if r.respond(200) {
			t.Error("a third request got a place")
		}
		leave()
		_ = queued.AwaitTurn()
		r.hasLeft("places", 1)
		queued.Close()
		_ = first.Finish(admit.Outcome{})
		r.hasLeft("places", 2)
		first.Close()
		r.decide(t.Context()).Close()
		r.hasLeft("places", 2)
		r.hasLeft("trial", 5)
	})
}

// handOver returns the token of a request that runs elsewhere.
func (r *rig) handOver(decide func(*admit.Ticket) error) string {
	r.t.Helper()
	ticket := r.Open(r.t.Context())
	defer ticket.Close()
	ticket.Follow(r.rules)
	ticket.Add(r.limiter("a"), client, 1)
	if err := decide(ticket); err != nil {
		r.t.Fatal(err)
	}
	ticket.HandOver()
	return ticket.Token(0)
}

func (r *rig) resume(token string, act func(*admit.Ticket) error) error {
	ticket, err := r.Resume(r.t.Context(), r.limiter("a"), client, token)
	if err != nil {
		return err
	}
	defer ticket.Close()
	ticket.Follow(r.rules)
	return act(ticket)
}

func (r *rig) finishTwice(token string, status int) {
	r.t.Helper()
	for range 2 {
		if err := r.resume(token, func(t *admit.Ticket) error { return t.Finish(admit.Outcome{Status: status}) }); err != nil {
			r.t.Fatal(err)
		}
	}
}

func TestATokenStrikesOnce(t *testing.T) {
	for name, c := range map[string]struct {
		count  string
		decide func(*admit.Ticket) error
	}{
		"counted":   {"count: 401,", (*admit.Ticket).Lease},
		"ban alone": {"", (*admit.Ticket).Lease},
		"charged":   {"count: 401,", (*admit.Ticket).Charge},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, `rules: [{name: a, limits: 2/h, `+c.count+` ban: 2h}]`)
			token := r.handOver(c.decide)
			held, _ := r.limiter("a").Allow(t.Context(), client) // so that only a strike is lacking
			r.finishTwice(token, 401)
			r.bans("a", false)
			_ = r.limiter("a").Settle(t.Context(), held, client, 1, 0)
			r.finishTwice(r.handOver(c.decide), 401)
			r.bans("a", true)
		})
	}
}

func TestATokenHoldsItsPlaceUntilItIsFinished(t *testing.T) {
	r := newRig(t, `rules: [{name: a, limits: [1 in-flight, 1/h], count: 401}]`)
	token := r.handOver((*admit.Ticket).Lease)
	if err := r.resume(token, (*admit.Ticket).Renew); err != nil {
		t.Fatal(err)
	}
	r.hasLeft("a", 0)
	r.finishTwice(token, 200)
	r.hasLeft("a", 1)
	if err := r.resume(token, (*admit.Ticket).Renew); !errors.Is(err, weir.ErrLeaseLost) {
		t.Errorf("renewing a finished token gave %v", err)
	}
}

// slowStore takes a second for each call.
type slowStore struct{ *weir.Memory }

func (s *slowStore) Decide(ctx context.Context, call *driver.Call) error {
	time.Sleep(time.Second)
	return s.Memory.Decide(ctx, call)
}

func TestASlowStoreDoesNotHoldUpTheEndOfAResponse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRigOn(t, &slowStore{weir.NewMemory()}, `rules: [{name: a, limits: 100/h, settle: bytes}]`)
		ticket := r.decide(t.Context())
		start := time.Now()
		_ = ticket.Finish(admit.Outcome{Figure: figure(40)})
		ticket.Close()
		if took := time.Since(start); took != 5*time.Millisecond {
			t.Errorf("finishing took %v", took)
		}
		r.hasLeft("a", 60)
	})
}

func TestAStatusWaitsOneRoundTripForAllItsRefunds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRigOn(t, &slowStore{weir.NewMemory()}, `rules: [{name: a, limits: 5/h, count: 401}, {name: b, limits: 9/h, count: 429}]`)
		ticket := r.decide(t.Context())
		defer ticket.Close()
		start := time.Now()
		ticket.Respond(200)
		if took := time.Since(start); took != time.Second {
			t.Errorf("responding took %v", took)
		}
		r.hasLeft("a", 5)
		r.hasLeft("b", 9)
	})
}

func TestPlacesDoNotWaitForTheSettling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRigOn(t, &slowStore{weir.NewMemory()}, `rules: [{name: a, limits: 100/h, settle: bytes}, {name: b, limits: 1 in-flight}]`)
		ticket := r.decide(t.Context())
		defer ticket.Close()
		start := time.Now()
		_ = ticket.Finish(admit.Outcome{Figure: figure(40)})
		if took := time.Since(start); took != time.Second {
			t.Errorf("finishing took %v, and freeing the place takes 1s", took)
		}
		r.hasLeft("a", 60)
		r.hasLeft("b", 1)
	})
}
