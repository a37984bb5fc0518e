package admit

import "testing"

func TestWhichStatusesAreFailures(t *testing.T) {
	for status, want := range map[int]bool{0: true, 101: false, 200: false, 404: false, 429: true, 499: false, 500: true, 504: true} {
		if isFailure(status) != want {
			t.Errorf("%d: a failure is %v, want %v", status, !want, want)
		}
	}
}
