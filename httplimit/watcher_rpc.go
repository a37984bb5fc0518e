package httplimit

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/weir-go/weir/internal/counting"
	"github.com/weir-go/weir/internal/request"
)

// This file finds the status of a gRPC call, whose HTTP status is 200 even if it fails.

// noteRPCHead allows for a call that fails at once, and has its status in its head.
func (w *watcher) noteRPCHead() {
	if w.respondWithRPCStatus() {
		return
	}
	w.warn(w.rulesWith(settlesFromBody), "settle cannot read a gRPC message here, so the estimate stands; use header:NAME, or package grpclimit")
	if request.IsGRPCWeb(w.response.Header().Get("Content-Type")) {
		hasCount := func(p *counting.Policy) bool { return p.Count != nil }
		w.warn(w.rulesWith(hasCount), "count cannot read a gRPC-Web status that follows a message, and takes it for 200")
		w.respond(http.StatusOK)
		return
	}
	w.awaitsRPC = true
}

// respondWithRPCStatus reports whether the handler has set a status so far.
func (w *watcher) respondWithRPCStatus() bool {
	status, hasStatus := rpcStatusOf(w.response.Header())
	if hasStatus {
		w.respond(status)
	}
	return hasStatus
}

// rpcStatusOf is the HTTP status that stands for a call's code, if the header has that yet.
func rpcStatusOf(h http.Header) (int, bool) {
	text := cmp.Or(h.Get("Grpc-Status"), h.Get(http.TrailerPrefix+"Grpc-Status"))
	code, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, false
	}
	return counting.StatusOfCode(uint32(code)), true
}
