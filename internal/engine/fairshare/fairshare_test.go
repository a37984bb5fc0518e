package fairshare

import "testing"

func TestTheSmallestThirdIsSpared(t *testing.T) {
	for _, c := range []struct {
		held []int64
		want int64
	}{
		{nil, 0},
		{[]int64{9}, 9},
		{[]int64{70, 5, 25}, 70},
		{[]int64{55, 5, 40}, 40},
		{[]int64{10, 10, 10, 10}, 10},
	} {
		got := Threshold(c.held)
		if got != c.want {
			t.Errorf("%v: got %d, want %d", c.held, got, c.want)
		}
	}
}
