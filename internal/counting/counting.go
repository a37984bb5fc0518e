// Package counting holds what a rule says about the end of a request: count, ban and settle.
// Package rules reads that from the file, and package admit acts on it. It stands below both, so
// that middleware does not compile the reader of the rule file.
package counting

import (
	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/usage"
)

// Policy is a rule's count, ban and settle. Each field is nil if the rule does not have it.
type Policy struct {
	Count  Statuses
	Ban    *weir.BanPolicy
	Settle *usage.Source
}

// Policies has the policy of each rule that has one, by the rule's name.
type Policies map[string]*Policy

// NeedsResponse reports whether a request's final cost depends on its response.
func (p *Policy) NeedsResponse() bool { return p.Count != nil || p.Settle != nil }

// Counts reports whether a request with that status keeps its cost. A status of 0 is one that
// never became known. It counts, so that a client gains nothing by hanging up.
func (p *Policy) Counts(status int) bool {
	return p.Count == nil || status == 0 || p.Count.Has(status)
}

// CountsOnlyRefusals reports whether 429 is the one status that counts. A client has nothing to gain
// by hanging up then, and a browser that cancels its requests must not be banned for that.
func (p *Policy) CountsOnlyRefusals() bool { return len(p.Count) == 1 && p.Count.HasRefusals() }
