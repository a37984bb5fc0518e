package shed_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/shed"
)

func checkOut(context.Context) error { return nil }

func Example() {
	ctx := context.Background()
	s := shed.New()

	permit, err := s.Acquire(weir.WithPriority(ctx, weir.PriorityHigh), "acme")
	if errors.Is(err, shed.ErrOverloaded) {
		fmt.Println("try again later")
	}
	if err != nil {
		return
	}
	err = checkOut(ctx)
	permit.Done(err)

	fmt.Println(err, s.Stats().Running)
	// Output: <nil> 0
}
