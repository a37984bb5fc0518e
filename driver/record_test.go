package driver_test

import (
	"encoding/hex"
	"errors"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/weirtest"
)

func TestAStoreOfRecordsPassesTheSuite(t *testing.T) {
	weirtest.TestStore(t, time.Nanosecond, func(_ *testing.T, now func() time.Time) weir.Store {
		return &mapStore{now: now, rows: map[rowID][]byte{}}
	})
}

func TestARecordChangesOnlyWithItsUsage(t *testing.T) {
	for _, text := range []string{"1/h fixed-window", "1/h sliding-log", "1/h sliding-counter", "1/h token-bucket"} {
		limit, _ := weir.ParseLimit(text)
		meter, _ := limit.Meter("a")
		record := new(driver.Record)
		apply := func(op driver.Op) error {
			call := driver.Call{Entries: []driver.Entry{{Meter: meter, Key: "k", Cost: 1, Op: op}}}
			return call.Apply(1, []*driver.Record{record})
		}
		for i, step := range []struct {
			op               driver.Op
			changes, hasData bool
		}{{driver.OpPeek, false, false}, {driver.OpTake, true, true}, {driver.OpTake, false, true}, {driver.OpReset, true, false}, {driver.OpCharge, true, true}} {
			err := apply(step.op)
			if err != nil || record.Changed != step.changes || (len(record.Data) > 0) != step.hasData {
				t.Errorf("%s, step %d: got %+v and %v", text, i, record, err)
			}
		}
		if record.Expiry < int64(time.Hour) {
			t.Errorf("%s expires at %d", text, record.Expiry)
		}

		whole := record.Data
		for _, damaged := range [][]byte{whole[:5], whole[:len(whole)-1], append(whole, 0), append([]byte{2}, whole[1:]...)} {
			record.Data = damaged
			if err := apply(driver.OpTake); !errors.Is(err, driver.ErrBadRecord) {
				t.Errorf("%s: %x gave %v", text, damaged, err)
			}
		}
	}
}

// The data is a record of format 1 with one lease, of ID 7 and cost 3, that lapses at time 256.
func TestLeasesOfFormatOneStillOpen(t *testing.T) {
	data, _ := hex.DecodeString("01" + "0100000000000000" + "0100000000000000" + "0700000000000000" + "0300000000000000" + "0001000000000000")
	meter, _ := weir.InFlight(5).Meter("a")
	for now, want := range map[int64]int64{255: 2, 256: 5} {
		call := driver.Call{Entries: []driver.Entry{{Meter: meter, Op: driver.OpPeek}}}
		err := call.Apply(now, []*driver.Record{{Data: data}})
		if got := call.Entries[0].Verdict.Remaining; err != nil || got != want {
			t.Errorf("at %d, %d remain (%v), want %d", now, got, err, want)
		}
	}
}
