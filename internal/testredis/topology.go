package testredis

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/weir-go/weir/internal/testenv"
)

// Cluster starts three primaries that share the slots.
func Cluster(t testing.TB) []*Server {
	t.Helper()
	var servers []*Server
	for i := range 3 {
		_, bus, _ := net.SplitHostPort(testenv.FreeAddr(t))
		s := Start(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-require-full-coverage no")
		s.Do("cluster", "set-config-epoch", fmt.Sprint(i+1))
		s.Do("cluster", "addslotsrange", fmt.Sprint(i*16384/3), fmt.Sprint((i+1)*16384/3-1))
		for _, earlier := range servers {
			host, port, _ := net.SplitHostPort(s.Addr)
			earlier.Do("cluster", "meet", host, port, bus)
		}
		servers = append(servers, s)
	}
	for _, s := range servers {
		testenv.Eventually(t, "the cluster forms", func() bool {
			info := s.Do("cluster", "info")
			return strings.Contains(info, "cluster_state:ok") && strings.Contains(info, "cluster_slots_ok:16384")
		})
	}
	return servers
}

// Sentinels starts a primary named main, a replica, and a Sentinel that knows both.
func Sentinels(t testing.TB) (sentinel, primary, replica *Server) {
	t.Helper()
	primary = Start(t, "repl-diskless-sync-delay 0")
	at := strings.Replace(primary.Addr, ":", " ", 1)
	replica = Start(t, "replicaof "+at, "repl-diskless-sync-delay 0")
	testenv.Eventually(t, "the replica syncs", func() bool {
		return strings.Contains(replica.Do("info", "replication"), "master_link_status:up")
	})
	sentinel = start(t, []string{"--sentinel"}, []string{
		"sentinel monitor main " + at + " 1", "sentinel down-after-milliseconds main 1000", "sentinel failover-timeout main 3000",
	})
	testenv.Eventually(t, "the Sentinel finds the replica", func() bool {
		return strings.Contains(sentinel.Do("sentinel", "replicas", "main"), "master-link-status:ok")
	})
	return sentinel, primary, replica
}
