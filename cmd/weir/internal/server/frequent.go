package server

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/weir-go/weir/rules"
)

const (
	frequentKeysKept = 100
	longestKeyShown  = 120 // in characters
)

// frequentKeys keeps the keys that come most often in bounded space, by the method of Misra and
// Gries: a new key that finds no room takes one from the count of every key that is kept. It
// holds a key only as a hash, and as it may be shown.
type frequentKeys map[uint64]*frequentKey

type frequentKey struct {
	Key   string
	Count int64
}

var keySeed = maphash.MakeSeed()

func (f frequentKeys) add(key string, rule *rules.Rule) {
	hash := maphash.String(keySeed, key)
	kept := f[hash]
	switch {
	case kept != nil:
		kept.Count++
	case len(f) == frequentKeysKept:
		f.reduce(func(count int64) int64 { return count - 1 })
	default:
		f[hash] = &frequentKey{Key: shorten(rule.ShowKey(key)), Count: 1}
	}
}

func shorten(text string) string {
	runes := []rune(text)
	if len(runes) > longestKeyShown {
		return string(runes[:longestKeyShown]) + "…"
	}
	return strings.Clone(text) // so that it keeps no request alive
}

// reduce changes every count, and drops the keys that reach 0.
func (f frequentKeys) reduce(to func(count int64) int64) {
	for hash, kept := range f {
		kept.Count = to(kept.Count)
		if kept.Count == 0 {
			delete(f, hash)
		}
	}
}

// top is up to n keys, the most frequent first.
func (f frequentKeys) top(n int) []frequentKey {
	var keys []frequentKey
	for _, kept := range f {
		keys = append(keys, *kept)
	}
	slices.SortFunc(keys, func(a, b frequentKey) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Key, b.Key))
	})
	return keys[:min(len(keys), n)]
}
