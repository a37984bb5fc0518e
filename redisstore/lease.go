package redisstore

import (
	"time"

	"github.com/weir-go/weir"
)

const (
	// leaseTime is how long a reply from Redis is acted on.
	leaseTime = 10 * time.Second
	// refusalTime is how long a refusal is repeated without asking, and so how late
	// a node can be to see another's refund or reset.
	refusalTime = time.Second
	// maxRuns bounds what a lease remembers of when its cost was spent.
	maxRuns = 8
)

// slackOf is the cost that a node may hold unreported for one key. A queue has
// none: its delays come from the shared state.
func slackOf(l weir.Limit) int64 {
	if l.Algorithm() == weir.AlgorithmLeakyBucket {
		return 0
	}
	return min(l.Count(), l.Burst()) / 50
}

// lease is what a node knows of one key under one limit. It runs no algorithm: it
// spends only what Redis last said was left, which time can only have added to.
// Its shard's lock guards it. Durations are times on the node's clock.
type lease struct {
	shard *leaseShard
	meter *weir.Meter
	key   string
	slack int64

	// From the latest reply.
	remaining       int64
	redisAt         int64
	heardAt, until  time.Duration
	refillAt        time.Duration
	refusedCost     int64
	refusedUntil    time.Duration
	departed, heard uint64 // numbers of visits

	runs       []run // spent here, and not yet sent
	unreported int64 // those, and reports in flight
	asking     int64 // the costs of calls in flight
	away       int   // visits in flight
	listed     bool  // in its shard's dirty list
}

// run is cost that was spent at about one time, and is reported at the last of it.
type run struct {
	cost     int64
	began    time.Duration
	from, at int64 // on Redis's clock
}

// visit is a lease's part in a call to Redis.
type visit struct {
	number uint64
	runs   []run
	asking int64
	until  time.Duration // the lease's, as it left
}

func (l *lease) redisTime(now time.Duration) int64 { return l.redisAt + int64(max(now-l.heardAt, 0)) }

// judge fills in a verdict if the lease can tell one.
func (l *lease) judge(e *weir.Entry, now time.Duration) bool {
	if n := len(l.runs); e.Op == weir.OpRefund { // what has not been reported yet can simply be taken out
		return n > 0 && l.runs[n-1].from <= e.Earlier.Time && l.runs[n-1].cost >= e.Cost
	}
	if now >= l.until || e.Op > weir.OpCharge || l.meter != e.Meter && l.meter.Limit() != e.Meter.Limit() {
		return false
	}
	left := l.remaining - l.unreported - l.asking
	e.Verdict = weir.Verdict{Remaining: max(left, 0), RefillAfter: max(l.refillAt-now, 0)}
	// With nothing left, Redis alone knows whether the key is overdrawn, and refuses even a cost of 0.
	if max(e.Cost, 1) <= left && (e.Op == weir.OpPeek || l.unreported+e.Cost <= l.slack) {
		return true
	}
	if e.Op == weir.OpCharge || e.Cost != l.refusedCost || now >= min(l.refusedUntil, l.heardAt+refusalTime) {
		return false
	}
	e.Verdict.RetryAfter = l.refusedUntil - now
	return true
}

func (l *lease) spend(cost int64, now time.Duration) {
	if n := len(l.runs); n == 0 || n < maxRuns && now-l.runs[n-1].began >= reportEvery {
		l.runs = append(l.runs, run{began: now, from: l.redisTime(now)})
	}
	last := &l.runs[len(l.runs)-1]
	last.cost, last.at = last.cost+cost, l.redisTime(now)
	l.unreported += cost
}

func (l *lease) refund(cost int64) {
	l.runs[len(l.runs)-1].cost -= cost
	l.unreported, l.refusedUntil = l.unreported-cost, 0
}

// depart notes a call that is about to be queued, and hands it the runs to report.
func (l *lease) depart(e *weir.Entry, withRuns bool) visit {
	l.departed++
	l.away++
	v := visit{number: l.departed, until: l.until}
	if withRuns {
		v.runs, l.runs = l.runs, nil
	}
	if e.Op == weir.OpTake || e.Op == weir.OpCharge {
		v.asking = e.Cost
		l.asking += e.Cost
	}
	return v
}

func (l *lease) appendReports(reports []weir.Entry, v visit) []weir.Entry {
	for _, r := range v.runs {
		reports = append(reports, weir.Entry{Meter: l.meter, Key: l.key, Cost: r.cost, Op: opReport, Earlier: weir.Receipt{Time: r.at}})
	}
	return reports
}

// arrive ends a visit. If it was not sent, its runs are kept. If it may have been,
// they must not be sent twice, and the lease is over unless learn renews it.
func (l *lease) arrive(v visit, unsent bool) {
	l.away--
	l.asking -= v.asking
	if unsent {
		l.runs = append(v.runs, l.runs...)
		for ; len(l.runs) > maxRuns; l.runs = l.runs[1:] {
			l.runs[1].cost += l.runs[0].cost
		}
		return
	}
	for _, r := range v.runs {
		l.unreported -= r.cost
	}
	if v.number > l.heard {
		l.until = 0
	}
}

// learn takes in Redis's verdict, unless a later one has already come.
func (l *lease) learn(v visit, e *weir.Entry, redisAt int64, sentAt, now time.Duration) {
	if v.number < l.heard {
		return
	}
	if e.Op == weir.OpRefund && v.number == l.heard+1 { // no verdict, but what was left is left still
		l.until, l.refusedUntil = v.until, 0
		for _, r := range v.runs {
			l.remaining -= r.cost
		}
	}
	if l.heard = v.number; e.Op > weir.OpCharge {
		return
	}
	limit, verdict := e.Meter.Limit(), e.Verdict
	l.meter, l.slack = e.Meter, slackOf(limit)
	l.remaining, l.redisAt, l.heardAt, l.until = verdict.Remaining, redisAt, now, sentAt+leaseTime
	l.refillAt = now + min(verdict.RefillAfter, weir.MaxPeriod)
	if a := limit.Algorithm(); a == weir.AlgorithmFixedWindow || a == weir.AlgorithmSlidingCounter {
		// A run must not straddle two windows.
		t := time.Unix(0, redisAt)
		l.until = min(l.until, sentAt+limit.WindowEnd(t).Sub(t))
	}
	switch {
	case e.Op != weir.OpCharge && verdict.RetryAfter > 0 && verdict.RetryAfter < weir.MaxPeriod:
		l.refusedCost, l.refusedUntil = e.Cost, now+verdict.RetryAfter
	case verdict.Remaining == 0 && verdict.RefillAfter < weir.MaxPeriod:
		l.refusedCost, l.refusedUntil = 1, l.refillAt
	default:
		l.refusedUntil = 0
	}
}
