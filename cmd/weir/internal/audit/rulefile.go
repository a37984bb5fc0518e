package audit

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/weir-go/weir/cmd/weir/internal/explain"
	"github.com/weir-go/weir/rules"
)

// suggestedRuleFile has the recommended limits switched on, and the others as comments.
func (a *audit) suggestedRuleFile() string {
	var file strings.Builder
	if a.trustsProxies() {
		fmt.Fprintf(&file, "trusted_proxies: [\"%s\"]\n", explain.List(a.Rules.TrustedProxies(), `", "`))
	}
	fmt.Fprintf(&file, "rules:\n  - name: %s\n", rules.DefaultName)
	fmt.Fprintf(&file, "    key: %s\n", a.suggestedKey())
	for i, s := range a.report.Suggestions {
		prefix := "# "
		if i == recommended {
			prefix = ""
		}
		fmt.Fprintf(&file, "    %slimits: [%s] # each leaves %s untouched; together they refuse %s of %s\n",
			prefix, explain.List(s.Together.Limits, ", "), s.share(),
			explain.Count(s.Together.Refused, "request"), explain.Count(s.Together.ClientsAffected, "client"))
	}
	if len(a.Cost) > 0 {
		fmt.Fprintln(&file, "    # These count cost, not requests: replay them with the same --cost.")
	}
	return file.String()
}

// suggestedKey is the audit's key, as a server can read it from a live request.
func (a *audit) suggestedKey() string {
	key := a.registry.rules[0].Key
	if len(key) == 0 {
		return "none"
	}
	part := key[0]
	switch {
	case part.From == rules.FromAddress && !a.hasClients:
		return "none"
	case part.From != rules.FromField:
		return part.String()
	case strings.ContainsFunc(part.Name, isBeyondASCII):
		return fmt.Sprintf("header:X-Key # change this to wherever a live request has the field %q", part.Name)
	}
	return fmt.Sprintf("header:%s # or wherever a live request has this field", headerName(part.Name))
}

func isBeyondASCII(r rune) bool { return r > unicode.MaxASCII }

// headerName makes a header's name of a field's. It keeps the letters and digits, which columns
// are found by, so that the rule file can be replayed against the same log.
func headerName(field string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '-'
	}, field)
}
