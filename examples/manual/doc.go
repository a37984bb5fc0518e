// Package manual holds the Go code of the README and the reference pages, as examples. A test
// in docs/ fails if a page shows code that is not here or elsewhere in the module.
package manual
