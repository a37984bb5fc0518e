package retry

import (
	"iter"
	"strings"
)

// ietfQuota reads both forms of the RateLimit field. The label stands for the set of
// policies that it names.
//
//	"second";r=0;t=1, "day";r=812;t=30000
//	limit=10, remaining=4, reset=7
func (h responseHead) ietfQuota() (tightest quota, policies label) {
	for _, line := range h.header["Ratelimit"] {
		tightest = tighter(tightest, h.quotaOfPairs(line, ',', "remaining", "reset"))
		for item := range splitUnquoted(line, ',') {
			stated := h.quotaOfPairs(item, ';', "r", "t")
			if !stated.known {
				continue
			}
			tightest = tighter(tightest, stated)
			name, _ := cutUnquoted(item, ';')
			policies.convention = byPolicy
			policies.name += hashOf(name) // a sum does not depend on the order
		}
	}
	return tightest, policies
}

// quotaOfPairs finds a quota in a list of name=value.
func (h responseHead) quotaOfPairs(list string, separator byte, remainingName, resetName string) quota {
	var remaining, reset string
	for pair := range splitUnquoted(list, separator) {
		name, value, _ := strings.Cut(pair, "=")
		switch name {
		case remainingName:
			remaining, _, _ = strings.Cut(value, ";")
		case resetName:
			reset, _, _ = strings.Cut(value, ";")
		}
	}
	return h.parseQuota(remaining, reset)
}

// splitUnquoted yields the parts of a list, without the space around them.
func splitUnquoted(list string, separator byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest := list; rest != ""; {
			var part string
			part, rest = cutUnquoted(rest, separator)
			if !yield(strings.TrimSpace(part)) {
				return
			}
		}
	}
}

// cutUnquoted cuts at the first separator that is not inside a quoted string.
func cutUnquoted(text string, separator byte) (before, after string) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch {
		case quoted && text[i] == '\\':
			i++
		case text[i] == '"':
			quoted = !quoted
		case !quoted && text[i] == separator:
			return text[:i], text[i+1:]
		}
	}
	return text, ""
}
