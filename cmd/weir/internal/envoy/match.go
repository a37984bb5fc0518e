package envoy

import (
	"encoding/binary"
	"slices"

	commonpb "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
)

// match is where a request's descriptor leads. Its node is nil if that is to no limit.
type match struct {
	*node
	key    string
	metric string // with the request's values, if the config asks for any
}

func entryOf(pb *commonpb.RateLimitDescriptor_Entry) entry {
	return entry{key: pb.GetKey(), value: pb.GetValue()}
}

// appendEntry spells part of a key. This spelling is in the stored formats.
func appendEntry(key []byte, e entry) []byte {
	key = binary.AppendUvarint(key, uint64(len(e.key)))
	key = append(key, e.key...)
	key = binary.AppendUvarint(key, uint64(len(e.value)))
	return append(key, e.value...)
}

// find follows the entries from a domain's root, without backtracking. Only the last one's
// node has a say.
func (n *node) find(entries []*commonpb.RateLimitDescriptor_Entry) match {
	path := make([]*node, 0, 8)
	key := make([]byte, 0, 128)
	last := n
	for _, pb := range entries {
		e := entryOf(pb)
		last = last.child(e)
		if last == nil {
			return match{}
		}
		if last.shared {
			e.value = last.value // all values that fit the wildcard count together
		}
		path = append(path, last)
		key = appendEntry(key, e)
	}
	if last.limit == nil {
		return match{}
	}
	m := match{node: last, key: string(key)}
	if last.detailed || slices.ContainsFunc(path, func(step *node) bool { return step.valueInMetric }) {
		m.metric = detailedName(n.name, path, entries)
	}
	return m
}

// detailedName is a metric's name, with the request's value at each step that wants it.
func detailedName(domain string, path []*node, entries []*commonpb.RateLimitDescriptor_Entry) string {
	wantsAll := path[len(path)-1].detailed
	name := domain
	for i, step := range path {
		e := step.entry
		if !step.shared && (wantsAll || step.valueInMetric) {
			e = entryOf(entries[i])
		}
		name += "." + e.joined()
	}
	return name
}
