package sdk

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/weir-go/weir/retry"
)

// gitHub has a fixed window for each resource, which starts with its first request.
type gitHub struct {
	limits  map[string]int
	window  time.Duration
	handler http.HandlerFunc // answers what the quota allows; nil answers {}

	requests, refusals atomic.Int64

	mu     sync.Mutex
	used   map[string]int
	resets map[string]time.Time
}

func (g *gitHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.requests.Add(1)
	resource := "core"
	if strings.HasPrefix(r.URL.Path, "/search/") {
		resource = "search"
	}
	w.Header().Set("Content-Type", "application/json")
	switch {
	case !g.charge(resource, w.Header()):
		g.refusals.Add(1)
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"message": "API rate limit exceeded for user ID 1."}`)
	case g.handler != nil:
		g.handler(w, r)
	default:
		fmt.Fprint(w, "{}")
	}
}

func (g *gitHub) charge(resource string, header http.Header) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !time.Now().Before(g.resets[resource]) {
		g.used[resource] = 0
		g.resets[resource] = time.Now().Add(g.window).Truncate(time.Second)
	}
	limit := g.limits[resource]
	allowed := g.used[resource] < limit
	if allowed {
		g.used[resource]++
	}
	header.Set("X-RateLimit-Limit", strconv.Itoa(limit))
	header.Set("X-RateLimit-Used", strconv.Itoa(g.used[resource]))
	header.Set("X-RateLimit-Remaining", strconv.Itoa(limit-g.used[resource]))
	header.Set("X-RateLimit-Reset", strconv.FormatInt(g.resets[resource].Unix(), 10))
	header.Set("X-RateLimit-Resource", resource)
	return allowed
}

// start returns a maker of clients that share one transport. Each new client knows nothing
// of the quota, so whatever holds its requests back is the transport.
func (g *gitHub) start(t *testing.T) func() *github.Client {
	t.Parallel()
	g.used = map[string]int{}
	g.resets = map[string]time.Time{}
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	transport := retry.NewTransport(server.Client().Transport)
	return func() *github.Client {
		client, err := github.NewClient(github.WithTransport(transport), github.WithAuthToken("test"), github.WithURLs(&server.URL, nil))
		if err != nil {
			panic(err)
		}
		return client
	}
}

func together(n int, f func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { f(i) })
	}
	group.Wait()
}

func getRepository(ctx context.Context, client *github.Client, i int) error {
	_, _, err := client.Repositories.Get(ctx, "owner", fmt.Sprintf("name%d", i))
	return err
}

func TestGitHubCrowdStaysInsideItsQuota(t *testing.T) {
	server := &gitHub{limits: map[string]int{"core": 20}, window: 2 * time.Second}
	newClient := server.start(t)
	together(60, func(i int) {
		if err := getRepository(t.Context(), newClient(), i); err != nil {
			t.Error(err)
		}
	})
	if server.refusals.Load() != 0 {
		t.Errorf("%d refusals", server.refusals.Load())
	}
}

func TestGitHubSpentQuotaIsARateLimitError(t *testing.T) {
	server := &gitHub{limits: map[string]int{"core": 20}, window: 30 * time.Minute}
	newClient := server.start(t)
	var succeeded atomic.Int64
	together(220, func(i int) {
		err := getRepository(t.Context(), newClient(), i)
		if err == nil {
			succeeded.Add(1)
			return
		}
		limited, ok := errors.AsType[*github.RateLimitError](err)
		if !ok || time.Until(limited.Rate.Reset.Time).Round(time.Minute) != 30*time.Minute {
			t.Errorf("got %v", err)
		}
	})
	if succeeded.Load() != 20 || server.requests.Load() != 20 {
		t.Errorf("%d calls succeeded, and %d requests arrived", succeeded.Load(), server.requests.Load())
	}
}

func TestGitHubSpentSearchLeavesCoreAlone(t *testing.T) {
	server := &gitHub{limits: map[string]int{"core": 100, "search": 0}, window: 30 * time.Minute}
	newClient := server.start(t)
	for i := range 10 {
		_, _, err := newClient().Search.Issues(t.Context(), strconv.Itoa(i), nil)
		if !errors.As(err, new(*github.RateLimitError)) {
			t.Errorf("a search got %v", err)
		}
		if err := getRepository(t.Context(), newClient(), i); err != nil {
			t.Error(err)
		}
	}
	if server.refusals.Load() != 1 {
		t.Errorf("%d refusals", server.refusals.Load())
	}
}

func TestGitHubSecondaryLimitHoldsEveryResource(t *testing.T) {
	server := &gitHub{limits: map[string]int{"core": 100, "search": 30}, window: time.Hour}
	server.handler = func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `{"message": "You have exceeded a secondary rate limit.",
			"documentation_url": "https://docs.github.com/rest/overview/rate-limits-for-the-rest-api#about-secondary-rate-limits"}`)
	}
	newClient := server.start(t)
	underAMinute, cancel := context.WithTimeout(t.Context(), 55*time.Second)
	defer cancel()

	err := getRepository(underAMinute, newClient(), 0)
	if !errors.As(err, new(*github.AbuseRateLimitError)) {
		t.Errorf("the refused call got %v", err)
	}
	_, _, err = newClient().Search.Issues(underAMinute, "query", nil)
	if !errors.Is(err, retry.ErrPaused) || server.requests.Load() != 1 {
		t.Errorf("the next call got %v, and %d requests arrived", err, server.requests.Load())
	}
}

func TestGitHubWriteThatMayHaveRunIsSentOnce(t *testing.T) {
	for name, status := range map[string]int{"unavailable": http.StatusServiceUnavailable, "forbidden": http.StatusForbidden} {
		t.Run(name, func(t *testing.T) {
			// The write takes the last of the quota, so its answer says that none is left.
			server := &gitHub{limits: map[string]int{"core": 1}, window: 2 * time.Second}
			server.handler = func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(status)
				fmt.Fprint(w, `{"message": "Something went wrong."}`)
			}
			newClient := server.start(t)
			_, response, err := newClient().Markdown.Render(t.Context(), "text", nil)
			if err == nil || response.StatusCode != status || server.requests.Load() != 1 {
				t.Errorf("got %v after %d requests", err, server.requests.Load())
			}
		})
	}
}
