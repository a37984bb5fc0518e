package admit_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/rules"
)

// rig is a gate that writes down what it sees.
type rig struct {
	*admit.Gate
	t      *testing.T
	rules  *rules.Set
	counts admit.Counts
	seen   []string
}

func newRig(t *testing.T, text string) *rig {
	return newRigOn(t, weir.NewMemory(), text)
}

func newRigOn(t *testing.T, store weir.Store, text string) *rig {
	set, err := rules.Parse(store, "", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, rules: set}
	r.Gate = r.counts.Gate()
	r.Holds = true
	r.OnDecision = func(ctx context.Context, claims []weir.Claim, each []weir.Decision, all weir.Decision) {
		r.counts.Observe(ctx, claims, each, all)
		r.seen = append(r.seen, fmt.Sprint("allowed ", all.Allowed))
	}
	return r
}

func (r *rig) open(ctx context.Context) *admit.Ticket {
	ticket := r.Open(ctx)
	ticket.Match(r.rules, rules.Request{Target: "/", Peer: "203.0.113.9"})
	return ticket
}

func (r *rig) decide(ctx context.Context) *admit.Ticket {
	r.t.Helper()
	ticket := r.open(ctx)
	if err := ticket.Decide(); err != nil {
		r.t.Fatal(err)
	}
	return ticket
}

func (r *rig) saw(want ...string) {
	r.t.Helper()
	if !slices.Equal(r.seen, want) {
		r.t.Errorf("the gate saw %q, want %q", r.seen, want)
	}
	r.seen = nil
}

func (r *rig) remains(want int64) {
	r.t.Helper()
	ticket := r.open(r.t.Context())
	defer ticket.Close()
	if err := ticket.Peek(); err != nil || ticket.Decision.Remaining != want {
		r.t.Errorf("%d remain, and the error is %v; want %d", ticket.Decision.Remaining, err, want)
	}
}

func TestARequestThatRanIsFinishedOnce(t *testing.T) {
	r := newRig(t, `rules: [{name: a, limits: 100/h, cost: 50}]`)
	ticket := r.decide(t.Context())
	for range 2 {
		if err := ticket.Finish(admit.Outcome{Status: 201, Cost: new(int64(10))}); err != nil {
			t.Fatal(err)
		}
	}
	ticket.Close()
	r.remains(90)
	r.saw("allowed true")

	r.decide(t.Context()).Close()
	r.saw("allowed true")
	r.decide(t.Context()).Close()
	r.saw("allowed false")
}

func TestARequestCanBeFinishedElsewhere(t *testing.T) {
	r := newRig(t, `rules: [{name: a, limits: 100/h, cost: 50}]`)
	ticket := r.decide(t.Context())
	claim := ticket.Claims[0]
	token := ticket.Token(0)
	ticket.HandOver()
	ticket.Close()
	r.saw("allowed true")

	resumed, err := r.Resume(t.Context(), claim.Limiter, claim.Key, token)
	if err != nil || resumed.Finish(admit.Outcome{Status: 200, Cost: new(int64(70))}) != nil {
		t.Fatal(err)
	}
	r.remains(30)
}

func TestAQueuedRequestIsSeenWhenItsDecisionIsFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, `rules: [{name: a, limits: 1/s leaky-bucket burst 9}, {name: trial, limits: 9/h, shadow: true}]`)
		r.decide(t.Context()).HandOver()
		r.saw("allowed true")

		hurried, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		ticket := r.decide(hurried)
		r.saw()
		if err := ticket.AwaitTurn(); err != nil || ticket.Decision.RetryAfter != time.Second {
			t.Errorf("got %+v and %v", ticket.Decision, err)
		}
		ticket.Close()
		r.saw("allowed false")

		leaving, leave := context.WithCancel(t.Context())
		ticket = r.decide(leaving)
		leave()
		if ticket.AwaitTurn() == nil {
			t.Error("a request whose caller had left got its turn")
		}
		ticket.Close()
		r.saw("allowed true")
		r.remains(8)
		if trial := r.decide(t.Context()).Each[1]; trial.Remaining != 7 {
			t.Errorf("after two requests that count, the shadow rule has %d left", trial.Remaining)
		}
	})
}

func TestCountsGoByWhatEachRuleMadeOfARequest(t *testing.T) {
	r := newRig(t, `rules: [{name: tight, limits: 2/h}, {name: loose, limits: 9/h}, {name: trial, limits: 1/h, shadow: true}]`)
	for range 3 {
		r.decide(t.Context()).Close()
	}
	ticket := r.open(t.Context())
	if err := ticket.Charge(); err != nil || len(ticket.Claims) != 2 {
		t.Errorf("a charge left %d claims, and gave %v", len(ticket.Claims), err)
	}
	for rule, want := range map[string][admit.CountedResults]int64{"tight": {2, 1, 0}, "loose": {2, 0, 0}, "trial": {1, 0, 2}} {
		if got := r.counts.Of(rule); got != want {
			t.Errorf("%s has the counts %v, want %v", rule, got, want)
		}
	}
}

func TestOnlyWhatWasChargedIsGivenBack(t *testing.T) {
	store := weir.NewMemory()
	var limiters [3]*weir.Limiter
	ticket := new(admit.Gate).Open(t.Context())
	for i, mode := range []weir.Mode{weir.Enforce, weir.Peek, weir.Shadow} {
		limiters[i], _ = weir.New(store, fmt.Sprint(mode), weir.FixedWindow(10, weir.MaxPeriod))
		_, _ = limiters[i].AllowN(t.Context(), "k", 5)
		ticket.Claims = append(ticket.Claims, weir.Claim{Limiter: limiters[i], Key: "k", Cost: int64(4 + i), Mode: mode})
	}
	if err := errors.Join(ticket.Wait(), ticket.Settle(0, nil)); err != nil {
		t.Fatal(err)
	}
	for _, l := range limiters {
		if d, _ := l.Peek(t.Context(), "k", 0); d.Remaining != 5 {
			t.Errorf("mode %s has %d left, want 5", l.Name(), d.Remaining)
		}
	}
}
