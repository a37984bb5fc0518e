package weir_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/redisstore"
	"github.com/weir-go/weir/weirtest"
)

// callWithZeros calls a function with a context, and zero values for all else. A variadic
// one also gets a single zero value.
func callWithZeros(t *testing.T, name string, function reflect.Value) {
	defer func() {
		cause := recover()
		if cause != nil {
			t.Errorf("%s panics: %v", name, cause)
		}
	}()
	kind := function.Type()
	var args []reflect.Value
	for in := range kind.Ins() {
		if in == reflect.TypeFor[context.Context]() {
			args = append(args, reflect.ValueOf(ctx))
		} else {
			args = append(args, reflect.Zero(in))
		}
	}
	if kind.IsVariadic() {
		function.CallSlice(args)
		args[len(args)-1] = reflect.Zero(kind.In(len(args) - 1).Elem())
	}
	function.Call(args)
}

func TestNothingPanicsOnAZeroValue(t *testing.T) {
	for _, value := range []any{
		new(weir.Limit), new(weir.Limiter), new(weir.Memory), new(weir.Decision),
		new(weir.Algorithm), new(redisstore.Store), new(weirtest.Clock), weir.NewMemory(),
		(*weir.Memory)(nil), (*weir.Limiter)(nil), (*redisstore.Store)(nil),
	} {
		for method, function := range reflect.ValueOf(value).Methods() {
			callWithZeros(t, reflect.TypeOf(value).String()+"."+method.Name, function)
		}
	}
	for name, function := range map[string]any{
		"AllowAll": weir.AllowAll, "AllowEach": weir.AllowEach, "WaitAll": weir.WaitAll, "Hold": weir.Hold,
		"New": weir.New, "NewMemory": weir.NewMemory, "LoadMemory": weir.LoadMemory,
		"ReadMemory": weir.ReadMemory, "ParseLimit": weir.ParseLimit, "CalendarWindow": weir.CalendarWindow,
		"redisstore.New": redisstore.New, "redisstore.Open": redisstore.Open,
	} {
		callWithZeros(t, name, reflect.ValueOf(function))
	}
}

func TestWhatWasNeverMadeIsAnError(t *testing.T) {
	var none *weir.Limiter
	_, allowErr := none.Allow(ctx, "k")
	_, newErr := weir.New(new(weir.Memory), "a", weir.SlidingLog(1, time.Second))
	for name, err := range map[string]error{
		"Allow":  allowErr,
		"Wait":   none.Wait(ctx, "k"),
		"Reset":  none.Reset(ctx, "k"),
		"New":    newErr,
		"Hold":   weir.Hold(ctx, weir.Decision{Delay: time.Second}, weir.Claim{}),
		"Decide": weir.NewMemory().Decide(ctx, &driver.Call{Entries: make([]driver.Entry, 1)}),
	} {
		if err == nil {
			t.Errorf("%s gave no error", name)
		}
	}
}

func TestALimitThatIsNotValidHasNoWindowAndNoSize(t *testing.T) {
	for _, limit := range []weir.Limit{{}, weir.SlidingWindow(1000, 0), weir.CalendarWindow(1, "", nil)} {
		once, most := limit.BytesPerKey()
		end := limit.WindowEnd(time.Now())
		if !end.IsZero() || once != 0 || most != 0 {
			t.Errorf("%#v: the window ends at %v, and a key takes %d to %d bytes", limit, end, once, most)
		}
	}
}
