package fleet

import (
	"context"
	"log/slog"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
)

// unreachable is a backend whose server never answers.
type unreachable struct{ *fakeServer }

func (unreachable) Connect(context.Context) error { return errDown }
func (unreachable) Route(Digest) (Server, error)  { return nil, errDown }

func TestWaitersWhoLeaveInAnOutageAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Config{Timeout: timeout, Policy: Refuse, Logger: slog.New(slog.DiscardHandler)}
		f, err := Start(t.Context(), unreachable{newFakeServer(0)}, config)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = f.Close() }()
		l := limiterOn(t, f, "1 in-flight")
		for i := range 100 {
			claim := l.Claim(strconv.Itoa(i), 1)
			claim.MaxDelay = time.Second
			if _, err := weir.AcquireWait(t.Context(), claim); err == nil {
				t.Fatal("the policy let a waiter pass")
			}
		}
		time.Sleep(time.Second)

		f.waiters.mu.Lock()
		defer f.waiters.mu.Unlock()
		if len(f.waiters.byState) > 0 {
			t.Errorf("the node still has waiters on %d keys", len(f.waiters.byState))
		}
	})
}
