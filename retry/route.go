package retry

import (
	"cmp"
	"net/http"
	"strings"
	"unicode"
)

// route is what a request shows of the quota that it counts against.
type route struct {
	host    digest
	account digest // the host, with the credential or the user's name for the scope
	named   bool   // the user has named the scope, which settles it

	model         digest
	modelEndpoint bool

	method, path string
	shape        pathShape // see parsedShape
}

// describe finds a request's route. It also returns the request to send first, since
// it may have read r's body.
func describe(r *http.Request, scope func(*http.Request) string) (*http.Request, route, error) {
	described := route{host: hashOf(r.URL.Host), method: cmp.Or(r.Method, http.MethodGet), path: r.URL.Path}
	if r.Host != "" && r.Host != r.URL.Host {
		described.host = described.host.and(hashOf(r.Host))
	}
	if scope != nil {
		name := scope(r)
		if name != "" {
			described.account = described.host.and(hashOf(name))
			described.named = true
			return r, described, nil
		}
	}
	described.account = described.host.and(credentialOf(r))

	largest := int64(largestOtherBody)
	if isModelEndpoint(r) {
		largest = largestModelBody
		described.modelEndpoint = true
		described.model = modelInPath(r.URL.Path)
	}
	if described.model != 0 {
		return r, described, nil
	}
	first, model, err := modelInBody(r, largest)
	described.model = model
	return first, described, err
}

// pathShape divides a path into what says which endpoint it is and what says whose.
// GET /channels/12/messages/34 has the template GET /channels/*/messages/*, and the owner 12.
type pathShape struct {
	template digest
	// owner is what Discord calls the top-level resource. Each has its own copy of a bucket.
	owner digest
}

// parsedShape parses the path on first use, since most servers never need it.
func (r *route) parsedShape() pathShape {
	if r.shape.template != 0 {
		return r.shape
	}
	shape := pathShape{template: r.account.and(hashOf(r.method))}
	ownerSegmentsAhead := 0
	for segment := range strings.SplitSeq(r.path, "/") {
		switch {
		case ownerSegmentsAhead > 0:
			ownerSegmentsAhead--
			shape.owner = shape.owner.and(hashOf(segment))
			segment = "*"
		case isIdentifier(segment):
			segment = "*"
		case shape.owner == 0:
			ownerSegmentsAhead = ownerSegmentsAfter(segment)
		}
		shape.template = shape.template.and(hashOf(segment))
	}
	r.shape = shape
	return shape
}

func ownerSegmentsAfter(segment string) int {
	switch segment {
	case "channels", "guilds":
		return 1
	case "webhooks", "interactions": // an ID and a token
		return 2
	default:
		return 0
	}
}

// isIdentifier recognises a number, a long key such as a UUID or a hash, and an emoji.
func isIdentifier(segment string) bool {
	const shortestKey = 16
	digits := 0
	for _, r := range segment {
		if r > unicode.MaxASCII {
			return true
		}
		if isDigit(r) {
			digits++
		}
	}
	if digits == 0 {
		return false
	}
	return digits == len(segment) || len(segment) >= shortestKey
}
