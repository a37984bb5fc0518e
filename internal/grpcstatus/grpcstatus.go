// Package grpcstatus words a refusal or an overload in gRPC's terms, for the interceptors and the proxy.
package grpcstatus

import (
	"encoding/base64"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/internal/roundup"
	"github.com/weir-go/weir/shed"
)

// PushbackKey is the trailer that gRPC's own retries obey.
const PushbackKey = "grpc-retry-pushback-ms"

// IsCall reports whether a request is a call of gRPC or of gRPC-Web.
func IsCall(r *http.Request) bool {
	return request.IsGRPC(r.Header.Get("Content-Type"))
}

// NeedsHTTP2 reports whether a request is a call of gRPC itself, and not of gRPC-Web.
func NeedsHTTP2(r *http.Request) bool {
	return IsCall(r) && !request.IsGRPCWeb(r.Header.Get("Content-Type"))
}

// Answer is what a call gets in place of its handler's response.
type Answer struct {
	Status   *status.Status
	Pushback string // the value of [PushbackKey]
}

// Refusal is RESOURCE_EXHAUSTED, with the true wait.
func Refusal(d weir.Decision) Answer {
	refusal := status.Newf(codes.ResourceExhausted, "the limit is %v", d.Limit())
	switch {
	case d.RetryAfter == weir.Never:
		refusal = status.Newf(codes.ResourceExhausted, "the limit is %v, and this call can never fit in it", d.Limit())
	case d.Banned():
		refusal = status.Newf(codes.ResourceExhausted, "the client is banned under %q", d.Name())
	}
	return withWait(refusal, d.RetryAfter)
}

// Overloaded is UNAVAILABLE, for a call that was shed.
func Overloaded() Answer {
	return withWait(status.New(codes.Unavailable, "the service is overloaded"), shed.RetryAfter)
}

// withWait states the wait in a RetryInfo detail too, unless it has no end.
func withWait(s *status.Status, wait time.Duration) Answer {
	if wait != weir.Never {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(wait)}) // fails only for the code OK
	}
	return Answer{Status: s, Pushback: pushback(wait)}
}

func pushback(retryAfter time.Duration) string {
	wait := roundup.Millis(retryAfter)
	if wait > math.MaxInt32 {
		return "-1" // which means: do not retry
	}
	return strconv.FormatInt(wait, 10)
}

// Write answers a call that came to an HTTP server. The response is a head alone,
// which gRPC reads as trailers: anything more would commit the call, and stop a retry.
func (a Answer) Write(w http.ResponseWriter, r *http.Request) {
	details, _ := proto.Marshal(a.Status.Proto()) // a status can always be encoded
	h := w.Header()
	h.Set("Content-Type", r.Header.Get("Content-Type"))
	h.Set("Grpc-Status", strconv.Itoa(int(a.Status.Code())))
	h.Set("Grpc-Message", url.PathEscape(a.Status.Message()))
	h.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
	h.Set(PushbackKey, a.Pushback)
	w.WriteHeader(http.StatusOK)
}
