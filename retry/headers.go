package retry

import (
	"net/http"
	"strings"
	"time"
)

// quotaHeaders are one vendor's way to state one quota. Names are in canonical case.
type quotaHeaders struct {
	remaining string
	limit     string
	resets    []string // best first
	covers    coverage
}

// coverage is what a quota in a certain style of header usually applies to.
type coverage uint8

const (
	allEndpoints coverage = iota
	oneEndpoint
	oneModel // a bucket that refills steadily, whose reset is when it is full
)

var knownQuotaHeaders = []quotaHeaders{
	// GitHub, Discord, Reddit and Envoy
	{"X-Ratelimit-Remaining", "X-Ratelimit-Limit", []string{"X-Ratelimit-Reset-After", "X-Ratelimit-Reset"}, allEndpoints},
	// X
	{"X-Rate-Limit-Remaining", "X-Rate-Limit-Limit", []string{"X-Rate-Limit-Reset"}, oneEndpoint},
	// The IETF's drafts up to the sixth
	{"Ratelimit-Remaining", "Ratelimit-Limit", []string{"Ratelimit-Reset"}, allEndpoints},
	// Shopify, as used/capacity
	{"X-Shopify-Shop-Api-Call-Limit", "", nil, allEndpoints},
	openAIHeaders("Requests"),
	openAIHeaders("Tokens"),
	anthropicHeaders("Requests"),
	anthropicHeaders("Tokens"),
	anthropicHeaders("Input-Tokens"),
	anthropicHeaders("Output-Tokens"),
}

func openAIHeaders(unit string) quotaHeaders {
	return quotaHeaders{"X-Ratelimit-Remaining-" + unit, "X-Ratelimit-Limit-" + unit, []string{"X-Ratelimit-Reset-" + unit}, oneModel}
}

func anthropicHeaders(unit string) quotaHeaders {
	prefix := "Anthropic-Ratelimit-" + unit
	return quotaHeaders{prefix + "-Remaining", prefix + "-Limit", []string{prefix + "-Reset"}, oneModel}
}

// quota is what a response says is left. Tokens count as requests, since each request
// takes at least one.
type quota struct {
	known     bool
	remaining int64
	reset     time.Duration // until there is more; 0 if that is not known
	coarse    bool          // the reset was a time in whole seconds, and may have been rounded up
}

func (q quota) spent() bool { return q.known && q.remaining == 0 }

// tighter is the quota with less left or, if they have as much, the later reset.
func tighter(a, b quota) quota {
	switch {
	case !b.known:
		return a
	case !a.known, b.remaining < a.remaining:
		return b
	case b.remaining == a.remaining && b.reset > a.reset:
		return b
	default:
		return a
	}
}

// responseHead reads what a response's headers say about limits.
type responseHead struct {
	header   http.Header
	received time.Time
	// refusing is set if the status can be a refusal. Its waits are then read so that
	// they may be too long, but are never too short.
	refusing bool
}

func (h responseHead) first(name string) string { return firstValue(h.header, name) }

// firstValue is Header.Get for a name that is already canonical, without its cost.
func firstValue(header http.Header, name string) string {
	values := header[name]
	if len(values) == 0 {
		return ""
	}
	return strings.TrimSpace(values[0])
}

// retryAfter is the wait that the response asks for, and whether it names one.
func (h responseHead) retryAfter() (time.Duration, bool) {
	for _, name := range [...]string{"Retry-After-Ms", "X-Ms-Retry-After-Ms"} {
		wait, ok := parseDelay(h.first(name), time.Millisecond)
		if ok {
			return wait, true
		}
	}
	text := h.first("Retry-After")
	wait, ok := parseDelay(text, time.Second)
	if ok {
		return wait, true
	}
	date, err := http.ParseTime(text)
	if err != nil {
		return 0, false
	}
	return h.until(date), true
}

// isGlobalLimit recognises Discord's limit on a whole account.
func (h responseHead) isGlobalLimit() bool {
	return strings.EqualFold(h.first("X-Ratelimit-Global"), "true") || h.first("X-Ratelimit-Scope") == "global"
}

// quota is the tightest one that the response states, and the server's name for it.
func (h responseHead) quota() (quota, label) {
	age := h.first("Age")
	fromCache := age != "" && age != "0"
	if fromCache || h.first("X-From-Cache") != "" {
		return quota{}, label{}
	}

	tightest, name := h.ietfQuota()
	for i := range knownQuotaHeaders {
		names := &knownQuotaHeaders[i]
		remaining := h.first(names.remaining)
		if remaining == "" {
			continue
		}
		stated := h.parseQuota(remaining, h.firstOf(names.resets))
		limit := h.first(names.limit)
		switch {
		case names.covers == oneModel:
			name = label{convention: byModel}
			stated = h.untilBatch(stated, limit)
		case limit != "" && name.convention == undivided:
			// Limits of different sizes are different policies, even if they have no names.
			name = label{convention: byPolicy, name: hashOf(limit), likelyCommon: names.covers == allEndpoints}
		}
		tightest = tighter(tightest, stated)
	}

	resource := h.first("X-Ratelimit-Resource")
	if resource != "" {
		tightest.coarse = false // GitHub's windows are long, and it bans those who come early
		return tightest, label{convention: byResource, name: hashOf(resource)}
	}
	bucket := h.first("X-Ratelimit-Bucket")
	if bucket != "" {
		return tightest, label{convention: byBucket, name: hashOf(bucket)}
	}
	return tightest, name
}

func (h responseHead) firstOf(names []string) string {
	for _, name := range names {
		value := h.first(name)
		if value != "" {
			return value
		}
	}
	return ""
}

// parseQuota reads what is left, as a number or as used/capacity, and its reset.
func (h responseHead) parseQuota(remaining, reset string) quota {
	const most = 1e15
	before, after, isFraction := strings.Cut(remaining, "/")
	left, ok := parseNumber(before)
	if !ok {
		return quota{}
	}
	if isFraction {
		capacity, ok := parseNumber(after)
		if !ok {
			return quota{}
		}
		used := left
		left = max(min(capacity, most)-used, 0)
	}
	stated := quota{known: true, remaining: int64(min(left, most))}
	stated.reset, stated.coarse = h.parseReset(reset)
	return stated
}

// untilBatch changes a bucket's reset from when it is full to when it holds enough to go
// on: a twentieth, which is a fair batch or a prompt, or else what a minute brings.
// An empty bucket of 60 that is full in a minute has 3 in three seconds.
func (h responseHead) untilBatch(bucket quota, capacityText string) quota {
	capacity, ok := parseNumber(capacityText)
	missing := capacity - float64(bucket.remaining)
	if h.refusing || !ok || missing < 1 {
		return bucket
	}
	untilOne := float64(bucket.reset) / missing
	untilTwentieth := float64(bucket.reset) * min(capacity/20, missing) / missing
	wait := max(untilOne, min(untilTwentieth, float64(time.Minute)))
	bucket.reset = toDuration(wait, time.Nanosecond)
	bucket.coarse = false
	return bucket
}
