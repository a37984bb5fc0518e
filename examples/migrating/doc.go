// Package migrating holds the Go code of docs/migrating.md, as examples: Weir's forms of what
// programs do with golang.org/x/time/rate and github.com/go-chi/httprate.
package migrating
