package weir_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/weirtest"
)

var growing = weir.BanPolicy{For: 10 * time.Minute, UpTo: time.Hour}

// login is a limiter that bans, on a clock that the test moves.
type login struct {
	*weir.Limiter
	t     *testing.T
	store *weir.Memory
	clock *weirtest.Clock
}

func newLogin(t *testing.T, limits ...string) login {
	clock := weirtest.NewClock(sampleTime)
	store := weir.NewMemory(weir.WithClock(clock.Now))
	return login{Limiter: limiter(t, store, "login", limits...), t: t, store: store, clock: clock}
}

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (l login) strike(key string, cost int64) bool {
	l.t.Helper()
	started, err := l.Strike(ctx, key, cost, growing)
	succeeds(l.t, err)
	return started
}

// failsUntilBanned has key give wrong passwords, of which the last and no other starts a ban.
func (l login) failsUntilBanned(key string, times int) {
	l.t.Helper()
	for n := 1; n <= times; n++ {
		if !allowed(l.t, l.Limiter, key, 1) {
			l.t.Fatalf("try %d was refused", n)
		}
		started := l.strike(key, 1)
		if started != (n == times) {
			l.t.Fatalf("try %d of %d started a ban: %v", n, times, started)
		}
	}
}

func (l login) isBannedFor(key string, want time.Duration) {
	l.t.Helper()
	d, err := l.Allow(ctx, key)
	succeeds(l.t, err)
	if d.Allowed || !d.Banned() || d.Charged() || d.RetryAfter != want {
		l.t.Fatalf("got %+v, want a ban with a wait of %v", d, want)
	}
}

func (l login) hasLeft(key string, want int64) {
	l.t.Helper()
	d, err := l.Peek(ctx, key, 0)
	succeeds(l.t, err)
	if d.Banned() || d.Remaining != want {
		l.t.Fatalf("got %+v, want no ban and %d left", d, want)
	}
}

// under is a limiter of the same name with other limits.
func (l login) under(limits ...string) login {
	l.Limiter = limiter(l.t, l.store, l.Name(), limits...)
	return l
}

func TestABanStartsWhenTheLimitIsUsedUpAndCallsDoNotLengthenIt(t *testing.T) {
	l := newLogin(t, "3/min")
	l.failsUntilBanned("ann", 3)
	l.isBannedFor("ann", 10*time.Minute)
	l.under("100/s", "1000/h").isBannedFor("ann", 10*time.Minute)
	l.hasLeft("bob", 3)
	if !allowed(t, limiter(t, l.store, "search", "3/min"), "ann", 1) {
		t.Error("the ban reached a limiter of another name")
	}

	l.clock.Advance(4 * time.Minute)
	_, err := l.Charge(ctx, "ann", 3)
	succeeds(t, err)
	if l.strike("ann", 3) {
		t.Error("a strike started a ban within a ban")
	}
	l.clock.Advance(6*time.Minute - 1)
	l.isBannedFor("ann", 1)
	l.clock.Advance(1)
	l.hasLeft("ann", 3)
}

func TestCostsThatAreOnlyHeldStartNoBan(t *testing.T) {
	l := newLogin(t, "5/min")
	allowed(t, l.Limiter, "ann", 4) // four right passwords, which are still running
	allowed(t, l.Limiter, "ann", 1)
	if l.strike("ann", 1) {
		t.Error("one wrong password started a ban")
	}
	if l.strike("bob", 5) {
		t.Error("strikes started a ban, though the limit has room")
	}
}

func TestAHeavyCostBansWhenAnotherLikeItWouldNotFit(t *testing.T) {
	l := newLogin(t, "10/min")
	for _, want := range []bool{false, false, true} {
		allowed(t, l.Limiter, "ann", 3)
		if l.strike("ann", 3) != want {
			t.Fatalf("a ban started: %v", !want)
		}
	}
}

func TestRepeatsDoubleUpToTheCapUntilAQuietSpell(t *testing.T) {
	l := newLogin(t, "2/min")
	for i, minutes := range []time.Duration{10, 20, 40, 60, 60} {
		l.failsUntilBanned("ann", 2)
		l.isBannedFor("ann", minutes*time.Minute)
		repeat := l.Bans()[0].Repeat
		if repeat != i+1 {
			t.Errorf("ban %d is listed as number %d", i+1, repeat)
		}
		l.clock.Advance(minutes*time.Minute + time.Hour - 1)
	}
	l.clock.Advance(1)
	l.failsUntilBanned("ann", 2)
	l.isBannedFor("ann", 10*time.Minute)
}

func TestWithoutUpToABanDoesNotGrow(t *testing.T) {
	l := newLogin(t, "1/min")
	for range 3 {
		allowed(t, l.Limiter, "ann", 1)
		_, err := l.Strike(ctx, "ann", 1, weir.BanPolicy{For: 5 * time.Minute})
		succeeds(t, err)
		l.isBannedFor("ann", 5*time.Minute)
		l.clock.Advance(5 * time.Minute)
	}
}

func TestAShortBanGivesTheWaitOfALongWindow(t *testing.T) {
	l := newLogin(t, "2/h sliding-log")
	l.failsUntilBanned("ann", 2)
	l.isBannedFor("ann", time.Hour)
	l.clock.Advance(time.Hour - 1)
	if allowed(t, l.Limiter, "ann", 1) {
		t.Error("allowed before the wait was over")
	}
	l.clock.Advance(1)
	l.hasLeft("ann", 2)

	allowed(t, l.Limiter, "bob", 2)
	succeeds(t, l.Ban(ctx, "bob", time.Minute))
	l.isBannedFor("bob", time.Hour)
	d, _ := l.AllowN(ctx, "bob", 3)
	if d.RetryAfter != weir.Never {
		t.Errorf("a cost that can never fit must wait %v", d.RetryAfter)
	}
}

func TestResetForgetsStrikesAndLeavesTheBan(t *testing.T) {
	l := newLogin(t, "2/h sliding-log")
	l.failsUntilBanned("ann", 2)
	succeeds(t, l.Reset(ctx, "ann"))
	l.isBannedFor("ann", 10*time.Minute)
	l.clock.Advance(10 * time.Minute)
	allowed(t, l.Limiter, "ann", 2)
	if l.strike("ann", 1) {
		t.Error("strikes from before the reset started a ban")
	}
}

func TestABanRefusesTheWholeDecisionButNotItsCharges(t *testing.T) {
	l := newLogin(t, "3/h")
	api := limiter(t, l.store, "api", "10/h")
	meter := limiter(t, l.store, "meter", "10/h")
	succeeds(t, l.Ban(ctx, "ann", time.Minute))
	for _, mode := range []weir.Mode{weir.Enforce, weir.Peek} {
		claims := []weir.Claim{
			api.Claim("ann", 1),
			{Limiter: l.Limiter, Key: "ann", Cost: 1, Mode: mode},
			{Limiter: meter, Key: "ann", Cost: 1, Mode: weir.Charge},
		}
		each := make([]weir.Decision, 3)
		d, err := weir.AllowEach(ctx, claims, each)
		succeeds(t, err)
		if !d.Banned() || d.Name() != "login" || !each[0].Allowed || !each[1].Banned() || !each[2].Charged() {
			t.Errorf("got %+v, of %+v", d, each)
		}
	}
	l.clock.Advance(time.Minute)
	l.hasLeft("ann", 3)
	if remaining(t, api, "ann") != 10 || remaining(t, meter, "ann") != 8 {
		t.Error("the refusal charged a claim, or held back a charge")
	}
}

func TestABannedShadowClaimAffectsNothing(t *testing.T) {
	l := newLogin(t, "3/h")
	api := limiter(t, l.store, "api", "10/h")
	succeeds(t, l.Ban(ctx, "ann", time.Minute))
	shadow := weir.Claim{Limiter: l.Limiter, Key: "ann", Cost: 1, Mode: weir.Shadow}
	each := make([]weir.Decision, 2)
	d, err := weir.AllowEach(ctx, []weir.Claim{shadow, api.Claim("ann", 1)}, each)
	succeeds(t, err)
	if !d.Allowed || d.Banned() || d.Remaining != 9 || !each[0].Banned() || !each[1].Charged() {
		t.Errorf("got %+v, of %+v", d, each)
	}
	d, err = weir.AllowAll(ctx, shadow)
	succeeds(t, err)
	if !d.Allowed || !d.Time().Equal(sampleTime) {
		t.Errorf("alone, got %+v", d)
	}
}

func TestABannedKeyTakesNoPlace(t *testing.T) {
	l := newLogin(t, "1 in-flight", "2/min")
	for _, want := range []bool{false, true} {
		permit, err := weir.Acquire(ctx, l.Claim("ann", 1))
		succeeds(t, err)
		if l.strike("ann", 1) != want {
			t.Fatalf("a ban started: %v", !want)
		}
		permit.Release()
	}
	permit, err := weir.Acquire(ctx, l.Claim("ann", 1))
	succeeds(t, err)
	if !permit.Banned() {
		t.Errorf("got %+v", permit.Decision)
	}
	succeeds(t, l.Unban(ctx, "ann"))
	l.hasLeft("ann", 1)
}

func TestLiftingResetsOnlyTheLimitThatWasUsedUp(t *testing.T) {
	for _, byID := range []bool{false, true} {
		l := newLogin(t, "2/min", "100/day")
		l.failsUntilBanned("ann", 2)
		l.clock.Advance(10 * time.Minute)
		l.failsUntilBanned("ann", 2)
		if byID {
			succeeds(t, l.UnbanID(ctx, l.Bans()[0].ID))
		} else {
			succeeds(t, l.Unban(ctx, "ann"))
		}
		l.hasLeft("ann", 2)
		l.under("100/day").hasLeft("ann", 96)
		l.failsUntilBanned("ann", 2)
		l.isBannedFor("ann", 10*time.Minute)
	}
}

func TestLiftingByIDResetsOnceForParallelRequests(t *testing.T) {
	l := newLogin(t, "5/h")
	l.failsUntilBanned("ann", 5)
	succeeds(t, l.UnbanID(ctx, l.Bans()[0].ID))
	var passed atomic.Int64
	var callers sync.WaitGroup
	for range 50 {
		callers.Go(func() {
			d, _ := l.Allow(ctx, "ann")
			if d.Allowed {
				passed.Add(1)
			}
		})
	}
	callers.Wait()
	l.hasLeft("ann", 5-passed.Load())
	if passed.Load() == 0 {
		t.Error("no request passed")
	}
}

func TestLiftingABanByHandResetsNothing(t *testing.T) {
	l := newLogin(t, "2/h")
	allowed(t, l.Limiter, "ann", 2)
	succeeds(t, l.Ban(ctx, "ann", time.Minute))
	succeeds(t, l.Unban(ctx, "ann"))
	l.hasLeft("ann", 0)
}

func TestBansAreListedInOrderWithoutTheirKeys(t *testing.T) {
	l := newLogin(t, "1/min")
	l.failsUntilBanned("203.0.113.9", 1)
	for key := range 20 {
		succeeds(t, l.Ban(ctx, strconv.Itoa(key), time.Minute))
	}
	other := limiter(t, l.store, "search", "1/min")
	succeeds(t, other.Ban(ctx, "form:alice", time.Hour))
	bans := l.Bans()
	if len(bans) != 21 || !slices.IsSortedFunc(bans, func(a, b weir.Ban) int { return strings.Compare(a.ID, b.ID) }) {
		t.Errorf("got %+v", bans)
	}

	l.clock.Advance(time.Minute)
	want := weir.Ban{ID: "cde8133298a291e6447d283f40c73b5f", Label: "203.0.113.…", Since: sampleTime.Local(), Until: sampleTime.Add(10 * time.Minute).Local(), Repeat: 1}
	if !slices.Equal(l.Bans(), []weir.Ban{want}) {
		t.Errorf("got %+v, want %+v", l.Bans(), want)
	}
	for _, id := range []string{"", "zz", want.ID[2:], other.Bans()[0].ID} {
		if err := l.UnbanID(ctx, id); !errors.Is(err, weir.ErrNoSuchBan) {
			t.Errorf("lifting %q: %v", id, err)
		}
	}
	if !other.Bans()[0].Manual {
		t.Errorf("got %+v", other.Bans())
	}
}

func TestEvictionEndsNoBan(t *testing.T) {
	store, clock := cappedStore(128 << 10)
	l := login{Limiter: limiter(t, store, "login", "1/min"), t: t, store: store, clock: clock}
	l.failsUntilBanned("ann", 1)
	flood(t, l.Limiter, 0, 50_000)
	if store.Stats().Evicted == 0 {
		t.Fatal("nothing was evicted")
	}
	l.isBannedFor("ann", 10*time.Minute)
}

func TestAtTheCapBansInForceStayAndBansByHandStillFit(t *testing.T) {
	l := newLogin(t, "1/min")
	banMany := func(prefix string, n int) {
		for key := range n {
			l.failsUntilBanned(prefix+strconv.Itoa(key), 1)
		}
	}
	banMany("early", 100_000)
	allowed(t, l.Limiter, "ann", 1)
	if _, err := l.Strike(ctx, "ann", 1, growing); !errors.Is(err, weir.ErrTooManyBans) {
		t.Errorf("a strike at the cap: %v", err)
	}
	l.hasLeft("ann", 0)
	succeeds(t, l.Ban(ctx, "bob", time.Hour))
	l.isBannedFor("early0", 10*time.Minute)

	l.clock.Advance(10 * time.Minute)
	banMany("late", 30_000)
	l.isBannedFor("bob", 50*time.Minute)
	l.isBannedFor("late0", 10*time.Minute)
	records := l.store.BanList().Len()
	if records != 120_000 {
		t.Errorf("the store holds %d records", records)
	}
}

func TestEndedBansAreForgottenUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := weir.NewMemory()
		l := login{Limiter: limiter(t, store, "login", "1/min"), t: t}
		l.failsUntilBanned("ann", 1)
		time.Sleep(69 * time.Minute)
		remembered := store.BanList().Len()
		time.Sleep(2 * time.Minute)
		if remembered != 1 || store.BanList().Len() != 0 {
			t.Errorf("%d records before the quiet spell was over, and %d after", remembered, store.BanList().Len())
		}
	})
}

func TestAWaiterSleepsThroughABanUnlessThatIsLifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := limiter(t, weir.NewMemory(), "login", "5/min")
		for wait, meanwhile := range map[time.Duration]func() error{
			time.Hour:       func() error { return nil },
			time.Second:     func() error { return l.Unban(ctx, "ann") },
			2 * time.Second: func() error { return l.UnbanID(ctx, l.Bans()[0].ID) },
		} {
			succeeds(t, l.Ban(ctx, "ann", time.Hour))
			start := time.Now()
			w := startWaiter(l.Claim("ann", 1))
			time.Sleep(min(wait, time.Minute))
			succeeds(t, meanwhile())
			w.passes(t, start, wait)
		}

		succeeds(t, l.Ban(ctx, "ann", time.Hour))
		soon, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := l.Wait(soon, "ann"); !errors.Is(err, weir.ErrDeadline) {
			t.Errorf("a wait beyond its deadline: %v", err)
		}
	})
}

func TestWhatCannotBanSaysWhy(t *testing.T) {
	l := newLogin(t, "1/min")
	for _, policy := range []weir.BanPolicy{{}, {For: -1}, {For: time.Hour, UpTo: time.Minute}, {For: time.Hour, UpTo: -1}} {
		if _, err := l.Strike(ctx, "ann", 1, policy); err == nil {
			t.Errorf("%+v was accepted", policy)
		}
	}
	if _, err := l.Strike(ctx, "ann", -1, growing); !errors.Is(err, weir.ErrNegativeCost) {
		t.Errorf("a negative cost: %v", err)
	}
	if err := l.Ban(ctx, "ann", 0); err == nil {
		t.Error("a ban of no length was accepted")
	}
	plain := limiter(t, &struct{ weir.Store }{l.store}, "login", "1/min")
	if err := plain.Ban(ctx, "ann", time.Hour); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a store without bans: %v", err)
	}
}

func TestTheLongestBanDoesNotOverflow(t *testing.T) {
	l := newLogin(t, "1/min")
	succeeds(t, l.Ban(ctx, "ann", weir.Never))
	l.isBannedFor("ann", weir.Never-time.Duration(sampleTime.UnixNano()))
}

func TestBansOfOthersCostNoAllocation(t *testing.T) {
	l := newLogin(t, "1000/min")
	succeeds(t, l.Ban(ctx, "bob", time.Hour))
	allocations := testing.AllocsPerRun(100, func() { _, _ = l.Allow(ctx, "ann") })
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// sampleBans has a ban that has ended, a repeat, one by hand, and one that was lifted by its ID.
func sampleBans(t *testing.T) login {
	l := newLogin(t, "2/min")
	l.failsUntilBanned("ended", 2)
	l.failsUntilBanned("repeated", 2)
	l.clock.Advance(10 * time.Minute)
	l.failsUntilBanned("lifted", 2)
	succeeds(t, l.UnbanID(ctx, l.Bans()[0].ID))
	l.failsUntilBanned("repeated", 2)
	succeeds(t, l.Ban(ctx, "manual", 3*time.Hour))
	return l
}

func bansLikeTheSample(t *testing.T, data []byte) {
	l := sampleBans(t)
	want := l.Bans()
	loaded, err := weir.LoadMemory(data, weir.WithClock(l.clock.Now))
	succeeds(t, err)
	l.store = loaded
	l = l.under("2/min")
	if !slices.Equal(l.Bans(), want) {
		t.Errorf("got %+v, want %+v", l.Bans(), want)
	}
	l.isBannedFor("repeated", 20*time.Minute)
	l.isBannedFor("manual", 3*time.Hour)
	l.hasLeft("lifted", 2)
	l.failsUntilBanned("ended", 2)
	l.isBannedFor("ended", 20*time.Minute)
}

func TestBansAreSavedWithoutTheirKeys(t *testing.T) {
	var saved bytes.Buffer
	succeeds(t, sampleBans(t).store.Save(&saved))
	bansLikeTheSample(t, saved.Bytes())
	if bytes.Contains(saved.Bytes(), []byte("repeated")) {
		t.Error("a key was saved")
	}
}

// The file was written by the third version of the format, and must never be rewritten.
func TestFormatThreeStillOpens(t *testing.T) {
	data, err := os.ReadFile("testdata/format-3.state")
	succeeds(t, err)
	bansLikeTheSample(t, data)
}

// outOnPeeks is a store whose outage begins after a strike has been counted.
type outOnPeeks struct{ *weir.Memory }

func (s outOnPeeks) Decide(ctx context.Context, call *driver.Call) error {
	call.Degraded = call.Entries[0].Op == driver.OpPeek
	return s.Memory.Decide(ctx, call)
}

func TestAnOutageThatBeginsDuringAStrikeStartsNoBan(t *testing.T) {
	l := limiter(t, &outOnPeeks{weir.NewMemory()}, "login", "1/h")
	allowed(t, l, "ann", 1)
	started, err := l.Strike(ctx, "ann", 1, growing)
	if started || err != nil {
		t.Errorf("got %v, %v", started, err)
	}
}
