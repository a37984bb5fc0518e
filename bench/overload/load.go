package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	healthyLoad  = 0.5 // of capacity
	overloadLoad = 3
	highPart     = 0.1
	timeout      = time.Second

	mostConnections = 4000
	mostRequests    = 200_000
)

// request is planned before a run, and has its outcome afterwards.
type request struct {
	due    time.Duration // from the start of the run
	isHigh bool

	lateBy   time.Duration // how long after due it was sent
	latency  time.Duration // from due
	isServed bool
}

func newTransport() *http.Transport {
	return &http.Transport{MaxConnsPerHost: mostConnections, MaxIdleConnsPerHost: mostConnections}
}

// measureCapacity keeps a server just busy, and returns the requests that it serves in a second.
func measureCapacity(ctx context.Context, url string) (float64, error) {
	const (
		callers = 2 * poolSize
		length  = 3 * time.Second
	)
	client := &http.Client{Transport: newTransport()}
	defer client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	var served atomic.Int64
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for get(ctx, client, url) == nil {
				served.Add(1)
			}
		})
	}
	running.Wait()
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) || served.Load() == 0 {
		return 0, errors.New("the server stopped answering while its capacity was measured")
	}
	return float64(served.Load()) / length.Seconds(), nil
}

// plan has Poisson arrivals, and the same ones for every limiter. It goes on for a timeout past the
// time that is measured, or a queue would drain into that and add to its p99.
func plan(capacity float64) (requests []request) {
	random := rand.New(rand.NewPCG(1, 2))
	var due time.Duration
	for due < *healthySpell+*overloadSpell+timeout {
		requests = append(requests, request{due: due, isHigh: random.Float64() < highPart})
		rate := healthyLoad * capacity
		if due >= *healthySpell {
			rate = overloadLoad * capacity
		}
		due += time.Duration(random.ExpFloat64() / rate * float64(time.Second))
	}
	return requests
}

// sendLoad is open-loop: it sends each request when it is due, whatever became of those before.
func sendLoad(ctx context.Context, url string, capacity float64) ([]request, error) {
	requests := plan(capacity)
	if len(requests) > mostRequests {
		return nil, fmt.Errorf("%d requests are more than %d; shorten -overload", len(requests), mostRequests)
	}
	client := &http.Client{Transport: newTransport()}
	defer client.CloseIdleConnections()
	var running sync.WaitGroup
	start := time.Now()
	for i := range requests {
		if ctx.Err() != nil {
			break
		}
		r := &requests[i]
		due := start.Add(r.due)
		time.Sleep(time.Until(due))
		running.Go(func() { r.send(ctx, client, url, due) })
	}
	running.Wait()
	return requests, ctx.Err()
}

func (r *request) send(ctx context.Context, client *http.Client, url string, due time.Time) {
	ctx, hangUp := context.WithDeadline(ctx, due.Add(timeout))
	defer hangUp()
	if r.isHigh {
		url += highPath
	}
	r.lateBy = time.Since(due)
	err := get(ctx, client, url)
	r.latency = time.Since(due)
	r.isServed = err == nil && r.latency <= timeout
}

func get(ctx context.Context, client *http.Client, url string) error {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(r)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}
