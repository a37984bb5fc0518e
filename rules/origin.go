package rules

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// AnyOrigin stands for every web page.
const AnyOrigin = "*"

// ParseOrigin reads [AnyOrigin], or the origin of a web page, and spells it as browsers do.
func ParseOrigin(text string) (string, error) {
	if text == AnyOrigin {
		return text, nil
	}
	origin := strings.ToLower(strings.TrimSuffix(text, "/"))
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" || origin != u.Scheme+"://"+u.Host || strings.Contains(origin, "*") {
		return "", fmt.Errorf(`%q is not an origin; write a scheme and a host, such as https://app.example.com, or "*" for any`, text)
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return strings.TrimSuffix(origin, defaultPort), nil
}

// Origins are the web pages that may read a refusal.
func (s *Set) Origins() []string { return slices.Clone(s.origins) }

// ListsOrigin reports whether an origin, or [AnyOrigin] itself, is one of [Set.Origins].
func (s *Set) ListsOrigin(origin string) bool { return slices.Contains(s.origins, origin) }
