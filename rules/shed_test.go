package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/rules"
)

func classOf(set *rules.Set, head string) string {
	class, isSubject := set.Classify(*request(head), weir.PriorityNormal)
	if !isSubject {
		return "never shed"
	}
	return fmt.Sprint(class.Priority, " ", class.Tenant)
}

func TestWaysToTurnSheddingOnAndOff(t *testing.T) {
	for text, want := range map[string]string{
		"shed:":                           "normal 203.0.113.9",
		"shed: {}":                        "normal 203.0.113.9",
		"shed: true":                      "normal 203.0.113.9",
		"shed: {fair_by: none}":           "normal all",
		"shed: {fair_by: [query:a, ip]}":  `normal query="1" ip="203.0.113.9"`,
		"shed: false":                     "never shed",
		"rules: []":                       "never shed",
		"exempt: [203.0.113.0/24]\nshed:": "never shed",
		`shed: {fair_by: "path:org", priorities: [{match: {path: "/{org}"}, priority: low}]}`: "low path:acme",
	} {
		got := classOf(parse(t, text), "GET /acme?a=1")
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	if classOf(rules.Empty(rules.Shed(), rules.Shadow()), "GET /") != "never shed" {
		t.Error("a shadow set sheds")
	}
}

func TestNoDisguiseRaisesAPriority(t *testing.T) {
	set := parse(t, `
shed:
  fair_by: none
  priorities:
    - {match: {path: /checkout/report}, priority: low}
    - {match: {method: POST, path: /checkout/*}, priority: high}
    - {match: {path: /search}, priority: low}`)
	for head, want := range map[string]string{
		"POST /checkout/pay":                              "high all",
		"POST /checkout/report":                           "low all",
		"GET /checkout/pay":                               "normal all",
		"GET /checkout/pay?_method=POST":                  "normal all",
		"POST /checkout/pay\nX-HTTP-Method-Override: GET": "normal all",
		"POST /checkout/../search":                        "low all",
		"POST /search/../checkout/pay":                    "normal all",
	} {
		got := classOf(set, head)
		if got != want {
			t.Errorf("%q: got %q, want %q", head, got, want)
		}
	}
}

func TestBadShedSections(t *testing.T) {
	for section, want := range map[string]string{
		"maybe":                            "write true or false",
		"[ip]":                             "shed is a list",
		"limit: 5":                         "use fair_by, priorities",
		"fair_by:":                         "fair_by is empty",
		"fair_by: json:user":               "fair_by cannot be json:user",
		"fair_by: path:org":                "needs {org}",
		"fair_by: tenant":                  "unknown key",
		"priorities: [{priority: urgent}]": "use low, normal or high",
		"priorities: [{match: {path: /}}]": "the priority is missing",
		"priorities: [{priority: low}, {priority: high}]": "never reached",
	} {
		_, err := rules.Parse(weir.NewMemory(), "rules.yaml", []byte("rules: []\nshed:\n  "+section))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "rules.yaml:") {
			t.Errorf("%q: got %v, want %q", section, err, want)
		}
	}
}
