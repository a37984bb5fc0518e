// Package sdk tests the retrying client beneath vendors' own SDKs, which have retries and
// rate limit logic of their own. The servers run on loopback, and follow the vendors' docs.
package sdk
