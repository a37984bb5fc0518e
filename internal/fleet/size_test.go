package fleet

import (
	"reflect"
	"testing"
)

func TestTheCapCountsWhatViewsTake(t *testing.T) {
	const slots = 4 * 8
	for kind, counted := range map[reflect.Type]uintptr{
		reflect.TypeFor[view](): viewBytes - slots, reflect.TypeFor[ledger](): ledgerBytes, reflect.TypeFor[refund](): itemBytes, reflect.TypeFor[share](): shareBytes,
		reflect.TypeFor[holding](): holdingBytes,
	} {
		if kind.Size() > counted {
			t.Errorf("a %v takes %d bytes, and counts for %d", kind, kind.Size(), counted)
		}
	}
	if size := reflect.TypeFor[shard]().Size(); size%64 != 0 && reflect.TypeFor[int]().Size() == 8 {
		t.Errorf("a shard takes %d bytes", size)
	}
}
