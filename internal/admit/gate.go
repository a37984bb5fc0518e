// Package admit is the one way of a request, from its attributes to its outcome. The HTTP
// middleware, the gRPC interceptors, the proxy, the JSON API, Envoy's service, the audit and
// the retrying client all take it:
//
//	ticket := gate.Open(ctx)
//	defer ticket.Close()
//	ticket.Match(rules, attributes) // or append to ticket.Claims
//	err := ticket.Decide()          // then ticket.AwaitTurn(), if the gate holds requests
//	err = ticket.AwaitShedder()     // if ticket.Shed came before the decision
//	… do the work, if ticket.Decision.Allowed …
//	ticket.Respond(status)          // if the status is known before the end
//	ticket.Finish(outcome)
//
// What an interface adds is its own protocol: how to read the attributes, how to word a
// refusal, and what it can see of the outcome.
package admit

import (
	"context"
	"log/slog"
	"sync"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/counting"
	"github.com/weir-go/weir/internal/lograte"
	"github.com/weir-go/weir/internal/request"
)

// Rules turn a request's attributes into claims. A *rules.Set is one.
type Rules interface {
	// Match appends a claim for each rule that the request meets.
	Match(claims []weir.Claim, r request.Request) []weir.Claim
	// Has reports whether there is a rule with that name.
	Has(name string) bool
	// Policies has the count, ban and settle of the rules that have any.
	Policies() counting.Policies
}

// Observer sees a request's final decision, with each claim's own beside it. It must not
// keep the slices.
type Observer func(ctx context.Context, claims []weir.Claim, each []weir.Decision, all weir.Decision)

// Gate is how one interface admits its requests. The zero value decides, and does nothing
// else. It is safe for concurrent use once its fields are set.
type Gate struct {
	// Holds says that a request waits here for its turn in a leaky bucket. Otherwise the
	// decision tells the caller how long to wait.
	Holds bool
	// SeesNoResponse says that an allowed request's outcome never becomes known, as in forward
	// auth. A rule with count then charges it nothing, and any other keeps its estimate.
	SeesNoResponse bool

	OnDecision Observer
	OnError    func(ctx context.Context, err error)
}

var tickets = sync.Pool{New: func() any { return newTicket() }}

// Open returns a ticket with no claims yet.
func (g *Gate) Open(ctx context.Context) *Ticket {
	t := tickets.Get().(*Ticket)
	t.gate = g
	t.parent = ctx
	return t
}

// report gives an error to OnError. It passes over one that came of the caller's going away.
func (g *Gate) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && g.OnError != nil {
		g.OnError(ctx, err)
	}
}

var errorLog, shadowLog lograte.EverySecond

// LogError is an OnError that logs why there was no decision.
func LogError(_ context.Context, err error) {
	if errorLog.Due() {
		slog.Error("a rate limit could not be decided, so the request fails", "cause", err)
	}
}

// LogShadows is an [Observer] that logs what shadow rules would refuse.
func LogShadows(_ context.Context, claims []weir.Claim, each []weir.Decision, _ weir.Decision) {
	for i := range claims {
		if claims[i].Mode == weir.Shadow && !each[i].Allowed && shadowLog.Due() {
			slog.Info("a shadow rule would have refused a request", "rule", each[i].Name(), "limit", each[i].Limit())
		}
	}
}
