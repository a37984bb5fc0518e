package retry

import "strings"

var (
	coreResource    = hashOf("core") // of all of GitHub's endpoints that have none of their own
	graphQLResource = hashOf("graphql")
)

// githubResource predicts X-RateLimit-Resource from a path, so that an endpoint is held
// or let through rightly before it has ever answered.
func githubResource(path string) digest {
	path = strings.TrimPrefix(path, "/api/v3") // GitHub Enterprise Server
	switch {
	case path == "/search/code":
		return hashOf("code_search")
	case path == "/search", strings.HasPrefix(path, "/search/"):
		return hashOf("search")
	case path == "/graphql", path == "/api/graphql":
		return graphQLResource
	case strings.HasPrefix(path, "/scim/"):
		return hashOf("scim")
	case strings.HasPrefix(path, "/app-manifests/"):
		return hashOf("integration_manifest")
	case strings.HasSuffix(path, "/audit-log"):
		return hashOf("audit_log")
	case strings.HasSuffix(path, "/dependency-graph/snapshots"):
		return hashOf("dependency_snapshots")
	case strings.HasSuffix(path, "/dependency-graph/sbom"):
		return hashOf("dependency_sbom")
	default:
		return coreResource
	}
}

// isGitHubQuotaStatus recognises the endpoint that reports the quotas. Its answer names
// the core resource, but it is free, and GitHub serves it when that is spent.
func isGitHubQuotaStatus(path string) bool {
	return strings.TrimPrefix(path, "/api/v3") == "/rate_limit"
}
