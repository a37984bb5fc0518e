// Package rules turns the attributes of a request into claims.
package rules
