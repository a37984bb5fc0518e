package driver_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
)

// mapStore stands for a database: a table of bytes, a lock and a clock.
type mapStore struct {
	now func() time.Time

	mu   sync.Mutex
	rows map[rowID][]byte
}

type rowID struct {
	meter driver.Identity
	key   [sha256.Size]byte
}

func (s *mapStore) Decide(_ context.Context, call *driver.Call) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	loaded := map[rowID]*driver.Record{}
	var records []*driver.Record
	for _, e := range call.Entries {
		id := rowID{meter: e.Meter.Identity(), key: sha256.Sum256([]byte(e.Key))}
		if loaded[id] == nil {
			loaded[id] = &driver.Record{Data: s.rows[id]}
		}
		records = append(records, loaded[id])
	}
	if err := call.Apply(s.now().UnixNano(), records); err != nil {
		return err
	}
	for id, record := range loaded {
		switch {
		case !record.Changed:
		case len(record.Data) == 0:
			delete(s.rows, id)
		default:
			s.rows[id] = record.Data // a real store would also delete the row at record.Expiry
		}
	}
	return nil
}

// A store that keeps its states as bytes, and has no algorithm of its own.
func Example() {
	store := &mapStore{now: time.Now, rows: map[rowID][]byte{}}
	logins, _ := weir.New(store, "logins", weir.SlidingWindow(2, time.Hour))
	for range 3 {
		d, _ := logins.Allow(context.Background(), "alice")
		fmt.Println(d.Allowed, d.Remaining)
	}
	// Output:
	// true 1
	// true 0
	// false 0
}
