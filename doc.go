// Package weir is an exact, fast rate limiter.
//
// A [Limit] says how much cost may pass in a period, and by which algorithm. A
// [Limiter] applies one or more limits to any number of keys, and keeps what each
// key has used in a [Store]: a [Memory] for one process, or package redisstore
// for a fleet. Asking gives a [Decision].
//
// Use [Limiter.Allow] to refuse work that is over the limit, [Limiter.Wait] to
// slow down to it, and [AllowAll] or [WaitAll] when one request counts against
// several limiters or keys. Use [Acquire] for work that ends: its [Permit] holds
// places under [InFlight] limits, and settles costs. Everything here is safe for concurrent use.
//
// # What always holds
//
// For every algorithm and store:
//
//   - Arithmetic is in integers, with the remainder carried, so rounding errors do
//     not add up.
//   - A refusal is not an error, and leaves the request uncharged. There is one
//     exception: if Redis's reply is lost in an outage, Redis may have charged a
//     request that the outage policy then refuses.
//   - A cost that can never fit is refused with [Never].
//   - Usage belongs to the limiter's name, the algorithm, the period, the zone and the
//     key. A new count or burst keeps what was used.
//
// # What depends on the store
//
// A [Memory] is exact, and so is a Redis store that can reach Redis and is not in
// hybrid mode. No request is allowed beyond its limits, and several limits are charged
// all or nothing. RetryAfter is the true wait: with no other traffic, the request is
// refused just before that time and allowed at it. On shards, claims on different keys
// are charged in separate steps, and are given back if one of them fails.
//
// In these cases, more than a limit can be allowed:
//
//   - While Redis is out of reach, each process decides by its outage policy, and sets
//     [Decision.Degraded]. By default it allows its share of what it last saw left.
//     Remaining and RetryAfter are then estimates.
//   - In hybrid mode, each process can go over a limit by 2%. RetryAfter can be an
//     estimate, and several claims are not atomic across processes.
//   - A key starts afresh if its usage is lost: when a Memory evicts it at the cap or is
//     not saved across a restart, or when Redis loses it and no process remembers it.
package weir
