// Package algorithm holds the arithmetic of every limit as steps from
// (parameters, state, time, cost) to (verdict, state). It has no clock, lock or
// I/O. Times are nanoseconds since the Unix epoch, and never run backwards for
// one state. The zero value of each state is a key that was never seen.
//
// Six algorithms share four kinds of state:
//
//	token-bucket, leaky-bucket     [Bucket]   bucket.go
//	fixed-window                   [Window]   fixed_window.go
//	sliding-counter                [Counter]  sliding_counter.go
//	sliding-log, sliding-window    [Log]      sliding_log.go
//
// Each of those files has the formula, the step and the refund. The file beside it that
// ends in _usage.go says how much of the limit the state uses, for eviction and for shared
// stores. The kinds are listed in kind.go, and their stored layouts are in encode.go.
//
// An in-flight limit counts work that is running, and not cost in time. Its step and its
// [Leases] are in in_flight.go.
//
// Decisions use integers alone. The floats kept in a state rank keys for
// eviction, where the limit's parameters are not at hand.
package algorithm
