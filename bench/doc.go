// Package bench times Weir beside its peers. It is a module of its own, so that
// the peers are no dependency of Weir. docs/performance.md has the results.
package bench
