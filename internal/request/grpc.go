package request

import "strings"

// IsGRPC reports whether a Content-Type is that of gRPC or of gRPC-Web.
func IsGRPC(contentType string) bool { return strings.HasPrefix(contentType, "application/grpc") }

// IsGRPCWeb reports whether a Content-Type is that of gRPC-Web.
func IsGRPCWeb(contentType string) bool {
	return strings.HasPrefix(contentType, "application/grpc-web")
}

// IsHealthCheck reports whether a method, or the target of an HTTP request, belongs to gRPC's health
// service. A prefix would not do, as dots could lead from there to any other path.
func IsHealthCheck(target string) bool {
	switch target {
	case "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/List", "/grpc.health.v1.Health/Watch":
		return true
	}
	return false
}
