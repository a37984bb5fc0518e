package rules

import (
	"net/textproto"
	"regexp"
	"strings"

	"github.com/weir-go/weir/internal/yamlfile"
)

var (
	methodForm = regexp.MustCompile(`^[A-Z][-A-Z_]*$`)
	hostForm   = regexp.MustCompile(`^(\*\.)?[-\w.]+$|^\[[0-9a-f:.]+\]$`)
)

// readMatch reads the field "match" of a rule or of a cost.
func readMatch(parent yamlfile.Fields) Match {
	requireValue(parent, "match")
	f := parent.Get("match").Fields("method", "host", "path", "header", "except")
	m := readConditions(f)
	for _, item := range items(f, "except") {
		exception := readConditions(item.Fields("method", "host", "path", "header"))
		if len(exception.Methods)+len(exception.Hosts)+len(exception.Paths)+len(exception.Headers) == 0 {
			item.Failf("an empty exception would cover every request; fill it in or remove it")
		}
		m.Except = append(m.Except, exception)
	}
	return m
}

func readConditions(f yamlfile.Fields) (m Match) {
	for _, item := range items(f, "method") {
		method := strings.ToUpper(item.Text())
		if !methodForm.MatchString(method) {
			item.Failf("%q is not a method; for several, write a list such as [GET, POST]", item.Text())
		}
		if method == "ANY" || method == "ALL" {
			item.Failf("to match any method, leave method out")
		}
		m.addMethod(method)
	}
	for _, item := range items(f, "host") {
		host := strings.ToLower(strings.TrimSuffix(item.Text(), "."))
		if !hostForm.MatchString(host) {
			item.Failf("%q is not a host; write example.com or \"*.example.com\", with no scheme or port", item.Text())
		}
		m.Hosts = append(m.Hosts, host)
	}
	for _, item := range items(f, "path") {
		p, err := parsePattern(item.Text())
		item.Check(err)
		m.Paths = append(m.Paths, item.Text())
		m.patterns = append(m.patterns, p)
	}
	requireValue(f, "header")
	for name, values := range f.Get("header").Pairs {
		h := HeaderMatch{Name: textproto.CanonicalMIMEHeaderKey(name)}
		for _, item := range values.List() {
			if strings.HasPrefix(item.Text(), "*") && item.Text() != "*" && !strings.HasPrefix(item.Text(), "*/") {
				item.Failf("%q starts with *, and only a final * is a wildcard", item.Text())
			}
			h.Values = append(h.Values, item.Text())
		}
		if !token.MatchString(name) || len(h.Values) == 0 || h.Name == "Host" {
			values.Failf("header %q needs a valid name and a value, or \"*\" for any; for Host, use host", name)
		}
		m.Headers = append(m.Headers, h)
	}
	return m
}
