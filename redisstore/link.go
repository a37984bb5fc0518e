package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// link is the way to Redis: a client, and a lane for each server that holds keys.
type link struct {
	client  redis.UniversalClient
	cluster *redis.ClusterClient // the same client, if it is one
	owned   bool
	// punctual says that the client returns by a context's deadline.
	punctual bool

	// asCluster, if set, replaces this link should the server turn out to be part of one.
	asCluster func() *link
	// ready is set once the layout of the servers is known. Until then every
	// decision has the outcome of the last attempt to learn it.
	ready   atomic.Bool
	unready atomic.Pointer[error]

	lanes sync.Map // *redis.Client to *lane
}

func newLink(client redis.UniversalClient, owned bool) *link {
	l := &link{client: client, owned: owned}
	l.cluster, _ = client.(*redis.ClusterClient)
	if single, ok := client.(*redis.Client); ok {
		l.punctual = single.Options().ContextTimeoutEnabled
	}
	l.unready.Store(new(error(errDown)))
	return l
}

func borrow(client redis.UniversalClient, patience time.Duration) (*link, error) {
	switch c := client.(type) {
	case *redis.Client:
		// By default go-redis ignores deadlines. This view of the same pool keeps a
		// frozen Redis from tying up its connections.
		return newLink(c.WithTimeout(patience), false), nil
	case *redis.ClusterClient:
		return newLink(c, false), nil
	}
	return nil, fmt.Errorf("redisstore: a %T cannot run scripts atomically; pass a *redis.Client or a *redis.ClusterClient", client)
}

var errReplicas = errors.New("redisstore: decisions are writes, so they cannot be routed to replicas; drop that parameter")

func dial(address string, patience time.Duration) (*link, error) {
	u, err := url.Parse(address)
	var l *link
	if err == nil && u.Opaque == "" && u.Fragment == "" {
		l, err = dialParsed(u, address, patience)
	}
	if l == nil && !errors.Is(err, errReplicas) {
		// The parsers' own messages quote the URL, and with a typing slip that is the password.
		err = errors.New("redisstore: the URL does not parse; write redis://[user:password@]host:port[/db][?name=value&…] " +
			"with parameters that go-redis knows, and percent-encode any / ? # & @ or % in a password")
	}
	return l, err
}

func dialParsed(u *url.URL, address string, patience time.Duration) (*link, error) {
	cluster := func() (*link, error) {
		o, err := redis.ParseClusterURL(address)
		if err != nil {
			return nil, err
		}
		o.ContextTimeoutEnabled, o.DialerRetries, o.DialTimeout, o.ReadTimeout, o.WriteTimeout = true, 1, patience, patience, patience
		return newLink(redis.NewClusterClient(o), true), nil
	}
	switch query := u.Query(); {
	case query.Has("master_name"):
		o, err := redis.ParseFailoverURL(address)
		if err != nil {
			return nil, err
		}
		if o.RouteByLatency || o.RouteRandomly || o.ReplicaOnly {
			return nil, errReplicas
		}
		if o.Password == "" { // one password mostly serves the Sentinels and the servers
			o.Username, o.Password = o.SentinelUsername, o.SentinelPassword
		}
		if o.TLSConfig != nil {
			o.TLSConfig.ServerName = "" // each server is checked under its own name
		}
		o.ContextTimeoutEnabled, o.DialerRetries, o.DialTimeout, o.ReadTimeout, o.WriteTimeout = true, 1, patience, patience, patience
		return newLink(redis.NewFailoverClient(o), true), nil
	case query.Has("addr"):
		return cluster()
	}
	o, err := redis.ParseURL(address)
	if err != nil {
		return nil, err
	}
	o.ContextTimeoutEnabled, o.DialerRetries, o.DialTimeout, o.ReadTimeout, o.WriteTimeout = true, 1, patience, patience, patience
	o.Protocol = cmp.Or(o.Protocol, 2) // under RESP3, go-redis looks for push messages around each command
	l := newLink(redis.NewClient(o), true)
	if _, err := redis.ParseClusterURL(address); err == nil {
		l.asCluster = func() *link {
			l, _ := cluster()
			return l
		}
	}
	return l, nil
}

// server is the client of the server that holds a key.
func (l *link) server(id *keyID, namespace string) (*redis.Client, error) {
	if !l.ready.Load() {
		return nil, *l.unready.Load()
	}
	if l.cluster == nil {
		return l.client.(*redis.Client), nil
	}
	// Once the slots have been loaded, this does no I/O.
	server, err := l.cluster.MasterForKey(context.Background(), string(id.appendName(make([]byte, 0, 96), namespace)))
	return server, classify(err)
}

func (l *link) close() error {
	if !l.owned {
		return nil
	}
	return l.client.Close()
}
