package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
)

const rulesWithOutcomes = `
rules:
  - {name: streams, key: user, limits: [2 in-flight]}
  - {name: trial, key: user, limits: [1 in-flight], shadow: true}
  - {name: login, key: "form:username", limits: [2/h], count: {status: 401}, ban: {for: 2h}}
  - {name: api, key: "header:X-Key", limits: [100/h], overrides: [{keys: [vip], limits: unlimited}]}
`

// withToken is a claim's JSON, with the token of the answer to its check and any further fields.
func withToken(claim string, checked answer, fields ...string) string {
	fields = append(fields, `"token": "`+checked.between(`"token":"`, `"`)+`"`)
	return strings.TrimSuffix(claim, "}") + ", " + strings.Join(fields, ", ") + "}"
}

func TestTheJSONAPIHoldsPlacesAcrossNodes(t *testing.T) {
	t.Parallel()
	args := []string{"serve", "--rules", write(t, "rules.yaml", rulesWithOutcomes), "--redis", testredis.Start(t).URL(), "--store-timeout", "10s"}
	a := startWeir(t, nil, nil, args...).addr + "/v1/"
	b := startWeir(t, nil, nil, args...).addr + "/v1/"

	const ann = `{"rule": "streams", "key": "ann"}`
	first := withToken(ann, send(t, a+"check", ann).has("status 200", `"remaining":1`, `"lease_ms":10000`))
	send(t, b+"check", ann).has("status 200", `"remaining":0`)
	send(t, a+"check", ann).has("status 429", `"retry_after_ms":1000`, "!lease_ms")
	send(t, b+"renew", first).has("status 204")
	for range 2 {
		send(t, b+"settle", first).has("status 204")
		send(t, a+"peek", ann).has(`"remaining":1`, "!lease_ms")
	}
	send(t, a+"renew", first).has("status 410", "check again")
	send(t, a+"renew", ann).has("status 400", "token")
	send(t, a+"charge", ann).has("status 400", "/v1/check")

	const trial = `{"rule": "trial", "key": "ann"}`
	for range 2 {
		held := withToken(trial, send(t, a+"check", trial).has("status 200"))
		send(t, b+"renew", held).has("status 204")
	}
}

func TestTheJSONAPICountsByStatus(t *testing.T) {
	t.Parallel()
	p := startWeir(t, nil, nil, "serve", "--rules", write(t, "rules.yaml", rulesWithOutcomes))
	const ann = `{"rule": "login", "key": " Ann "}`
	logIn := func(status int) string {
		checked := send(t, p.addr+"/v1/check", ann).has("status 200")
		return withToken(ann, checked, fmt.Sprint(`"status": `, status))
	}
	for range 3 {
		send(t, p.addr+"/v1/settle", logIn(200)).has("status 204")
	}
	running := logIn(200)
	wrong := logIn(401)
	for range 3 {
		send(t, p.addr+"/v1/settle", wrong).has("status 204")
	}
	send(t, p.addr+"/v1/settle", running).has("status 204")
	send(t, p.addr+"/v1/settle", logIn(401)).has("status 204")
	send(t, p.addr+"/v1/check", `{"rule": "login", "key": "ann"}`).has("status 429", `"banned":true`, "Retry-After: 7")

	send(t, p.addr+"/v1/settle", `{"rule": "login", "key": "bob", "token": "none", "status": 99}`).has("status 400", "such as 401")
	send(t, p.addr+"/v1/settle", `{"rule": "login", "key": "bob", "token": "none"}`).has("status 400", "cost is missing")
	send(t, p.addr+"/v1/check", `{"rule": "login", "key": "bob", "status": 401}`).has("status 400", "/v1/settle")
}

func TestBansByHand(t *testing.T) {
	t.Parallel()
	args := []string{"serve", "--rules", write(t, "rules.yaml", rulesWithOutcomes), "--state", filepath.Join(t.TempDir(), "state")}
	p := startWeir(t, nil, nil, args...)
	for i := range 5 {
		send(t, p.admin+"/v1/ban", fmt.Sprintf(`{"rule": "api", "key": "sk_live_secret%d", "for": "1h30m"}`, i)).has("status 204")
	}
	send(t, p.admin+"/v1/ban", `{"rule": "streams", "key": "ann", "for": "1day"}`).has("status 204")
	for body, want := range map[string]string{
		`{"rule": "api", "key": "bob"}`:                "a length such as",
		`{"rule": "api", "key": "bob", "for": "soon"}`: "not a length of time",
		`{"rule": "api", "key": "bob", "for": 60}`:     "must be a string",
		`{"rule": "api", "for": "1h"}`:                 "needs a key",
		`{"rule": "nope", "key": "bob", "for": "1h"}`:  "unknown rule",
		`{"rule": "api", "key": "vip", "for": "1h"}`:   "unlimited",
		`{"rule": "api", "key": "bob", "fro": "1h"}`:   "fro",
	} {
		send(t, p.admin+"/v1/ban", body).has("status 400", want)
	}
	send(t, p.admin+"/v1/ban", `{"rule": "api", "key": "bob", "for": "1h"}`, "Origin: http://elsewhere.test").has("status 403")
	send(t, p.addr+"/v1/ban", `{"rule": "api", "key": "bob", "for": "1h"}`).has("status 404")
	answer{t, p.log()}.has("banned a key", "!secret")

	_ = p.stop(syscall.SIGTERM)
	p = startWeir(t, p, nil, args...)
	testenv.Listening(t, p.addr)
	const banned = `{"rule": "api", "key": "sk_live_secret0"}`
	send(t, p.addr+"/v1/check", banned).has("status 429", `"banned":true`, "Retry-After: 5")
	send(t, p.addr+"/v1/auth", "", "X-Forwarded-Uri: /", "X-Key: sk_live_secret0").has("status 429")
	send(t, p.admin+"/v1/lookup", banned).has(`"banned":true`)

	var perPage []int
	for query := "?rule=api&limit=2"; len(perPage) < 5; {
		page := send(t, p.admin+"/v1/bans"+query, "").has("status 200", `"manual":true`, "!secret", "!streams")
		perPage = append(perPage, strings.Count(page.text, `"id"`))
		if !page.contains(`"next"`) {
			break
		}
		query = "?rule=api&limit=2&after=" + page.between(`"next":"`, `"`)
	}
	if fmt.Sprint(perPage) != "[2 2 1]" {
		t.Errorf("the pages have %v bans", perPage)
	}
	send(t, p.admin+"/v1/bans?limit=0", "").has("status 400")

	send(t, p.admin+"/v1/unban", banned).has("status 204")
	send(t, p.addr+"/v1/check", banned).has("status 200")
	byID := `{"rule": "streams", "id": "` + send(t, p.admin+"/v1/bans?rule=streams", "").between(`"id":"`, `"`) + `"}`
	send(t, p.admin+"/v1/unban", byID).has("status 204")
	send(t, p.admin+"/v1/unban", byID).has("status 404")
	send(t, p.addr+"/v1/check", `{"rule": "streams", "key": "ann"}`).has("status 200")
}
