package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/bodyfield"
	"github.com/weir-go/weir/internal/mask"
	"github.com/weir-go/weir/rules"
)

func TestCountAndBanHaveShortForms(t *testing.T) {
	for fields, want := range map[string]string{
		"count: {status: [401, 4XX]}, ban: {for: 15min, up_to: 2day}": "[401 4xx] &{15m0s 48h0m0s}",
		"count: 401, ban: 1h30m":                    "[401] &{1h30m0s 0s}",
		"count: [101, 5xx], ban: {for: 90 seconds}": "[101 5xx] &{1m30s 0s}",
	} {
		c := parse(t, "rules: [{name: a, limits: 5/h, "+fields+"}]").Rules()[0].Counting
		if got := fmt.Sprint(c.Count, c.Ban); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
	if month, _ := rules.ParseDuration("1month"); month != 30*24*time.Hour {
		t.Errorf("a month is %v", month)
	}
}

func TestNonsenseAboutOutcomesNamesItsLineAndMend(t *testing.T) {
	for fields, want := range map[string]string{
		"limits: 4 in-flight; count: 401":                                           "3: count, ban and settle act on limits over time",
		"limits: 5/h; ban: 1h; overrides: [{keys: a, limits: 4 in-flight}]":         "5: count, ban and settle act on limits over time",
		"limits: [4 in-flight, 100k/min]; cost: 1000":                               "3: a cost of 1000 can never fit in 4 in-flight; a request takes as many places as it costs, so use two rules",
		"limits: 4 in-flight; costs: [{match: {path: /a}, cost: 5}]":                "3: a cost of 5 can never fit",
		"limits: [100 in-flight, 100k/min]; cost: 100; settle: bytes":               "3: with an estimate of 100, 100 in-flight has room for one request",
		"limits: 5/h; ban: {for: 1h, up_to: 5min}":                                  "4: up_to is 5min, which is less than the first ban of 1h; raise it",
		"limits: 5/h; ban: {up_to: 1h}":                                             "4: a ban needs a length",
		"limits: 5/h; ban:":                                                         "4: a ban needs a length",
		"limits: 5/h; ban: 15":                                                      `4: "15" is not a length of time`,
		"limits: 5/h; ban: h":                                                       `4: "h" is not a length of time`,
		"limits: 5/h; ban: 1h burst 3":                                              `4: "1h burst 3" is not a length of time`,
		"limits: 0/h; ban: 1h":                                                      "4: 0/h refuses every request, so none counts",
		"limits: 5/h; cost: 0; ban: 1h":                                             "5: every request costs 0",
		"limits: 5/h; count: {status: 99}":                                          `4: "99" is not the status of a response; write one from 200 to 599`,
		"limits: 5/h; count: 700":                                                   `4: "700" is not the status`,
		"limits: 5/h; count: 1xx":                                                   `4: "1xx" is not the status`,
		"limits: 5/h; count: {}":                                                    "4: count names no status",
		"limits: 5/h; count: {code: 401}":                                           `4: unknown field "code" in count; use status`,
		"limits: 5/h; settle:":                                                      "4: settle is empty",
		"limits: 5/h; settle: {json: usage.total_tokens}":                           "4: settle is one source",
		"limits: 5/h; settle: usage.total_tokens":                                   `4: "usage.total_tokens": unknown source; use json:PATH`,
		"limits: 5/h; match: {method: GET}; key: form:user":                         "5: key form:user is read from the body, and a GET has none",
		"limits: 5/h; key: json:users.0.name":                                       `4: key "json:users.0.name" has an index; leave it out`,
		"limits: 5/h; key: form:[]":                                                 `4: unknown key "form:[]"`,
		"limits: 5/h; key: json:$.user":                                             `4: key "json:$.user" needs the names of fields`,
		"limits: 5/h; key: form:user; overrides: [{keys: [Ann, ann], limits: 9/h}]": "5: this key has an override already",
	} {
		file := "rules:\n- name: a\n  " + strings.ReplaceAll(fields, "; ", "\n  ")
		_, err := rules.Parse(weir.NewMemory(), "r", []byte(file))
		if err == nil || !strings.HasPrefix(err.Error(), "r:"+want) {
			t.Errorf("%s: got %v, want %s", fields, err, want)
		}
	}
}

// body counts how often it is asked.
type body struct {
	text  string
	asked int
}

func (b *body) Find(name string) ([]string, bool) {
	b.asked++
	return bodyfield.Find("", "", []byte(b.text), name)
}

// claimsOf lists the claims of a request as name=key.
func claimsOf(set *rules.Set, head string, b rules.Body) string {
	r := request(head)
	r.Body = b
	var claims []string
	for _, c := range set.Claims(nil, r) {
		claims = append(claims, name(c)+"="+key(c))
	}
	return strings.Join(claims, " ")
}

func TestKeysFromABody(t *testing.T) {
	set := parse(t, `rules: [{name: a, match: {method: POST}, key: "form:user", limits: 5/h, overrides: [{keys: " VIP", limits: unlimited}]},
		{name: del, match: {method: DELETE}, limits: 5/h}]`)
	for _, c := range []struct{ target, body, want string }{
		{"/", "user=+Ann+", "a=form:ann"},
		{"/", "user=bob&user=ann&user=ANN", "a=form:ann a=form:bob"},
		{"/?user=bob", "user=ann", "a=form:ann a=form:bob"},
		{"/", "user=vip&user=ann", "a=form:ann"},
		{"/", "other=1", "a=203.0.113.9"},
		{"/", "user=(UNREADABLE)", "a=form:(unreadable)"},
		{"/", `{"user": "ann"`, "a=form:(UNREADABLE)"},
		{"/?user=d&user=e", "user=a&user=b&user=c", "a=form:(UNREADABLE)"},
		{"/", "user=ann&_method=delete", "a=form:ann del=203.0.113.9"},
	} {
		if got := claimsOf(set, "POST "+c.target, &body{text: c.body}); got != c.want {
			t.Errorf("%s with %s: got %q, want %q", c.target, c.body, got, c.want)
		}
	}
	if got := claimsOf(set, "POST /?user=made-up", nil); got != "a=203.0.113.9" {
		t.Errorf("with a body that cannot be seen, got %q", got)
	}
}

func TestADecoyInJSONDoesNotHideTheNameInTheQuery(t *testing.T) {
	set := parse(t, `rules: [{name: a, key: "json:user.email", limits: 5/h}]`)
	got := claimsOf(set, "POST /?user[email]=ann", &body{text: `{"user": {"email": "decoy"}}`})
	if got != "a=json:ann a=json:decoy" {
		t.Errorf("got %s", got)
	}
}

func TestABodyIsReadOnlyForARuleThatNeedsIt(t *testing.T) {
	set := parse(t, `{exempt: 192.0.2.1, rules: [{name: a, match: {method: POST, path: /login}, key: [ip, "json:user"], limits: 5/h}]}`)
	b := &body{text: `{"user": "Ann"}`}
	for _, head := range []string{"POST /other", "PUT /login", "POST /login\nPeer: 192.0.2.1"} {
		if got := claimsOf(set, head, b); got != "" || b.asked > 0 {
			t.Errorf("%q made the claims %q, and asked for the body %d times", head, got, b.asked)
		}
	}
	if got := claimsOf(set, "POST /login", b); got != `a=ip="203.0.113.9" json="ann"` {
		t.Errorf("got %s", got)
	}
}

func TestAGivenKeyIsSpelledAsOneFromABody(t *testing.T) {
	for _, c := range []struct{ part, given, key, shown string }{
		{"json:user.email", " Ann@Example.com", "json:ann@example.com", "ann@example.com"},
		{"form:otp", "123456", "form:123456", mask.Secret("123456")},
		{"form:otp", rules.Unreadable, "form:(UNREADABLE)", rules.Unreadable},
	} {
		rule := parse(t, `rules: [{name: a, limits: 5/h, key: "`+c.part+`"}]`).Rules()[0]
		claim, err := rule.ClaimFor([]string{c.given}, 1)
		if err != nil || claim.Key != c.key || rule.ShowKey(claim.Key) != c.shown {
			t.Errorf("%+v: got %q shown as %q, and %v", c, claim.Key, rule.ShowKey(claim.Key), err)
		}
		if _, err := rule.ClaimFor([]string{" "}, 1); err == nil {
			t.Error("a blank key made a claim")
		}
	}
}
