package shed

import (
	"hash/maphash"
	"time"
)

const (
	tenantSets  = 2048
	tenantWays  = 4
	firstSights = 8192

	// sharesOfTheUnknown is how many tenants' shares all strangers get together, and all newcomers.
	sharesOfTheUnknown = 2

	// newcomersCountFor is how long a newcomer that has gone quiet still thins the others' shares.
	newcomersCountFor = 10 * time.Second
)

// account has the flows of one tenant, or those that all strangers share. A tenant gets one when
// it first has to wait.
type account struct {
	flows  [priorities]flow
	period uint32 // in which it was last counted as a newcomer
}

// tenantSet is the tenants whose names hash alike, in one cache line.
type tenantSet struct {
	fingerprints [tenantWays]uint32 // 0 for a free way
	isKnown      [tenantWays]bool
	next         uint8 // the way to replace
	accounts     [tenantWays]*account
}

// tenant is a way of a set, or with no set a stranger.
type tenant struct {
	set *tenantSet
	way int
}

// tenants is a table of a fixed size. Anyone can make names up, so a share goes by what a name
// has shown:
//
//	stranger  It is not in the table, and has not come lately. All strangers are one tenant.
//	newcomer  It has come again, but only during an overload. The more there are, the less each gets.
//	known     It has come again while there was room. It gets a whole share.
//
// A tenant that comes again takes the place of the one that entered its set longest ago. In an
// overload it takes no known tenant's, and stays a stranger if there is no other.
type tenants struct {
	seed      maphash.Seed
	sets      [tenantSets]tenantSet
	seenOnce  [firstSights]uint32
	strangers account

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

// see notes a call. What it returns is good until the next.
func (ts *tenants) see(hash uint64, isCalm bool) tenant {
	set := &ts.sets[hash%tenantSets]
	fingerprint := uint32(hash>>32) | 1
	for way := range tenantWays {
		if set.fingerprints[way] == fingerprint {
			if isCalm && !set.isKnown[way] {
				set.isKnown[way] = true
			}
			return tenant{set: set, way: way}
		}
	}
	sight := &ts.seenOnce[hash%firstSights]
	if *sight != fingerprint {
		*sight = fingerprint
		return tenant{}
	}
	return set.add(fingerprint, isCalm)
}

func (set *tenantSet) add(fingerprint uint32, isCalm bool) tenant {
	for range tenantWays {
		way := int(set.next % tenantWays)
		set.next++
		if isCalm || !set.isKnown[way] {
			set.fingerprints[way] = fingerprint
			set.isKnown[way] = isCalm
			set.accounts[way] = nil // its waiters keep it for as long as they need it
			return tenant{set: set, way: way}
		}
	}
	return tenant{}
}

// accountOf also returns the tenant's share, where a known one has 1.
func (ts *tenants) accountOf(t tenant, now instant) (a *account, weight float64) {
	if t.set == nil {
		return &ts.strangers, sharesOfTheUnknown
	}
	a = t.set.accounts[t.way]
	if a == nil {
		a = new(account)
		t.set.accounts[t.way] = a
	}
	if t.set.isKnown[t.way] {
		return a, 1
	}
	return a, min(sharesOfTheUnknown/float64(ts.countNewcomer(a, now)), 1)
}

// countNewcomer returns how many have waited lately, with this one.
func (ts *tenants) countNewcomer(a *account, now instant) int {
	if age := now.since(ts.periodStart); age >= newcomersCountFor {
		ts.newcomersBefore = ts.newcomers
		if age >= 2*newcomersCountFor {
			ts.newcomersBefore = 0
		}
		ts.newcomers = 0
		ts.period++
		ts.periodStart = now
	}
	if a.period != ts.period {
		a.period = ts.period
		ts.newcomers++
	}
	return max(ts.newcomers, ts.newcomersBefore)
}
