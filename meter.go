package weir

import (
	"math"
	"time"

	"github.com/weir-go/weir/driver"
	"github.com/weir-go/weir/internal/engine/algorithm"
	"github.com/weir-go/weir/internal/engine/table"
)

// Store keeps what each key has used: a [Memory], or one from package redisstore. Programs pass
// it to [New], and call nothing on it. Package driver is for those who write one.
type Store interface {
	driver.Store
}

// Meter binds the limit to a limiter's name. It is for a store's author, whose tests make calls
// of their own.
func (l Limit) Meter(name string) (*driver.Meter, error) {
	limit := l.forDriver()
	limit.Text = l.String()
	return driver.NewMeter(name, limit)
}

// forDriver leaves out the text, which takes time to make.
func (l Limit) forDriver() driver.Limit {
	return driver.Limit{
		Algorithm: string(l.algorithm),
		Count:     l.count,
		Period:    l.period,
		Burst:     l.burst,
		Calendar:  string(l.calendar),
		Zone:      l.zone,
	}
}

func (l Limit) params() algorithm.Params { return l.forDriver().Params() }

// meter is one of a limiter's limits.
type meter struct {
	driver.Meter
	tableID table.ID // its part of each key's ID in a Memory
	limit   Limit
	label   string // see Decision.Label

	// detail is that of every decision which this limit decides and which needs no receipts.
	detail detail
}

func newMeter(name string, limit Limit) (*meter, error) {
	bound, err := limit.Meter(name)
	if err != nil {
		return nil, err
	}
	m := &meter{Meter: *bound, tableID: tableIDOf(bound), limit: limit, label: name}
	m.detail.deciding = m
	return m, nil
}

func tableIDOf(m *driver.Meter) table.ID { return table.LimitID(m.Identity().Lo, m.Identity().Hi) }

func (m *meter) isQueue() bool { return m.Params().Queue }

// roomWithin is the size of a queue in which cost waits at most about delay.
func (m *meter) roomWithin(delay time.Duration, cost int64) int64 {
	ahead := math.Ceil(float64(delay) / float64(m.limit.period) * float64(m.limit.count))
	return int64(min(ahead+float64(cost), float64(m.limit.burst)))
}
