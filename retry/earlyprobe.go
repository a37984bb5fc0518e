package retry

import "time"

// earlyProbeAfter is the length of the windows that an earlyProbe is for.
const earlyProbeAfter = time.Second

// earlyProbe wins back the time that a reset loses by being rounded up to a whole second.
// A window of one second that starts at 12:00:00.1 is said to end at 12:00:02. The next
// then starts just after a whole second too, so obeying every reset would halve the rate.
// Instead, when requests are queueing, one of them tries after one second.
//
// It is untried at first, and probes only resets that are 1.5 to 2 s away. After a probe
// has passed it is proven, and probes any that is 1 to 2 s away. After a probe has been
// refused it is disproven, for good.
//
// Invariant: at most one of a quota's probes is ever refused, and none undercuts a refusal's wait.
type earlyProbe struct {
	state  probeState
	at     time.Time // zero if none is planned
	number int64     // the request that was the last probe
}

type probeState uint8

const (
	untried probeState = iota
	proven
	disproven
)

func (p *earlyProbe) plan(stated quota, now time.Time) {
	p.cancel()
	if stated.coarse && p.isWorthTrying(stated.reset) {
		p.at = now.Add(earlyProbeAfter)
	}
}

func (p *earlyProbe) isWorthTrying(reset time.Duration) bool {
	switch p.state {
	case untried:
		return reset > 1500*time.Millisecond && reset < 2*time.Second
	case proven:
		return reset > time.Second && reset <= 2*time.Second
	default:
		return false
	}
}

// advance brings the end of a wait forward to the probe, if one is planned.
func (p *earlyProbe) advance(reset time.Time) time.Time {
	if p.at.IsZero() {
		return reset
	}
	return earlier(reset, p.at)
}

// send takes in a request that leaves before the reset, with no room known.
func (p *earlyProbe) send(number int64, now time.Time) {
	if !p.at.IsZero() && !now.Before(p.at) {
		p.number = number
		p.cancel()
	}
}

func (p *earlyProbe) cancel() { p.at = time.Time{} }

func (p *earlyProbe) passed(f flight) {
	if f.number == p.number && p.state == untried {
		p.state = proven
	}
}

func (p *earlyProbe) refused(f flight) {
	if f.number == p.number {
		p.state = disproven
	}
}
