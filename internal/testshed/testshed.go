// Package testshed overloads a shedder, for the tests of its adapters.
package testshed

import (
	"context"
	"testing"
	"time"

	"github.com/weir-go/weir/shed"
)

// Full returns a shedder whose places are all taken until the test ends.
func Full(t testing.TB) *shed.Shedder {
	s := shed.New()
	for s.Stats().Running < s.Stats().Limit {
		permit, err := s.Acquire(t.Context(), "")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(permit.Cancel)
	}
	return s
}

// Impatient returns a context whose call is shed before the shedder can give up on those that fill
// it. Use it under synctest.
func Impatient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}
