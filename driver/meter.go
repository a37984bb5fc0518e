package driver

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir/internal/engine/algorithm"
)

// Limit is a weir.Limit as a store sees it. It is comparable.
type Limit struct {
	Algorithm string // as the text form spells it
	Count     int64
	Period    time.Duration  // 0 for an in-flight limit
	Burst     int64          // of a bucket, and otherwise 0
	Calendar  string         // day, week, month or year for a calendar window, and otherwise empty
	Zone      *time.Location // of a calendar window; nil is UTC
	Text      string         // what weir.ParseLimit would read it from
}

// Params is the limit in the form that the steps compute with. The limit must be valid.
func (l Limit) Params() algorithm.Params {
	return algorithm.New(l.Algorithm, l.Count, l.Period, l.Burst, algorithm.NewCalendar(l.Calendar, l.Zone))
}

// Validate reports what is wrong with the limit, if anything.
func (l Limit) Validate() error {
	isBucket := algorithm.IsBucket(l.Algorithm)
	hasPeriod := l.Algorithm != algorithm.InFlight
	switch {
	case !algorithm.IsKnown(l.Algorithm):
		return errors.New("the limit is empty; make one with a constructor or ParseLimit")
	case l.Calendar != "" && algorithm.NewCalendar(l.Calendar, l.Zone).Unit == algorithm.NoUnit:
		return fmt.Errorf("unknown calendar unit %q; use day, week, month or year", l.Calendar)
	case l.Count < 0 || l.Count > algorithm.MaxCount:
		return fmt.Errorf("count %d is out of range; use 0 to 10^12", l.Count)
	case hasPeriod && (l.Period < algorithm.MinPeriod || l.Period > algorithm.MaxPeriod):
		return fmt.Errorf("period %v is out of range; use 1ms to 366 days", l.Period)
	case !isBucket && l.Burst != 0:
		return fmt.Errorf("%s has no burst; drop it, or use token-bucket or leaky-bucket", l.Algorithm)
	case isBucket && (l.Burst < min(l.Count, 1) || l.Burst > algorithm.MaxCount):
		return fmt.Errorf("burst %d is out of range; use 1 to 10^12, or a count of 0 to refuse everything", l.Burst)
	}
	return nil
}

// Meter is a limit under a limiter's name. It does not change. weir.Limit.Meter makes one.
type Meter struct {
	params   algorithm.Params
	identity Identity
	name     string
	limit    Limit
}

// Identity is a digest of a meter's name, algorithm, period and zone, the same in every
// process. Meters with one identity share each key's state, whatever their count and burst.
type Identity struct{ Hi, Lo uint64 }

// Bytes is the identity in big-endian order.
func (id Identity) Bytes() [16]byte { return xxh3.Uint128(id).Bytes() }

// NewMeter checks a limit and binds it to a name.
func NewMeter(name string, limit Limit) (*Meter, error) {
	if err := limit.Validate(); err != nil {
		return nil, fmt.Errorf("limit %q: %w", limit.Text, err)
	}
	return &Meter{params: limit.Params(), identity: identify(name, limit), name: name, limit: limit}, nil
}

// identify hashes a text such as "3:api:fixed-window:86400000000000:day:Europe/Paris". That
// text is part of every stored format.
func identify(name string, limit Limit) Identity {
	text := strconv.Itoa(len(name)) + ":" + name + ":" + limit.Algorithm + ":" + strconv.FormatInt(int64(limit.Period), 10) + ":" + limit.Calendar
	if limit.Zone != nil {
		text += ":" + limit.Zone.String()
	}
	return Identity(xxh3.HashString128(text))
}

// Name is the limiter's name.
func (m *Meter) Name() string { return m.name }

// Limit is the limit.
func (m *Meter) Limit() Limit { return m.limit }

// Identity tells which meters share their states.
func (m *Meter) Identity() Identity { return m.identity }

// Params is for the stores of this module, which compute with it. It must not be changed.
func (m *Meter) Params() *algorithm.Params { return &m.params }

// WithBurst is a bucket's meter with another size. It shares the states of m.
func (m *Meter) WithBurst(burst int64) *Meter {
	resized := *m
	resized.limit.Burst = burst
	resized.params = resized.limit.Params()
	return &resized
}
