package request

import "strings"

// IsGRPC reports whether a Content-Type is that of gRPC or of gRPC-Web.
func IsGRPC(contentType string) bool { return strings.HasPrefix(contentType, "application/grpc") }

// IsGRPCWeb reports whether a Content-Type is that of gRPC-Web.
func IsGRPCWeb(contentType string) bool {
	return strings.HasPrefix(contentType, "application/grpc-web")
}
