package retry

import "time"

// convention is the way in which a server divides an account's traffic into quotas.
type convention uint8

const (
	undivided  convention = iota
	byResource            // GitHub's X-RateLimit-Resource
	byBucket              // Discord's X-RateLimit-Bucket
	byModel               // the quota headers of OpenAI or Anthropic
	byPolicy              // the names in the IETF's RateLimit field, or else the sizes of the limits
)

func (c convention) replaces(current convention) bool {
	if c == undivided || c == current {
		return false
	}
	return current == undivided || current == byPolicy
}

// label is a response's name for the quota that its request counted against.
type label struct {
	convention convention
	name       digest
	// likelyCommon is set for a policy that is presumed to cover all endpoints until they say otherwise.
	likelyCommon bool
}

// account is one credential at one host. It starts with one quota, and keeps the first
// convention that its server shows, except that a vendor's own replaces byPolicy.
type account struct {
	usage
	convention convention
	pause      pause    // holds all of its quotas
	suspended  int      // how many refusals are being read; they hold all of its quotas too
	calls      callList // every call in progress

	// commonPolicy is presumed for endpoints that have not answered yet. It is the first
	// that is likely to be common, or that two endpoints in a row have named.
	commonPolicy digest
	latestPolicy digest
}

// binding is the name of the quota that an endpoint has answered with.
type binding struct {
	usage
	name digest
}

// router finds the scope of a request: the key of the one quota that paces it. A
// request has a scope before it is sent, and what responses teach can change it.
type router struct {
	bindings table[binding, *binding] // by path template
}

func (ro *router) scopeOf(a *account, r *route) digest {
	if r.named {
		return r.account
	}
	if a.limitsByModel(r) {
		return r.account.and(r.model)
	}
	switch a.convention {
	case byResource:
		if isGitHubQuotaStatus(r.path) {
			return r.parsedShape().template
		}
		resource := ro.boundName(r, githubResource(r.path))
		if resource != coreResource {
			return r.account.and(resource)
		}
	case byBucket:
		shape := r.parsedShape()
		return r.account.and(ro.boundName(r, shape.template)).and(shape.owner)
	case byPolicy:
		policy := ro.boundName(r, a.commonPolicy)
		if policy != 0 {
			return r.account.and(policy)
		}
	case undivided, byModel:
	}
	return r.account
}

func (a *account) limitsByModel(r *route) bool {
	if r.model == 0 {
		return false
	}
	return r.modelEndpoint || a.convention == byModel
}

func (ro *router) boundName(r *route, presumed digest) digest {
	bound := ro.bindings.find(r.parsedShape().template)
	if bound == nil {
		return presumed
	}
	return bound.name
}

// reach is which of an account's requests may have a new scope after a response.
type reach uint8

const (
	noRequests reach = iota
	sameEndpoint
	wholeAccount
)

// learn takes in the label of a response.
func (ro *router) learn(a *account, r *route, o *outcome, now time.Time) reach {
	if r.named {
		return noRequests
	}
	changed := noRequests
	if o.label.convention.replaces(a.convention) {
		a.convention = o.label.convention
		changed = wholeAccount
	}
	switch {
	case a.convention == byPolicy:
		return max(changed, ro.learnPolicy(a, r, o, now))
	case a.convention != o.label.convention:
		return changed
	case a.convention == byResource:
		return max(changed, ro.bind(r, o.label.name, githubResource(r.path), now))
	case a.convention == byBucket:
		return max(changed, ro.bind(r, o.label.name, 0, now))
	default:
		return changed
	}
}

// learnPolicy keeps an endpoint with the first policy that it names, until another one
// runs out. A server may name only the policy that is nearest to running out, and
// following each change would scatter the count of the requests in flight.
func (ro *router) learnPolicy(a *account, r *route, o *outcome, now time.Time) reach {
	bound := ro.bindings.find(r.parsedShape().template)
	if o.label.convention != byPolicy {
		if bound != nil || o.reason != "" || o.quota.known {
			return noRequests
		}
		return ro.bind(r, 0, a.commonPolicy, now) // no policy covers this endpoint
	}

	policy := o.label.name
	if bound != nil && bound.name != 0 {
		if !o.quota.spent() && o.reason != Refused {
			return noRequests
		}
		return ro.bind(r, policy, 0, now)
	}
	changed := ro.bind(r, policy, a.commonPolicy, now)
	isCommon := o.label.likelyCommon || a.latestPolicy == policy
	if a.commonPolicy == 0 && isCommon {
		a.commonPolicy = policy
		changed = wholeAccount
	}
	a.latestPolicy = policy
	return changed
}

// bind records the name of an endpoint's quota, unless it is what would be presumed.
func (ro *router) bind(r *route, name, presumed digest, now time.Time) reach {
	if ro.boundName(r, presumed) == name {
		return noRequests
	}
	ro.bindings.findOrAdd(r.parsedShape().template, now).name = name
	return sameEndpoint
}

// keep makes an endpoint's binding, if it has one, last as long as its quota's pause.
func (ro *router) keep(r *route, until time.Time) {
	bound := ro.bindings.find(r.shape.template)
	if bound != nil {
		bound.keep(until)
	}
}
