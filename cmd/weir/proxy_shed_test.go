package main

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestShedNeedsNoLimit(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.NotFoundHandler())
	defer upstream.Close()
	p := startWeir(t, nil, nil, "proxy", "--upstream", upstream.URL, "--shed")
	send(t, p.addr, "").has("status 404", "!Ratelimit")
	send(t, p.addr, "a body").has("status 404")
	send(t, p.admin+"/metrics", "").has("weir_shed_limit ", "weir_shed_overloaded 0", `weir_shed_total{priority="low"} 0`)
	send(t, p.admin, "").has("The upstream is not overloaded", "0 shed since the start")
}
