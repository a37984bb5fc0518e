// Package retry is the calling side of a rate limit.
//
// [NewTransport] makes an HTTP client stay inside a server's quota: it learns the
// quota from response headers, holds its goroutines back before the server has to
// refuse, and retries what is safe to retry. [Do] is a retry loop for other calls,
// and [Delay] the backoff that both use.
package retry

// The way of a request through the files:
//
//	transport.go  runs its attempts, and claims.go waits for the user's own limiters.
//	route.go      describes it, with credential.go and model.go.
//	scope.go      finds the quota that it counts against.
//	scheduler.go  makes it wait until the pacer of that quota lets it go.
//	pacer.go      combines the controllers: slowstart.go, quota.go, earlyprobe.go,
//	              rounds.go, window.go and spread.go.
//	outcome.go    classifies the answer, with headers.go and explanation.go.
