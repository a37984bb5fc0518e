package algorithm

import "testing"

func TestEveryKindHasItsFunctions(t *testing.T) {
	for kind, funcs := range kinds {
		if funcs.state == nil || funcs.least == nil || funcs.most == nil || funcs.restore == nil {
			t.Errorf("kind %d lacks a function in kinds", kind)
		}
	}
}
