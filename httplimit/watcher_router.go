package httplimit

import (
	"net/http"

	"github.com/weir-go/weir/internal/counting"
	"github.com/weir-go/weir/internal/request"
)

// This file is for routers that answer without the watcher. Under gin a handler writes to the
// router's own ResponseWriter, and echo answers a handler's error after all middleware has returned.

// routerWriter is a ResponseWriter that knows what it has sent, as gin's does.
type routerWriter interface {
	Status() int
	Size() int
}

// noteUnseenHead is for a handler that has returned, and has sent nothing through the watcher.
func (w *watcher) noteUnseenHead() {
	router, knowsStatus := w.response.(routerWriter)
	if !knowsStatus || router.Status() == 0 {
		w.assumeOK()
		return
	}
	w.noteHead(router.Status())
	if router.Size() > 0 {
		w.noteSent(int64(router.Size()), nil)
		w.warn(w.rulesWith(settlesFromBody), "settle cannot see a body that is written past the middleware, so the estimate stands; "+wrapTheRouter)
	}
}

// assumeOK takes the status that a server sends for a handler that has sent none.
func (w *watcher) assumeOK() {
	isRPC := request.IsGRPC(w.response.Header().Get("Content-Type")) // whose status is in its header
	if !isRPC && !w.hasHungUp() {
		w.assumption = w.ticket.Assume(http.StatusOK)
		w.assumedFor = w.rulesWith((*counting.Policy).NeedsResponse)
	}
	w.noteHead(http.StatusOK)
}

// noteLateHead is for a status that is written once the ticket is gone.
func (w *watcher) noteLateHead(status int) {
	if w.assumption == nil {
		return
	}
	w.assumption.Correct(status)
	w.assumption = nil
	w.warn(w.assumedFor, "a response was written after the middleware had returned, so its request may have been counted late or as an empty 200; "+wrapTheRouter)
}

const wrapTheRouter = "put the middleware around the whole router"
