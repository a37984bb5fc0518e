package shed

import (
	"hash/maphash"
	"time"
)

const (
	tenantSets  = 1024
	tenantWays  = 4
	firstSights = 4096

	// sharesOfTheUnknown is how many tenants' shares all strangers get together, and all newcomers.
	sharesOfTheUnknown = 2

	// newcomersCountFor is how long a newcomer that has gone quiet still thins the others' shares.
	newcomersCountFor = 10 * time.Second
)

// tenant is the account of one tenant, or the one that all strangers share.
type tenant struct {
	hash     uint64
	lastCall uint64 // in the count of all calls
	isKnown  bool
	period   uint32 // in which it was last counted as a newcomer

	flows [priorities]flow
}

// tenants is a table of a fixed size. Anyone can make names up, so a share goes by what a name
// has shown:
//
//	stranger  It is not in the table, and has not come lately. All strangers are one tenant.
//	newcomer  It has come again, but only during an overload. The more there are, the less each gets.
//	known     It has come again while there was room. It gets a whole share.
type tenants struct {
	seed      maphash.Seed
	calls     uint64
	sets      [tenantSets][tenantWays]*tenant
	seenOnce  [firstSights]uint32
	strangers tenant

	// Newcomers are counted in periods.
	period          uint32
	periodStart     instant
	newcomers       int
	newcomersBefore int
}

func (ts *tenants) init() {
	ts.seed = maphash.MakeSeed()
	ts.period = 1
}

// hash needs no lock.
func (ts *tenants) hash(name string) uint64 { return maphash.String(ts.seed, name) }

// find returns the account for a call.
func (ts *tenants) find(hash uint64, isCalm bool) *tenant {
	ts.calls++
	set := &ts.sets[hash%tenantSets]
	for _, t := range set {
		if t != nil && t.hash == hash {
			t.lastCall = ts.calls
			t.isKnown = t.isKnown || isCalm
			return t
		}
	}
	sight := &ts.seenOnce[hash%firstSights]
	fingerprint := uint32(hash >> 32)
	if *sight != fingerprint {
		*sight = fingerprint
		return &ts.strangers
	}
	way := replaceable(set, isCalm)
	if way < 0 {
		return &ts.strangers
	}
	set[way] = &tenant{hash: hash, lastCall: ts.calls, isKnown: isCalm}
	return set[way]
}

// replaceable is the way whose tenant has been away for longest, or -1. In an overload, no known
// tenant is replaced.
func replaceable(set *[tenantWays]*tenant, isCalm bool) int {
	oldest := -1
	for way, t := range set {
		if t == nil {
			return way
		}
		mayGo := isCalm || !t.isKnown
		if mayGo && (oldest < 0 || t.lastCall < set[oldest].lastCall) {
			oldest = way
		}
	}
	return oldest
}

// weightOf is a tenant's share, where a known one has 1. It counts a newcomer as present.
func (ts *tenants) weightOf(t *tenant, now instant) float64 {
	if t == &ts.strangers {
		return sharesOfTheUnknown
	}
	if t.isKnown {
		return 1
	}
	if now.since(ts.periodStart) >= newcomersCountFor {
		ts.period++
		ts.periodStart = now
		ts.newcomersBefore = ts.newcomers
		ts.newcomers = 0
	}
	if t.period != ts.period {
		t.period = ts.period
		ts.newcomers++
	}
	return min(sharesOfTheUnknown/float64(max(ts.newcomers, ts.newcomersBefore)), 1)
}
