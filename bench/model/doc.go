// Package model runs package shed and its peers through the scenarios of internal/loadsim, and
// rewrites their table in docs/performance.md. It is a test because testing/synctest needs one:
//
//	go test ./model -v -overload
package model
