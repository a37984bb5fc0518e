package table

import (
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// number is a state that expires at its own value.
type number int64

func (n number) Expiry() int64        { return int64(n) }
func (number) Load(int64) float32     { return 0 }
func (number) Append(b []byte) []byte { return b }
func (number) Extra() int64           { return 0 }

func TestSlotsAgreeWithAMap(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		var got slots[number]
		want := map[ID]number{}
		var gone []ID
		for range 12 {
			for range random.IntN(300) {
				if got.count >= got.capacity() {
					got.resize(groupsFor(grown(got.capacity())))
				}
				// Few tags, and homes that crowd the end, make probes collide and wrap.
				id := ID{^(random.Uint64() >> (seed % 3)), uint32(random.IntN(3))}
				want[id] = number(1 + random.IntN(100))
				*got.insert(id) = want[id]
			}
			now := int64(random.IntN(100))
			got.forget(now, cutoff{})
			maps.DeleteFunc(want, func(id ID, n number) bool {
				if n.Expiry() <= now {
					gone = append(gone, id)
				}
				return n.Expiry() <= now
			})
			for id, n := range want {
				if s := got.find(id); s == nil || *s != n || got.count != len(want) {
					t.Fatalf("seed %d: %v was lost", seed, id)
				}
			}
			for _, id := range gone {
				if got.find(id) != nil {
					t.Fatalf("seed %d: %v was kept", seed, id)
				}
			}
		}
	}
}

func TestHotDataFitsCacheLines(t *testing.T) {
	if size := reflect.TypeFor[slot[algorithm.Bucket]]().Size(); size != 32 {
		t.Errorf("a bucket's slot takes %d bytes", size)
	}
	if size := reflect.TypeFor[Shard]().Size(); size%64 != 0 && reflect.TypeFor[int]().Size() == 8 {
		t.Errorf("a shard takes %d bytes", size)
	}
}

func TestEveryKindHasAPart(t *testing.T) {
	for kind, p := range new(Shard).parts() {
		if p == nil {
			t.Errorf("kind %d has no part", kind)
		}
	}
}
