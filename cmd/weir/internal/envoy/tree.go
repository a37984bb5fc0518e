package envoy

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/weir-go/weir"
)

type entry struct{ key, value string }

// joined is how Envoy's service names an entry.
func (e entry) joined() string {
	if e.value == "" {
		return e.key
	}
	return e.key + "_" + e.value
}

// node is a descriptor of the config. An empty value matches any.
type node struct {
	entry
	name     string // its path, for metrics
	limit    *limit
	metadata *structpb.Struct

	shadow, quota, shared   bool
	detailed, valueInMetric bool

	children  []*node
	byEntry   map[entry]*node
	byName    map[string]bool
	wildcards []*node
	parts     []string // of a wildcard, split at each *
}

type limit struct {
	limiter  *weir.Limiter // nil if unlimited
	name     string
	replaces []string
	// A count of 0 records nothing, yet a check of no hits is to pass until some are
	// reported. Reports go to this limiter instead, and are over once it has none left.
	standIn *weir.Limiter

	hits hitsUse
	// These are for hits that may be either. See descriptor.go.
	tally     *weir.Limiter
	capacity  int64       // the most hits that can ever fit
	isChecked atomic.Bool // some call has asked for 0 hits or 1
}

// hitsUse is what the calls for a limit state hits for.
type hitsUse uint8

const (
	reports hitsUse = iota
	weights
	either
)

func (l *limit) addTally(store weir.Store, domain string) (err error) {
	limits := l.limiter.Limits()
	l.capacity = weir.MaxCount
	for _, limit := range limits {
		l.capacity = min(l.capacity, limit.Burst())
	}
	if l.capacity == 0 {
		return nil // no hits fit, so all are reports
	}
	l.hits = either
	l.tally, err = weir.New(store, "envoy-tally:"+domain, limits...)
	return err
}

// bind uses a name that no rule of a rule file is likely to have.
func (l *limit) bind(store weir.Store, domain string, limits ...weir.Limit) (err error) {
	name := "envoy:" + domain
	l.limiter, err = weir.New(store, name, limits...)
	if err == nil && len(limits) == 1 && limits[0].Count() == 0 {
		l.standIn, err = weir.New(store, name, weir.FixedWindow(1, limits[0].Period()))
	}
	return err
}

// add reports false if the node has a child of that name already.
func (n *node) add(child *node) (added bool) {
	if n.byName[child.joined()] {
		return false
	}
	if n.byName == nil {
		n.byName = map[string]bool{}
		n.byEntry = map[entry]*node{}
	}
	n.children = append(n.children, child)
	n.byName[child.joined()] = true
	n.byEntry[child.entry] = child

	pattern := child.value
	if child.hasWildKey() {
		pattern = child.joined()
	}
	if strings.Contains(pattern, "*") {
		child.parts = strings.Split(pattern, "*")
		n.wildcards = append(n.wildcards, child)
	}
	return true
}

func (n *node) hasWildKey() bool { return strings.Contains(n.key, "*") }

// child takes the exact value, then the first wildcard that fits, then the key alone.
func (n *node) child(e entry) *node {
	exact := n.byEntry[e]
	if exact != nil && e.value != "" {
		return exact
	}
	for _, w := range n.wildcards {
		if w.key == e.key && fits(w.parts, e.value) {
			return w
		}
		if w.hasWildKey() && fits(w.parts, e.key+"_"+e.value) {
			return w
		}
	}
	return n.byEntry[entry{key: e.key}]
}

// fits reports whether text holds the parts of a wildcard in order, from its start to its end.
func fits(parts []string, text string) bool {
	text, ok := strings.CutPrefix(text, parts[0])
	for i := 1; ok && i < len(parts)-1; i++ {
		_, text, ok = strings.Cut(text, parts[i])
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}

// Limited is a descriptor that has a limit, as weir check describes it.
type Limited struct {
	Name          string
	Limits        []weir.Limit // none if it is unlimited
	Shadow, Quota bool
}

// Limited lists them in the order of the config.
func (c *Config) Limited() (all []Limited) {
	var walk func(n *node)
	walk = func(n *node) {
		if n.limit != nil {
			all = append(all, Limited{Name: n.name, Shadow: n.shadow, Quota: n.quota})
			if n.limit.limiter != nil {
				all[len(all)-1].Limits = n.limit.limiter.Limits()
			}
		}
		for _, child := range n.children {
			walk(child)
		}
	}
	for _, domain := range slices.Sorted(maps.Keys(c.domains)) {
		walk(c.domains[domain])
	}
	return all
}
