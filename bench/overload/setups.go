package main

import (
	"context"
	"fmt"
	"log"
)

// setup is a server, and the place of the limiter.
type setup struct {
	name, label string
	work        string // cpuWork or poolWork
	hasProxy    bool   // otherwise the limiter is inside the server
}

var setups = []setup{
	{name: "proxy-cpu", label: "Proxy, CPU-bound server", work: cpuWork, hasProxy: true},
	{name: "proxy-pool", label: "Proxy, small pool", work: poolWork, hasProxy: true},
	{name: "middleware", label: "Middleware, CPU-bound server", work: cpuWork},
}

// comparison has the results of every limiter in one setup.
type comparison struct {
	setup
	capacity float64 // requests a second
	results  []result
}

func (s setup) compare(ctx context.Context, l *launcher) (comparison, error) {
	c := comparison{setup: s}
	var err error
	c.capacity, err = s.measureCapacity(ctx, l)
	if err != nil {
		return c, err
	}
	for _, limiter := range limiters {
		isBlind := limiter.watchesCPU && s.work != cpuWork
		if isBlind || !isChosen(*chosenLimiters, limiter.name) {
			continue
		}
		requests, err := s.run(ctx, l, limiter.name, c.capacity)
		if err != nil {
			return c, fmt.Errorf("%s: %w", limiter.name, err)
		}
		r := newResult(limiter.name, requests, c.capacity)
		log.Printf("%s, %s: goodput %.1f%%", s.name, limiter.name, r.overload.goodput)
		if *showsTimeline {
			fmt.Print(formatTimeline(r))
		}
		c.results = append(c.results, r)
	}
	return c, nil
}

func (s setup) measureCapacity(ctx context.Context, l *launcher) (float64, error) {
	server, err := l.startServer(ctx, s.work, noLimiter)
	if err != nil {
		return 0, err
	}
	defer server.stop()
	return measureCapacity(ctx, server.url)
}

// run starts fresh processes, so that no limiter inherits the backlog of another.
func (s setup) run(ctx context.Context, l *launcher, limiter string, capacity float64) ([]request, error) {
	inServer := limiter
	if s.hasProxy {
		inServer = noLimiter
	}
	server, err := l.startServer(ctx, s.work, inServer)
	if err != nil {
		return nil, err
	}
	defer server.stop()
	if !s.hasProxy {
		return sendLoad(ctx, server.url, capacity)
	}
	proxy, err := l.startProxy(ctx, server.url, limiter)
	if err != nil {
		return nil, err
	}
	defer proxy.stop()
	return sendLoad(ctx, proxy.url, capacity)
}
