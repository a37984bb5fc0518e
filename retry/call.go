package retry

import (
	"iter"
	"time"

	"github.com/weir-go/weir"
)

// callState is where a call's current attempt is. It goes from idle to queued, or
// straight to inFlight, and back to idle when it has its outcome or gives up.
type callState uint8

const (
	idle callState = iota
	queued
	inFlight
)

// call is one RoundTrip, through all of its attempts. The scheduler's lock guards it.
//
// Invariant: a call is in its pacer's queue exactly while it is queued, and its flight
// is counted by that pacer exactly while it is inFlight.
type call struct {
	route    route
	priority weir.Priority
	deadline time.Time // zero if it has none
	budget   *budget
	account  *account
	pacer    *pacer

	state       callState
	flight      flight
	stepsBefore int  // the steps of its pacer's rounds when it came to that pacer
	suspending  bool // its account waits while its response is read

	// While it is queued:
	woken     chan struct{}
	queuedAt  time.Time
	heldUntil time.Time // the last distant time that it was told to wait for

	inAccount, inQueue callLink
}

// wake has a queued call look at its turn again.
func (c *call) wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

// pause is the time before which the server is known to refuse the call.
func (c *call) pause() pause {
	longest := c.pacer.knownPause()
	longest.extend(c.account.pause)
	return longest
}

// callList is a doubly linked list whose links are part of the calls, so that joining
// and leaving it take constant time and allocate nothing.
type callList struct {
	head, tail *callLink
}

type callLink struct {
	call           *call
	previous, next *callLink
}

// first is nil if the list is empty.
func (l *callList) first() *call {
	if l.head == nil {
		return nil
	}
	return l.head.call
}

func (l *callList) push(link *callLink, c *call) {
	*link = callLink{call: c, previous: l.tail}
	if l.tail == nil {
		l.head = link
	} else {
		l.tail.next = link
	}
	l.tail = link
}

func (l *callList) remove(link *callLink) {
	if link.previous == nil {
		l.head = link.next
	} else {
		link.previous.next = link.next
	}
	if link.next == nil {
		l.tail = link.previous
	} else {
		link.next.previous = link.previous
	}
	*link = callLink{}
}

func (l *callList) all() iter.Seq[*call] {
	return func(yield func(*call) bool) {
		for link := l.head; link != nil; link = link.next {
			if !yield(link.call) {
				return
			}
		}
	}
}
