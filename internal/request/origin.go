package request

import (
	"fmt"
	"net/url"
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
