package shed

// failures follows the part of the calls that fail, over the last few and over many.
//
// A service that refuses what it cannot take never makes a queue in the shedder, but nor does it
// choose whom to refuse. So if failures jump while far more calls run than the service needs, the
// controller takes that for an overload.
type failures struct{ lately, usually float64 }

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
	if f.lately > f.usually+jump {
		f.lately = f.usually
		c.phase = descending
		c.search = search{top: float64(running)}
		c.setLevel(partOfThat * float64(running))
		c.startRound()
	}
}
