package envoy

import (
	"io"
	"log/slog"
	"net/http"

	rlspb "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/weir-go/weir/internal/lograte"
)

const maxJSONBody = 256 << 10

// JSON is the service at /json. As there, every failure is a 400 with a fixed body,
// so the cause goes to the log.
func (s *Service) JSON() http.Handler {
	var complaints lograte.EverySecond
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request rlspb.RateLimitRequest
		var response *rlspb.RateLimitResponse
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxJSONBody))
		if err == nil {
			err = protojson.Unmarshal(body, &request)
		}
		if err == nil {
			response, err = s.ShouldRateLimit(r.Context(), &request)
		}
		if err == nil {
			body, err = protojson.Marshal(response)
		}
		if err != nil {
			if complaints.Due() {
				slog.Warn("a call of /json failed", "cause", err)
			}
			http.Error(w, http.StatusText(http.StatusBadRequest), http.StatusBadRequest)
			return
		}
		if w.Header().Set("Content-Type", "application/json"); response.OverallCode == rlspb.RateLimitResponse_OVER_LIMIT {
			w.WriteHeader(http.StatusTooManyRequests)
		}
		_, _ = w.Write(body) // the client may have gone
	})
}
