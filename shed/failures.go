package shed

// failures follows the part of the calls that fail, over the last few and over many.
//
// A service that refuses what it cannot take never makes a queue in the shedder, but nor does it
// choose whom to refuse. So if failures jump while far more calls run than the service needs, the
// controller takes that for an overload.
type failures struct {
	lately, usually float64

	// isOutage says that a whole round has failed with no more calls running than the service used
	// to need, and that none has succeeded since. Their number was then hardly the cause.
	isOutage bool
}

// noteOutcome is for every call that has run, timed or not.
func (c *controller) noteOutcome(o outcome, running int) {
	const (
		jump       = 0.3
		crowdedBy  = 1.5
		partOfThat = 0.75
	)
	f := &c.failures
	var failure float64
	if o == failed {
		failure = 1
	}
	f.lately += (failure - f.lately) / 16
	if f.lately < f.usually+jump/2 {
		f.usually += (failure - f.usually) / 1024
		return
	}

	isSearching := c.phase == descending || c.phase == rising
	if c.isCold() || isSearching {
		return
	}
	isCrowded := float64(running) > crowdedBy*c.need(c.recent)
	if !isCrowded {
		f.usually += (failure - f.usually) / 1024
		return
	}
	if o == failed && f.lately > f.usually+jump {
		f.lately = f.usually
		c.phase = descending
		c.search = search{top: float64(running)}
		c.setLevel(partOfThat * float64(running))
		c.startRound()
	}
}

// afterFailures is for a round in which every call failed. If they were slow enough to fill the
// limit, they may have failed for being too many.
func (c *controller) afterFailures(m measurement, hasQueue bool) {
	if !hasQueue {
		return
	}
	c.setLevel(min(c.level, m.concurrency) / 2)
	if !c.isCold() && m.concurrency <= max(c.need(c.recent), leastLimit) {
		c.failures.isOutage = true
	}
}

// afterOutage goes straight back to what the service used to need, as rounds at a low limit take
// many latencies each. If the service has come back smaller and fails again, the next return is to half as much.
func (c *controller) afterOutage() {
	c.failures.isOutage = false
	c.setLevel(max(c.level, kneeMargin*c.need(c.recent)))
	c.recent.concurrency /= 2
	c.startClimbing()
}
