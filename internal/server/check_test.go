package server

import (
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/weir-go/weir"
)

func TestCheck(t *testing.T) {
	limiter, _ := weir.New(weir.NewMemory(), "default", weir.SlidingLog(1, 1200*time.Millisecond))
	for _, want := range []int{200, 429} {
		w := httptest.NewRecorder()
		Handler(limiter).ServeHTTP(w, httptest.NewRequest("POST", "/v1/check", strings.NewReader(`{"key":"a"}`)))
		if w.Code != want || (w.Header().Get("Retry-After") != "") != (want == 429) {
			t.Fatal(w)
		}
	}
}
