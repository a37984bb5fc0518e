package counting

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// StatusRange is one HTTP status, or a class such as 4xx.
type StatusRange struct{ First, Last int }

// ParseStatusRange reads a status such as 401, or a class such as 4xx.
func ParseStatusRange(text string) (StatusRange, error) {
	digit, isClass := strings.CutSuffix(strings.ToLower(text), "xx")
	number, err := strconv.ParseUint(digit, 10, 16)
	r := StatusRange{First: int(number), Last: int(number)}
	if isClass {
		r.First *= 100
		r.Last = r.First + 99
	}
	if err != nil || !IsFinal(r.First) {
		return r, fmt.Errorf("%q is not the status of a response; write one from 200 to 599 or 101, a class such as 4xx, or a list such as [401, 403]", text)
	}
	return r, nil
}

// IsFinal reports whether a number can be the status of a response. Any 1xx but 101 is
// followed by another status.
func IsFinal(status int) bool {
	return status == http.StatusSwitchingProtocols || (status >= 200 && status <= 599)
}

func (r StatusRange) String() string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return strconv.Itoa(r.First/100) + "xx"
}

// Statuses are the responses that a rule counts.
type Statuses []StatusRange

// Has reports whether a status is one of them.
func (s Statuses) Has(status int) bool {
	return slices.ContainsFunc(s, func(r StatusRange) bool { return r.First <= status && status <= r.Last })
}

// HasRefusals reports whether refusals by other rules count. That takes 429 itself. Were 4xx
// enough, a flood that a rule on addresses refuses could lock out the user names in it.
func (s Statuses) HasRefusals() bool {
	return slices.Contains(s, StatusRange{First: http.StatusTooManyRequests, Last: http.StatusTooManyRequests})
}

// statusesOfCodes is in the order of gRPC's codes, as google.rpc.Code documents them.
var statusesOfCodes = [...]int{
	http.StatusOK,                  // OK
	499,                            // CANCELLED
	http.StatusInternalServerError, // UNKNOWN
	http.StatusBadRequest,          // INVALID_ARGUMENT
	http.StatusGatewayTimeout,      // DEADLINE_EXCEEDED
	http.StatusNotFound,            // NOT_FOUND
	http.StatusConflict,            // ALREADY_EXISTS
	http.StatusForbidden,           // PERMISSION_DENIED
	http.StatusTooManyRequests,     // RESOURCE_EXHAUSTED
	http.StatusBadRequest,          // FAILED_PRECONDITION
	http.StatusConflict,            // ABORTED
	http.StatusBadRequest,          // OUT_OF_RANGE
	http.StatusNotImplemented,      // UNIMPLEMENTED
	http.StatusInternalServerError, // INTERNAL
	http.StatusServiceUnavailable,  // UNAVAILABLE
	http.StatusInternalServerError, // DATA_LOSS
	http.StatusUnauthorized,        // UNAUTHENTICATED
}

// StatusOfCode is the HTTP status that stands for a gRPC code.
func StatusOfCode(code uint32) int {
	if code >= uint32(len(statusesOfCodes)) {
		return http.StatusInternalServerError // as for UNKNOWN
	}
	return statusesOfCodes[code]
}
