package bench

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/testenv"
	"github.com/weir-go/weir/internal/testredis"
)

var (
	flood = flag.Int("flood", 0, "the number of one-off keys for TestFlood")
	soak  = flag.Duration("soak", 0, "how long TestSoak runs")
)

func TestFlood(t *testing.T) {
	if *flood == 0 {
		t.Skip("no -flood given")
	}
	const maxBytes = 64 << 20
	for _, limit := range []weir.Limit{weir.TokenBucket(5, 24*time.Hour), weir.SlidingWindow(5, 24*time.Hour)} {
		before, store := heap(), weir.NewMemory(weir.WithMaxBytes(maxBytes))
		allow, sample, began := weirAllow(store, limit), []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, time.Now()
		show(allow, slices.Repeat([]string{"throttled"}, 5))
		var peak float64
		for i := range *flood {
			if allow(strconv.Itoa(i)); i%100_000 == 0 {
				metrics.Read(sample)
				peak = max(peak, float64(sample[0].Value.Uint64())-before)
			}
		}
		live := heap() - before
		t.Logf("%v: %v a key; the heap is %.0f MiB, and with garbage was at most %.0f; %+v", limit, time.Since(began)/time.Duration(*flood), live/(1<<20), peak/(1<<20), store.Stats())
		if live > 1.05*maxBytes || allow("throttled") {
			t.Error("the heap outgrew the cap, or the throttled key was forgiven")
		}
	}
}

// TestSoak loads three servers while Redis is frozen, restarted and failed over, and
// their rules are reloaded.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("no -soak given")
	}
	const limit, keys = 50, 4
	sentinel, first, second := testredis.Sentinels(t)
	binary, rules := buildWeir(t), filepath.Join(t.TempDir(), "rules.yaml")
	writeRules := func(n int) {
		if err := os.WriteFile(rules, fmt.Appendf(nil, "rules: [{name: default, limits: %d/s}, {name: r%d, limits: 1/s}]", limit, n), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	writeRules(0)
	var addrs, admins []string
	for range 3 {
		addr, admin := testenv.FreeAddr(t), testenv.FreeAddr(t)
		server := exec.CommandContext(t.Context(), binary, "serve", "--rules", rules, "--redis", sentinel.URL()+"?master_name=main", "--listen", addr, "--admin-listen", admin)
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Wait() })
		testenv.Listening(t, admin)
		addrs, admins = append(addrs, addr), append(admins, admin)
	}
	time.Sleep(2 * time.Second) // for the nodes to count each other

	var mu sync.Mutex
	var requests, degraded int
	var slowest time.Duration
	allowed, end := map[[2]int64]int{}, time.Now().Add(*soak) // by key and second
	client := &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
	var callers sync.WaitGroup
	for caller := range 3 * keys {
		callers.Go(func() {
			for ; time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
				began := time.Now()
				response, err := client.Post("http://"+addrs[caller%3]+"/v1/check", "", strings.NewReader(fmt.Sprintf(`{"key": "k%d"}`, caller/3)))
				if err != nil || response.StatusCode != http.StatusOK && response.StatusCode != http.StatusTooManyRequests {
					t.Error(response, err)
					return
				}
				body := must(io.ReadAll(response.Body))
				response.Body.Close()
				mu.Lock()
				requests, degraded, slowest = requests+1, degraded+bytes.Count(body, []byte(`"degraded":true`)), max(slowest, time.Since(began))
				allowed[[2]int64{int64(caller / 3), began.Unix()}] += bytes.Count(body, []byte(`"allowed":true`))
				mu.Unlock()
			}
		})
	}

	gauge := func(name string) (most float64) {
		for _, admin := range admins {
			response := must(client.Get("http://" + admin + "/metrics"))
			_, rest, _ := strings.Cut(string(must(io.ReadAll(response.Body))), "\n"+name+" ")
			response.Body.Close()
			most = max(most, must(strconv.ParseFloat(strings.Fields(rest)[0], 64)))
		}
		return most
	}
	var goroutines, memory []float64
	faults := 0
	for ; time.Until(end) > 20*time.Second; faults++ {
		primary := first
		if !strings.Contains(sentinel.Do("sentinel", "get-master-addr-by-name", "main"), strings.Split(first.Addr, ":")[1]) {
			primary = second
		}
		switch writeRules(faults); faults % 4 {
		case 0, 1: // too briefly for a failover, and then long enough
			primary.Freeze()
			time.Sleep(time.Duration(600+faults%4*4000) * time.Millisecond)
			primary.Thaw()
		case 2:
			primary.Restart()
		case 3:
			sentinel.Client.Do(ctx, "sentinel", "failover", "main")
		}
		time.Sleep(14 * time.Second)
		goroutines, memory = append(goroutines, gauge("go_goroutines")), append(memory, gauge("process_resident_memory_bytes")/(1<<20))
	}
	callers.Wait()

	total, most := 0, 0
	for _, n := range allowed {
		total, most = total+n, max(most, n)
	}
	share := float64(total) / (limit * keys * soak.Seconds())
	t.Logf("%d faults, %d requests, %d degraded, the slowest in %v; allowed %.3f of the limit, and at most %d of %d in a second\ngoroutines %v\nMiB %.0f",
		faults, requests, degraded, slowest, share, most, limit, goroutines, memory)
	// In a second with an outage, Redis's limit and the shares can each pass, and Redis's
	// again if it comes back empty.
	if most > 3*limit+3 || share > 1.15 || share < 0.9 || slowest > time.Second {
		t.Error("admissions or latency are out of bounds")
	}
	if half := len(memory) / 2; slices.Max(goroutines[half:]) > slices.Max(goroutines[:half])+10 || slices.Max(memory[half:]) > 1.2*slices.Max(memory[:half]) {
		t.Error("goroutines or memory grew")
	}
}
