package shed_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-go/weir/internal/loadsim"
	"github.com/weir-go/weir/shed"
)

func newLimiter() loadsim.Limiter {
	s := shed.New()
	return func(ctx context.Context, tenant string) (func(error), error) {
		permit, err := s.Acquire(ctx, tenant)
		return permit.Done, err
	}
}

// These are shorter runs of the scenarios in bench/model, which holds the shedder to its targets.
// The bounds here leave room for the start of a short run to weigh more. Without a limiter, goodput
// is under 10% in nearly every overload.
func TestNoScenarioCollapses(t *testing.T) {
	for _, s := range loadsim.Scenarios() {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			s.Before.Length = min(s.Before.Length, s.Measured.Length) / 4
			s.Measured.Length /= 3
			synctest.Test(t, func(t *testing.T) {
				r := s.Run(1, newLimiter)
				if r.Goodput < 0.85 || r.Protected < 0.98 {
					t.Errorf("goodput is %.3f, and %.4f of the protected calls were served", r.Goodput, r.Protected)
				}
				if s.IsHealthy && r.Shed > 0 {
					t.Errorf("%d calls were shed from a healthy service", r.Shed)
				}
			})
		})
	}
}

func scenarioNamed(name string) (found loadsim.Scenario) {
	for _, s := range loadsim.Scenarios() {
		if s.Name == name {
			found = s
		}
	}
	found.Before.Length /= 4
	found.Measured.Length /= 3
	return found
}

func TestTheModelCollapsesWithoutALimiter(t *testing.T) {
	admitAll := func(context.Context, string) (func(error), error) { return func(error) {}, nil }
	synctest.Test(t, func(t *testing.T) {
		s := scenarioNamed("step")
		if r := s.Run(1, func() loadsim.Limiter { return admitAll }); r.Goodput > 0.1 {
			t.Errorf("goodput is %.3f", r.Goodput)
		}
	})
}

func TestAnOverloadHardlySlowsTheCallsThatAreServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := scenarioNamed("step")
		s.Before = s.Measured // so that the search is not measured
		if r := s.Run(1, newLimiter); r.P99 > 150*time.Millisecond {
			t.Errorf("p99 is %v, where an idle service has 57 ms", r.P99)
		}
	})
}

func TestMadeUpTenantsGetLittleMoreThanOne(t *testing.T) {
	served := map[string]int{}
	for _, name := range []string{"tenants", "made-up tenants", "many made-up tenants"} {
		synctest.Test(t, func(t *testing.T) {
			s := scenarioNamed(name)
			classes := s.Run(1, newLimiter).Classes
			served[name] = classes[5].Served
			if name == "tenants" && 10*classes[5].Served > 12*classes[3].Served {
				t.Errorf("the heavy tenants' shares are not alike: %v", classes)
			}
		})
		if 10*served[name] > 17*served["tenants"] {
			t.Errorf("the heaviest sender was served %v", served)
		}
	}
}
