package retry

import (
	"math/rand/v2"
	"time"
)

// probeGap spaces the requests that go out to learn whether there is quota, when
// the answer to the one before is slow to come.
const probeGap = 100 * time.Millisecond

// allowance works out when the next request may go to one host with one credential.
// It has no lock or clock. Requests are numbered from 1 as they are sent.
type allowance struct {
	sent, done int64
	lastSent   time.Time

	// What the quota headers say.
	informed bool
	horizon  int64     // requests up to this number are sure to fit
	newest   int64     // the latest request whose answer had the headers
	least    int64     // the least remaining in any answer since the last request left; -1 if none
	resetAt  time.Time // when there will be more

	// A window of one second that starts just after a whole second has its end rounded
	// up to two seconds away, every time, which would halve the rate. With a backlog,
	// one request tries after one second. If that is refused, none does again; if it
	// passes, later ones try for smaller gains too.
	guessAt          time.Time
	guess            int64
	misguess, proven bool

	// What refusals say. A round ends with the first refusal of a request sent in it.
	pausedUntil  time.Time
	roundBegan   int64
	strikes      int   // rounds in a row with no other answer
	run, lastRun int64 // the other answers, in this round and in the last that had any
}

// flight is a request that has been sent.
type flight struct{ number, doneBefore int64 }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// earliest is when the next request may go, unless an answer changes that.
func (a *allowance) earliest(backlog bool) time.Time {
	at, flying := a.pausedUntil, a.sent-a.done
	switch {
	case a.informed && a.sent < a.horizon, !a.informed && (a.roundBegan == 0 || flying < a.window()):
		return at
	case a.informed && backlog && !a.guessAt.IsZero():
		at = later(at, a.guessAt)
	case a.informed:
		at = later(at, a.resetAt)
	}
	if flying > 0 {
		at = later(at, a.lastSent.Add(probeGap))
	}
	return at
}

// window is how many requests may be in flight to a server that refuses without
// stating a quota. It opens with each answer, and narrows around the count at which
// the last round ended, so that few are in flight when this one does.
func (a *allowance) window() int64 {
	return 1 + min(a.run, max(a.run-a.lastRun, a.lastRun-a.run)/2)
}

func (a *allowance) send(now time.Time) flight {
	if a.informed && a.sent >= a.horizon && now.Before(a.resetAt) {
		a.guess, a.guessAt = a.sent+1, time.Time{}
	}
	a.sent, a.lastSent, a.least = a.sent+1, now, -1
	return flight{a.sent, a.done}
}

// learn takes in an attempt's outcome. It reports whether a round has ended.
func (a *allowance) learn(f flight, o *outcome, now time.Time, c *config) (roundEnded bool) {
	a.done++
	if o.reason == Refused {
		return a.refused(f, o, now, c)
	}
	if f.number > a.roundBegan && o.reason == "" {
		a.run, a.strikes = a.run+1, 0
	}
	a.proven = a.proven || f.number == a.guess && o.reason == ""
	q := &o.quota
	if !q.known {
		// The server has stopped saying, and has let through more than it had promised.
		a.informed = a.informed && (f.number <= a.horizon || o.reason != "")
		return false
	}
	if f.number <= a.roundBegan { // a refusal has overtaken it
		return false
	}

	// At worst, every request that was not done before this one left came after it.
	a.informed, a.horizon = true, max(a.horizon, f.doneBefore+1+q.remaining)
	if a.least < 0 || q.remaining < a.least {
		a.least = q.remaining
	}
	if a.done == a.sent { // the one that the server saw last is among those answers
		a.horizon = max(a.horizon, a.sent+a.least)
	}
	if f.number > a.newest { // others may be spending the same quota
		a.newest, a.horizon = f.number, min(a.horizon, a.sent+q.remaining)
		a.resetAt, a.guessAt = now, time.Time{}
		if q.reset <= c.maxWait { // otherwise callers are better off with the server's own answer
			a.resetAt = now.Add(q.reset)
		}
		likely := q.reset > 1500*time.Millisecond && q.reset < 2*time.Second
		if q.coarse && !a.misguess && (likely || a.proven && q.reset > time.Second && q.reset <= 2*time.Second) {
			a.guessAt = now.Add(time.Second)
		}
	}
	return false
}

func (a *allowance) refused(f flight, o *outcome, now time.Time, c *config) (roundEnded bool) {
	a.misguess = a.misguess || f.number == a.guess
	if o.told > c.maxWait || !o.retry {
		return false
	}
	pause := o.told
	if roundEnded = f.number > a.roundBegan; roundEnded {
		if pause == 0 { // one request asks for all, so this grows more slowly than each one's own backoff
			ceiling := min(c.backoff.ceiling(a.strikes/2), c.maxWait)
			pause = ceiling/2 + rand.N(ceiling/2+1)
		}
		if a.run > 0 {
			a.lastRun = a.run
		}
		a.roundBegan, a.run, a.strikes = a.sent, 0, a.strikes+1
		a.horizon, a.resetAt, a.guessAt = a.sent, now, time.Time{}
	}
	a.pausedUntil = later(a.pausedUntil, now.Add(pause))
	return roundEnded
}
