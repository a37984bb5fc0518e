package algorithm

// A state's load is the part of its limit that is in use, from 0 to 1, where 1 means
// throttled. Eviction ranks keys by it. Eviction has no Params at hand, so each state keeps
// what it needs of them, such as the inverse of the count.

// loadOf is used / count, and at most 1.
func loadOf(used int64, inverseCount float32) float32 {
	// Without the slack, rounding could leave a key that has used its whole count just under 1.
	const roundingSlack = 1 + 1e-6
	return min(float32(used)*inverseCount*roundingSlack, 1)
}

// refreshInverseCount follows a refusal, so that a key which a lower count has throttled
// ranks as throttled. It writes only a change, which leaves the cache line clean.
func refreshInverseCount(inverseCount *float32, p *Params) {
	if *inverseCount != p.inverseCount {
		*inverseCount = p.inverseCount
	}
}
