package admit

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/weir-go/weir/shed"
)

// longestClientWait is how long, in all, a request keeps its place in the shedder while it waits for
// its own client.
const longestClientWait = 10 * time.Millisecond

// longestSilence is how long a stream that has sent nothing keeps its place.
const longestSilence = 250 * time.Millisecond

var errNotServed = errors.New("the service did not do the work")

// Work is the part of a request that a shedder counts: from its admission until the service has
// begun to answer. It refers to no ticket, may outlast its own, and is safe for concurrent use.
//
// It ends once: by [Work.End], when its ticket is closed, or when it has waited too long for its
// client or an event. The last says nothing of the service, and so counts as neither success nor failure.
type Work struct {
	shedding Shedding
	tenant   string
	ctx      context.Context
	permit   *shed.Permit // nil until it is admitted

	mu        sync.Mutex
	hasEnded  bool
	waits     int           // the reads and writes that are waiting for the client
	waitStart time.Time     // when waits last rose from 0
	waited    time.Duration // before waitStart
	timer     *time.Timer   // runs while waits is above 0
}

// End takes the HTTP status of the answer, or 0 if there was none, as after a panic or when the
// client has left first. Only the first call has an effect.
func (w *Work) End(status int) {
	if !w.markEnded() {
		return
	}
	if isFailure(status) {
		w.permit.Done(errNotServed)
		return
	}
	w.permit.Done(nil)
}

// isFailure includes 429, as a service that turns a request away has done no work.
func isFailure(status int) bool {
	return status == 0 || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

func (w *Work) cancel() {
	if w.markEnded() {
		w.permit.Cancel()
	}
}

// markEnded reports whether the work was running until now.
func (w *Work) markEnded() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	wasRunning := w.permit != nil && !w.hasEnded
	w.hasEnded = true
	return wasRunning
}

// LimitSilence is for a stream, which may well have nothing to say until some event occurs.
func (w *Work) LimitSilence() { time.AfterFunc(longestSilence, w.cancel) }

// EndAfterSilence is [Work.End] for a head that is followed by the work, or else opens a stream
// that has nothing to say yet. Only time tells them apart.
func (w *Work) EndAfterSilence(status int) { time.AfterFunc(longestSilence, func() { w.End(status) }) }

// BeginClientWait comes before a read or a write that the client can hold up, and
// [Work.EndClientWait] after it.
func (w *Work) BeginClientWait() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waits++
	if w.waits == 1 && !w.hasEnded {
		w.waitStart = time.Now()
		w.timer = time.AfterFunc(longestClientWait-w.waited, w.cancel)
	}
}

// EndClientWait follows each [Work.BeginClientWait].
func (w *Work) EndClientWait() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waits--
	if w.waits == 0 && w.timer != nil {
		w.timer.Stop()
		w.timer = nil
		w.waited += time.Since(w.waitStart)
	}
}
