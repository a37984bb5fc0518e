// Package reload keeps a value in step with the files that it was made from.
package reload

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// every is how often the files are read. Reading them, rather than asking the
// system for events, sees an edit, a rename and a swapped symlink alike.
const every = 250 * time.Millisecond

// Files holds contents by name.
type Files map[string]string

// Value is safe for concurrent use.
type Value[T any] struct {
	current atomic.Pointer[T]
	read    func() (Files, error)
	parse   func(Files) (*T, error)

	mu      sync.Mutex
	applied Files
	err     error
}

// Start loads the value, and then reloads it on every change until ctx ends.
func Start[T any](ctx context.Context, read func() (Files, error), parse func(Files) (*T, error)) (*Value[T], error) {
	v := &Value[T]{read: read, parse: parse}
	if err := v.apply(read()); err != nil {
		return nil, err
	}
	go v.watch(ctx)
	return v, nil
}

// Current is the latest value that loaded.
func (v *Value[T]) Current() *T { return v.current.Load() }

// Err is why the files as they stand are not in force, or nil if they are.
func (v *Value[T]) Err() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.err
}

// Reload loads the files now, and logs the outcome. On an error the value stays.
func (v *Value[T]) Reload() error { return logged(v.apply(v.read())) }

func logged(err error) error {
	if err != nil {
		slog.Error("the changed config is not in force; the last good one is", "cause", err)
	} else {
		slog.Info("reloaded the config")
	}
	return err
}

func (v *Value[T]) apply(files Files, err error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	var next *T
	if err == nil {
		next, err = v.parse(files)
	}
	v.applied = files
	v.err = err
	if err == nil {
		v.current.Store(next)
	}
	return err
}

// watch acts on contents that two reads in a row agree on: half of a file that is
// being written may be valid, and lack half its rules.
func (v *Value[T]) watch(ctx context.Context) {
	var previous Files
	ticker := time.NewTicker(every)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		files, err := v.read()
		v.mu.Lock()
		changed := !maps.Equal(files, v.applied)
		v.mu.Unlock()
		if changed && maps.Equal(files, previous) {
			_ = logged(v.apply(files, err))
		}
		previous = files
	}
}
