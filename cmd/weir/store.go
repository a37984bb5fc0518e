package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/pflag"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/server"
	"github.com/weir-go/weir/internal/statefile"
	"github.com/weir-go/weir/redisstore"
)

type storeFlags struct {
	redis, namespace, policy, state string
	hybrid                          bool
	timeout                         time.Duration
	maxMemory                       byteSize
}

func (f *storeFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.redis, "redis", "", "share limits through Redis at this URL, such as redis://localhost:6379")
	flags.StringVar(&f.namespace, "namespace", redisstore.DefaultNamespace, "the prefix of Redis keys")
	flags.BoolVar(&f.hybrid, "hybrid", false, "decide locally and report to Redis in the background")
	flags.StringVar(&f.policy, "on-store-error", string(redisstore.Local), "what decides while Redis is out of reach: local, allow or refuse")
	flags.DurationVar(&f.timeout, "store-timeout", redisstore.DefaultTimeout, "how long a decision may wait for Redis")
	flags.StringVar(&f.state, "state", "", "without Redis, the file that keeps usage across restarts, or none (default: one in the user's state folder)")
	f.maxMemory = weir.DefaultMaxBytes
	flags.Var(&f.maxMemory, "max-memory", "without Redis, the cap on memory for keys")
}

// openedStore is a store with its upkeep.
type openedStore struct {
	weir.Store
	services []server.Service
	close    func() error
}

// open names the default state file after the server, whose address no other has.
func (f *storeFlags) open(ctx context.Context, flags *pflag.FlagSet, server ...string) (*openedStore, error) {
	if ext := filepath.Ext(f.state); ext == ".yaml" || ext == ".yml" {
		return nil, fmt.Errorf("--state %s looks like a config, and would be moved aside; did you mean --rules?", f.state)
	}
	if f.redis == "" {
		for _, name := range []string{"hybrid", "on-store-error"} {
			if flags.Changed(name) && flags.Lookup(name).Value.String() != flags.Lookup(name).DefValue {
				return nil, fmt.Errorf("--%s needs --redis URL", name)
			}
		}
		return f.openMemory(server)
	}
	if f.state != "" && f.state != "none" {
		return nil, errors.New("with --redis, usage is kept in Redis; drop --state")
	}
	logging.Disable() // the store reports an outage once, and go-redis would at every try
	options := []redisstore.Option{
		redisstore.WithNamespace(f.namespace), redisstore.WithPolicy(redisstore.Policy(f.policy)), redisstore.WithTimeout(f.timeout),
	}
	if f.hybrid {
		options = append(options, redisstore.Hybrid())
	}
	store, err := redisstore.Open(ctx, f.redis, options...)
	if err != nil {
		return nil, err
	}
	return &openedStore{Store: store, close: store.Close}, nil
}

func (f *storeFlags) openMemory(name []string) (*openedStore, error) {
	option := weir.WithMaxBytes(int64(f.maxMemory))
	unsaved := &openedStore{Store: weir.NewMemory(option), close: func() error { return nil }}
	path, patience, err := f.state, time.Duration(0), error(nil)
	switch path {
	case "none":
		return unsaved, nil
	case "":
		path, err = statefile.DefaultPath(name...)
		patience = 15 * time.Second // this server has the address, so whoever holds the file is stopping
	}
	var file *statefile.File
	if err == nil {
		file, err = statefile.Open(path, patience, option)
	}
	switch {
	case err == nil:
		return &openedStore{file.Store, []server.Service{file.KeepSaving}, file.Close}, nil
	case f.state != "" || errors.Is(err, statefile.ErrInUse):
		return nil, err
	}
	// Many containers have no folder to write to, and limits matter more than their history.
	slog.Error("usage will not survive a restart", "cause", err)
	return unsaved, nil
}

// byteSize is a flag such as 512MiB.
type byteSize int64

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n < 1<<20 || n > 1<<50 {
		return errors.New("write a size of 1MiB or more, such as 512MiB")
	}
	*b = byteSize(n)
	return nil
}

func (b *byteSize) String() string { return humanize.IBytes(uint64(*b)) }
func (b *byteSize) Type() string   { return "size" }
