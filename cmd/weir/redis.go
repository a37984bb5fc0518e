package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/pflag"
	"github.com/zeebo/xxh3"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/cmd/weir/internal/server"
	"github.com/weir-go/weir/cmd/weir/internal/statefile"
	"github.com/weir-go/weir/internal/fleet"
	"github.com/weir-go/weir/redisstore"
)

type redisFlags struct {
	url, namespace, policy string
	ca, cert, key          string
	hybrid                 bool
	nodes                  int
	timeout                time.Duration
}

func (f *redisFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "redis", "", "share limits through Redis at this URL, such as redis://localhost:6379")
	flags.StringVar(&f.ca, "redis-ca", "", "trust Redis's certificate if it is from the authorities in this PEM file")
	flags.StringVar(&f.cert, "redis-cert", "", "present this PEM client certificate to Redis")
	flags.StringVar(&f.key, "redis-key", "", "the client certificate's PEM key")
	flags.StringVar(&f.namespace, "namespace", redisstore.DefaultNamespace, "the prefix of Redis keys")
	flags.BoolVar(&f.hybrid, "hybrid", false, "decide locally and report to Redis in the background")
	flags.StringVar(&f.policy, "on-store-error", string(redisstore.Local), "what decides while Redis is out of reach: local, allow or refuse")
	flags.DurationVar(&f.timeout, "store-timeout", redisstore.DefaultTimeout, "how long Redis may be silent before that decides")
	flags.IntVar(&f.nodes, "nodes", 0, "the size of the fleet, for a server that starts while Redis is out of reach (default: from its state file, or 10)")
}

// check refuses flags that would do nothing.
func (f *redisFlags) check(flags *pflag.FlagSet) error {
	if f.url != "" {
		return nil
	}
	for _, name := range []string{"hybrid", "on-store-error", "nodes", "redis-ca", "redis-cert", "redis-key"} {
		if flag := flags.Lookup(name); flag.Value.String() != flag.DefValue {
			return fmt.Errorf("--%s needs --redis URL", name)
		}
	}
	return nil
}

// stateName tells one Redis from another, so that what a server remembers of the first
// is not restored to the second. A new password keeps the name.
func (f *redisFlags) stateName() string {
	u, err := url.Parse(f.url)
	if err != nil {
		return "redis" // the store names the cause
	}
	return fmt.Sprintf("redis-%08x", uint32(xxh3.HashString(u.Host+u.Path+"?"+u.Query().Get("master_name")+"&"+u.Query().Get("db"))))
}

func (f *redisFlags) options() ([]redisstore.Option, error) {
	options := []redisstore.Option{
		redisstore.WithNamespace(f.namespace), redisstore.WithPolicy(redisstore.Policy(f.policy)),
		redisstore.WithTimeout(f.timeout), redisstore.WithNodes(f.nodes),
	}
	if f.hybrid {
		options = append(options, redisstore.Hybrid())
	}
	if f.ca == "" && f.cert == "" && f.key == "" {
		return options, nil
	}
	settings, err := f.loadTLS()
	return append(options, redisstore.WithTLS(settings)), err
}

func (f *redisFlags) loadTLS() (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.ca != "" {
		text, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, fmt.Errorf("--redis-ca: %w", err)
		}
		settings.RootCAs = x509.NewCertPool()
		if !settings.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--redis-ca %s has no PEM certificate", f.ca)
		}
	}
	if f.cert == "" && f.key == "" {
		return settings, nil
	}
	if f.cert == "" || f.key == "" {
		return nil, errors.New("--redis-cert and --redis-key go together")
	}
	first, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, fmt.Errorf("--redis-cert and --redis-key: %w", err)
	}
	// The files are read for each connection, so that a renewed certificate is used.
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		if renewed, err := tls.LoadX509KeyPair(f.cert, f.key); err == nil {
			return &renewed, nil
		}
		return &first, nil // they may be half written
	}
	return settings, nil
}

func (f *storeFlags) openRedis(ctx context.Context, file *statefile.File) (*openedStore, error) {
	logging.Disable() // the store reports an outage once, and go-redis would at every try
	options, err := f.redis.options()
	if err != nil {
		return nil, err
	}
	if f.maxMemory > 0 {
		options = append(options, redisstore.WithMaxBytes(int64(f.maxMemory)))
	}
	if file == nil {
		store, err := redisstore.Open(ctx, f.redis.url, options...)
		if err != nil {
			return nil, err
		}
		return &openedStore{Store: store, close: store.Close}, nil
	}

	if isMemoryState(file) {
		return nil, fmt.Errorf("state file %s is that of a server without Redis; name another file", file.Path())
	}
	var withState redisstore.Option
	contents := file.Contents()
	if contents != nil {
		withState = redisstore.WithStateFrom(contents, contents.Size())
	}
	store, err := redisstore.Open(ctx, f.redis.url, append(options, withState)...)
	if errors.Is(err, redisstore.ErrBadState) {
		if err := file.SetAside(err); err != nil {
			return nil, err
		}
		store, err = redisstore.Open(ctx, f.redis.url, options...)
	}
	if err != nil {
		return nil, err
	}
	file.Keep(store)
	closeBoth := func() error {
		closeErr := store.Close()
		if err := file.Close(); err != nil || !errors.Is(closeErr, redisstore.ErrUnreported) {
			return errors.Join(closeErr, err)
		}
		slog.Warn("Redis has not been told of some usage; it is in the state file, and is reported at the next start", "file", file.Path())
		return nil
	}
	return &openedStore{store, []server.Service{file.KeepSaving}, closeBoth}, nil
}

func isMemoryState(file *statefile.File) bool {
	contents := file.Contents()
	if contents == nil || file.StartsWith(fleet.SaveMagic) {
		return false
	}
	_, err := weir.ReadMemory(contents, contents.Size(), weir.WithMaxBytes(leastKeyBytes))
	return err == nil
}
