package redisstore_test

import (
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
	"github.com/weir-go/weir/redisstore"
)

func doesNotOpen(t *testing.T, url, cause string, options ...redisstore.Option) {
	t.Helper()
	store, err := redisstore.Open(ctx, url, append(options, redisstore.WithTimeout(2*time.Second))...)
	if err == nil {
		store.Close()
	}
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("%s: got %v, want %q", url, err, cause)
	}
}

func threeShards(t *testing.T) []*testredis.Server {
	return []*testredis.Server{testredis.Start(t), testredis.Start(t), testredis.Start(t)}
}

// countsRight has two nodes ask four times for each of 200 keys that have room for one.
func countsRight(t *testing.T, stores ...*redisstore.Store) {
	t.Helper()
	// One state is reached alone and beside another, which a proxy could send elsewhere.
	limiters := []*weir.Limiter{limiter(t, stores[0], "a", "1/h"), limiter(t, stores[len(stores)-1], "a", "9/day token-bucket", "1/h")}
	equal(t, "allowed", passing(t, 800, 1, func(i int) weir.Decision { return ask(t, limiters[i%2], strconv.Itoa(i/4), 1) }), 200)

	user, global := limiter(t, stores[0], "user", "2/h"), limiter(t, stores[0], "global", "30/h")
	users := 0
	equal(t, "allowed under both", passing(t, 1, 60, func(int) weir.Decision {
		users++
		d, err := weir.AllowAll(ctx, user.Claim(strconv.Itoa(users), 1), global.Claim("all", 1))
		equal(t, "error", err, nil)
		return d
	}), 30)
	equal(t, "reset", global.Reset(ctx, "all"), nil)
	equal(t, "left after it", ask(t, global, "all", 0).Remaining, 30)
}

func TestShardsBehindOneAddress(t *testing.T) {
	t.Parallel()
	for _, strict := range []bool{true, false} {
		shards := threeShards(t)
		proxy := testredis.StartProxy(t, shards...)
		proxy.Strict.Store(strict)
		countsRight(t, open(t, proxy.URL()), borrowed(t, proxy.Addr, redisstore.WithTimeout(10*time.Second)))
		for _, shard := range shards {
			equal(t, "a shard has its part of the keys", shard.Client.DBSize(ctx).Val() > 50, true)
		}
	}
}

func TestAServerThatGainsShardsIsNoticed(t *testing.T) {
	t.Parallel()
	proxy := testredis.StartProxy(t, testredis.Start(t))
	store := open(t, proxy.URL())
	proxy.Strict.Store(true)
	countsRight(t, store)
}

func TestADeadShardBehindAProxyDegradesOnlyItsKeys(t *testing.T) {
	t.Parallel()
	shards := threeShards(t)
	l := limiter(t, open(t, testredis.StartProxy(t, shards...).URL()), "a", "1/h")
	count := func() (allowed, degraded int) {
		for i := range 90 {
			d := ask(t, l, strconv.Itoa(i), 1)
			if d.Allowed {
				allowed++
			}
			if d.Degraded {
				degraded++
			}
		}
		return allowed, degraded
	}
	count()
	shards[1].Kill()
	if allowed, degraded := count(); allowed != 0 || degraded < 15 || degraded > 45 {
		t.Errorf("of 90 spent keys, %d were allowed and %d degraded", allowed, degraded)
	}
	shards[1].Restart()
	testenv.Eventually(t, "the shard answers", func() bool {
		allowed, degraded := count()
		equal(t, "allowed", allowed, 0)
		return degraded == 0
	})
}

func TestAClusterOfOnePrimaryIsStillACluster(t *testing.T) {
	t.Parallel()
	_, bus, _ := net.SplitHostPort(testenv.FreeAddr(t))
	server := testredis.Start(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-announce-ip 127.0.0.1")
	server.Do("cluster", "addslotsrange", "0", "16383")
	testenv.Eventually(t, "the cluster forms", func() bool { return strings.Contains(server.Do("cluster", "info"), "cluster_state:ok") })
	store := open(t, server.URL())
	equal(t, "it follows slots", store.FollowsSlots(), true)
	countsRight(t, store)
}

func TestAClusterThatCannotBeFollowedIsNamed(t *testing.T) {
	t.Parallel()
	servers := testredis.Cluster(t)
	client := redis.NewClient(&redis.Options{Addr: servers[0].Addr})
	defer client.Close()
	if _, err := redisstore.New(client); err == nil || !strings.Contains(err.Error(), "*redis.ClusterClient") {
		t.Errorf("a plain client gave %v", err)
	}
	servers[0].Do(strings.Fields(documentedRights)...)
	doesNotOpen(t, "redis://weir:hunter2@"+servers[0].Addr, "does not tell its slots")
}

func TestAServerThatCannotServeWeirIsNamed(t *testing.T) {
	t.Parallel()
	proxy := testredis.StartProxy(t, testredis.Start(t))
	for reply, cause := range map[string]string{
		"ERR user_script:2: unexpected symbol near '#'":                            "Dragonfly",
		"ERR This Redis command is not allowed from script script: 1, on @user:13": "such as TIME",
	} {
		proxy.ScriptError.Store(&reply)
		doesNotOpen(t, proxy.URL(), cause)
	}
	proxy.ScriptError.Store(new("no upstream host"))
	equal(t, "degraded", ask(t, limiter(t, open(t, proxy.URL()), "a", "1/h"), "k", 1).Degraded, true)

	proxy.ScriptError.Store(nil)
	proxy.DropsHello.Store(true)
	doesNotOpen(t, proxy.URL(), "HELLO")
}

func TestABalancerWithNoServerIsAnOutage(t *testing.T) {
	t.Parallel()
	relay := testredis.StartRelay(t, testenv.FreeAddr(t))
	l := limiter(t, open(t, relay.URL()), "a", "10/h")
	equal(t, "degraded", ask(t, l, "k", 1).Degraded, true)
	relay.SetTarget(testredis.Start(t).Addr)
	recovers(t, l)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certificate := testenv.NewCertificate(t)
	plain, secure := testredis.StartWithTLS(t, certificate, false)
	doesNotOpen(t, "rediss://"+secure, "--redis-ca")
	doesNotOpen(t, "redis://"+secure, "start the URL with rediss://")
	doesNotOpen(t, "rediss://"+plain, "start the URL with redis://")
	doesNotOpen(t, "redis://"+plain, "not for TLS", redisstore.WithTLS(certificate.ClientConfig()))

	client := redis.NewClient(&redis.Options{Addr: secure, TLSConfig: certificate.ClientConfig()})
	defer client.Close()
	trusting, err := redisstore.New(client, redisstore.WithTimeout(10*time.Second))
	if err != nil {
		t.Fatal(err)
	}
	defer trusting.Close()
	for i, store := range []weir.Store{trusting, open(t, "rediss://"+secure+"?skip_verify=true")} {
		equal(t, "remaining", ask(t, limiter(t, store, "a", "5/h"), "k", 1).Remaining, int64(4-i))
	}
}

func TestClientCertificates(t *testing.T) {
	t.Parallel()
	certificate := testenv.NewCertificate(t)
	_, secure := testredis.StartWithTLS(t, certificate, true)
	without, stranger := certificate.ClientConfig(), certificate.ClientConfig()
	without.Certificates = nil
	stranger.Certificates = testenv.NewCertificate(t).ClientConfig().Certificates
	for range 5 { // the refusal races with the client's first write
		doesNotOpen(t, "rediss://"+secure, "client certificate", redisstore.WithTLS(without))
		doesNotOpen(t, "rediss://"+secure, "client certificate", redisstore.WithTLS(stranger))
	}
	doesNotOpen(t, "redis://"+secure, "start the URL with rediss://")
	store := open(t, "rediss://"+secure, redisstore.WithTLS(certificate.ClientConfig()))
	equal(t, "allowed", passing(t, 1, 3, func(int) weir.Decision { return ask(t, limiter(t, store, "a", "2/h"), "k", 1) }), 2)
}

func TestTheDocumentedSentinelURL(t *testing.T) {
	t.Parallel()
	sentinel, primary, _ := testredis.Sentinels(t)
	doesNotOpen(t, sentinel.URL(), "if it is a Sentinel")
	doesNotOpen(t, sentinel.URL()+"?master_name=mian", "master_name")

	sentinel.Do("sentinel", "set", "main", "auth-pass", "hunter2")
	primary.Do("config", "set", "requirepass", "hunter2")
	url := sentinel.URL() + "?master_name=main&password=hunter2"
	decides := func(url string) {
		t.Helper()
		equal(t, "degraded", ask(t, limiter(t, open(t, url), "a", "9/h"), "k", 1).Degraded, false)
	}
	decides(url)
	sentinel.Do("acl", "setuser", "default", ">hunter2")
	decides(url)
	sentinel.Do("acl", "setuser", "default", "resetpass", ">another")
	doesNotOpen(t, url, "refused the user or the password")
	decides(strings.Replace(url, "//", "//:another@", 1))
}
