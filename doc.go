// Package weir is an exact, fast rate limiter.
//
// A [Limit] says how much cost may pass in a period, and by which algorithm. A
// [Limiter] applies one or more limits to any number of keys, and keeps what each
// key has used in a [Store]: a [Memory] for one process, or package redisstore
// for a fleet. Asking gives a [Decision].
//
// Use [Limiter.Allow] to refuse work that is over the limit, [Limiter.Wait] to
// slow down to it, and [AllowAll] or [WaitAll] when one request counts against
// several limiters or keys. Everything here is safe for concurrent use.
//
// For every algorithm and store:
//
//   - Arithmetic is exact: integers, with the remainder carried.
//   - A refusal charges nothing. Several limits are charged all or nothing.
//   - RetryAfter is the true wait: with no other traffic, the request is refused
//     just before it and allowed at it.
//   - A refusal is not an error. A cost that can never fit is refused with [Never].
//   - State belongs to the limiter's name, the algorithm, the period, the zone
//     and the key. A new count or burst keeps what was used.
package weir
