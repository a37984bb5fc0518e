// Package grpcstatus words a refusal in gRPC's terms, for the interceptors and the proxy.
package grpcstatus

import (
	"encoding/base64"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/request"
	"github.com/weir-go/weir/internal/roundup"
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

// IsHealthCheck reports whether a method belongs to gRPC's health service.
func IsHealthCheck(fullMethod string) bool {
	return strings.HasPrefix(fullMethod, "/grpc.health.v1.Health/")
}

// Refusal is RESOURCE_EXHAUSTED, with the true wait in a RetryInfo detail.
func Refusal(d weir.Decision) *status.Status {
	if d.RetryAfter == weir.Never {
		return status.Newf(codes.ResourceExhausted, "the limit is %v, and this call can never fit in it", d.Limit())
	}
	refusal := status.Newf(codes.ResourceExhausted, "the limit is %v", d.Limit())
	if d.Banned() {
		refusal = status.Newf(codes.ResourceExhausted, "the client is banned under %q", d.Name())
	}
	refusal, _ = refusal.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(d.RetryAfter)}) // fails only for the code OK
	return refusal
}

// Pushback is the value of [PushbackKey] for a refusal.
func Pushback(d weir.Decision) string {
	wait := roundup.Millis(d.RetryAfter)
	if wait > math.MaxInt32 {
		return "-1" // which means: do not retry
	}
	return strconv.FormatInt(wait, 10)
}

// Refuse answers a call that came to an HTTP server. The response is a head alone,
// which gRPC reads as trailers: anything more would commit the call, and stop a retry.
func Refuse(w http.ResponseWriter, r *http.Request, d weir.Decision) {
	refusal := Refusal(d)
	details, _ := proto.Marshal(refusal.Proto()) // a status can always be encoded
	h := w.Header()
	h.Set("Content-Type", r.Header.Get("Content-Type"))
	h.Set("Grpc-Status", strconv.Itoa(int(refusal.Code())))
	h.Set("Grpc-Message", url.PathEscape(refusal.Message()))
	h.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
	h.Set(PushbackKey, Pushback(d))
	w.WriteHeader(http.StatusOK)
}
