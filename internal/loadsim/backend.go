package loadsim

import (
	"container/heap"
	"errors"
	"math"
	"sync"
	"time"
)

// Backend is a model of a service. It goes on working for clients that have gone.
type Backend struct {
	Cores int // how many jobs it runs at full speed
	// IsPool has further jobs wait for a core in order of arrival. Otherwise all share the cores equally.
	IsPool bool
	// SlowsPast is the number of jobs past which it loses a tenth of its speed for each doubling; 0 is never.
	SlowsPast int
	// FailsPast is the number of jobs past which it refuses further ones at once; 0 is never.
	FailsPast int
	// Wait is a further time that each job spends, for which jobs do not compete.
	Wait time.Duration
}

var errBackendFull = errors.New("the backend is full")

// server runs jobs as its Backend says. Every running job gets the same service, so each is
// known by the total service at which it will be done.
type server struct {
	mu sync.Mutex
	Backend
	service   float64 // that a job would have had, had it run from the start
	serviceAt time.Time
	running   jobs
	waiting   []*job
	timer     *time.Timer
}

type job struct {
	cost   time.Duration
	doneAt float64
	done   chan error
}

type jobs []*job

func (j jobs) Len() int           { return len(j) }
func (j jobs) Less(a, b int) bool { return j[a].doneAt < j[b].doneAt }
func (j jobs) Swap(a, b int)      { j[a], j[b] = j[b], j[a] }
func (j *jobs) Push(x any)        { *j = append(*j, x.(*job)) }

func (j *jobs) Pop() any {
	last := (*j)[len(*j)-1]
	*j = (*j)[:len(*j)-1]
	return last
}

func newServer(b Backend) *server {
	s := &server{Backend: b, serviceAt: time.Now()}
	s.timer = time.AfterFunc(time.Hour, func() { s.change(func() {}) })
	return s
}

// submit returns the channel on which a job's result will come.
func (s *server) submit(cost time.Duration) <-chan error {
	j := &job{cost: cost, done: make(chan error, 1)}
	s.change(func() {
		if s.FailsPast > 0 && len(s.running)+len(s.waiting) >= s.FailsPast {
			j.done <- errBackendFull
			return
		}
		s.waiting = append(s.waiting, j)
	})
	return j.done
}

// change brings the jobs up to the present, makes a change, and sets the timer for the next job to end.
func (s *server) change(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.service += s.speed() * float64(time.Since(s.serviceAt))
	s.serviceAt = time.Now()
	for len(s.running) > 0 && s.running[0].doneAt <= s.service+1 {
		s.end(heap.Pop(&s.running).(*job))
	}
	change()
	for len(s.waiting) > 0 && (!s.IsPool || len(s.running) < s.Cores) {
		j := s.waiting[0]
		s.waiting = s.waiting[1:]
		j.doneAt = s.service + float64(j.cost)
		heap.Push(&s.running, j)
	}
	if len(s.running) > 0 {
		s.timer.Reset(time.Duration(math.Ceil((s.running[0].doneAt - s.service) / s.speed())))
	}
}

func (s *server) end(j *job) {
	if s.Wait == 0 {
		j.done <- nil
		return
	}
	time.AfterFunc(s.Wait, func() { j.done <- nil })
}

// speed is the service that each running job gets in a unit of time.
func (s *server) speed() float64 {
	speed := 1.0
	if !s.IsPool && len(s.running) > s.Cores {
		speed = float64(s.Cores) / float64(len(s.running))
	}
	if n := len(s.running) + len(s.waiting); s.SlowsPast > 0 && n > s.SlowsPast {
		speed *= math.Pow(0.9, math.Log2(float64(n)/float64(s.SlowsPast)))
	}
	return speed
}
