package retry

import (
	"container/list"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

// ErrPaused is matched by the error of a request that was not sent, because its
// server had asked for a pause that lasts past its deadline. It matches
// [context.DeadlineExceeded].
var ErrPaused = fmt.Errorf("retry: the server's quota returns after the deadline: %w", context.DeadlineExceeded)

// pacer lines up the requests to one host with one credential.
type pacer struct {
	budget *budget
	users  int // guarded by the lock of the map that holds it

	mu sync.Mutex
	allowance
	line list.List // of chan struct{}, which wakes a waiter

	// Those that were held back leave over a tenth of the time that they were held.
	spacing   time.Duration
	spaced    int
	notBefore time.Time
}

func wake(e *list.Element) {
	if e != nil {
		select {
		case e.Value.(chan struct{}) <- struct{}{}:
		default:
		}
	}
}

// acquire waits for a request's turn. If it has sat through so many rounds of
// nothing but refusals, it goes as soon as the pause is over, and last is true.
func (p *pacer) acquire(ctx context.Context, rounds int) (f flight, last bool, err error) {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.line.Len() == 0 && !p.earliest(false).After(now) {
		return p.send(now), false, nil
	}

	woken := make(chan struct{}, 1)
	place, arrived, strikes := p.line.PushBack(woken), now, p.strikes
	defer func() {
		p.line.Remove(place)
		wake(p.line.Front())
	}()
	var held time.Time // until when it was told to wait
	for ; ; now = time.Now() {
		at, first := p.earliest(p.line.Len() > 1), place == p.line.Front()
		if strikes = min(strikes, p.strikes); last {
			at = held
		} else if last = p.strikes-strikes >= rounds; last {
			at = p.pausedUntil.Add(rand.N(probeGap))
			held = at
		} else if first {
			if at.Sub(now) > probeGap {
				held = at
			}
			at = later(at, p.notBefore)
		}
		if (first || last) && !at.After(now) {
			if !last {
				p.space(now, held.Sub(arrived))
			}
			return p.send(now), last, nil
		}
		// While answers are outstanding, only a pause is certain.
		if certain := p.pausedUntil; !inTime(ctx, certain.Sub(now)) || p.done == p.sent && !inTime(ctx, at.Sub(now)) {
			return f, false, ErrPaused
		}

		var due <-chan time.Time
		if first || last {
			due = time.After(at.Sub(now))
		}
		p.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-woken:
		case <-due:
		}
		p.mu.Lock()
		if err := ctx.Err(); err != nil {
			return f, false, err
		}
	}
}

// space sets when the next in line may follow. It needs p.mu.
func (p *pacer) space(now time.Time, held time.Duration) {
	const widest = 2 * time.Second
	if held > 0 {
		p.spaced = p.line.Len() - 1
		p.spacing = min(held/10, widest) / time.Duration(p.line.Len())
	}
	if p.spaced > 0 {
		// Counting from the plan keeps late timers from adding up.
		p.spaced, p.notBefore = p.spaced-1, later(p.notBefore, now.Add(-max(p.spacing, 2*time.Millisecond))).Add(rand.N(2*p.spacing+1))
	}
}

func (p *pacer) release(f flight, o *outcome, now time.Time, c *config) {
	p.mu.Lock()
	defer p.mu.Unlock()
	roundEnded := p.learn(f, o, now, c)
	for e := p.line.Front(); e != nil; e = e.Next() {
		if wake(e); !roundEnded {
			break
		}
	}
}

// paused is how long the server has asked everyone to wait.
func (p *pacer) paused() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(time.Until(p.pausedUntil), 0)
}
