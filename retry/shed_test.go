package retry_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/weir-go/weir/httplimit"
	"github.com/weir-go/weir/internal/testshed"
	"github.com/weir-go/weir/retry"
)

// The transport knows a shed call only by the form of the middleware's answer.
func TestACallThatTheMiddlewareShedsPausesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer := httptest.NewRecorder()
		overloaded := httplimit.Shed(testshed.Full(t))(http.NotFoundHandler())
		overloaded.ServeHTTP(answer, httptest.NewRequestWithContext(testshed.Impatient(t), "GET", "/", nil))
		if answer.Code != http.StatusServiceUnavailable {
			t.Fatalf("the middleware answered %d", answer.Code)
		}

		var requests atomic.Int64
		transport := retry.NewTransport(roundTripper(func(*http.Request) (*http.Response, error) {
			if requests.Add(1) == 1 {
				return answer.Result(), nil
			}
			return reply("200"), nil
		}))
		retried := make(chan struct{})
		go func() {
			defer close(retried)
			timeCall(t, transport, low)
		}()
		synctest.Wait()
		took := timeCall(t, transport, high)
		if took != 0 {
			t.Errorf("the other call took %v", took)
		}
		<-retried
		if requests.Load() != 3 {
			t.Errorf("two calls and a retry made %d requests", requests.Load())
		}
	})
}
