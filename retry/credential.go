package retry

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// accountHeaders tell one account from another, beside Authorization.
var accountHeaders = []string{
	"X-Api-Key", "Api-Key", "Apikey", "X-Goog-Api-Key", "X-Auth-Token", "Private-Token", "X-Shopify-Access-Token",
	"Ocp-Apim-Subscription-Key", "Openai-Organization", "Openai-Project", "Stripe-Account",
}

// accountParameters do so in a query.
var accountParameters = []string{
	"key", "api_key", "api-key", "apikey", "appid", "access_token", "private_token", "subscription-key",
	"oauth_consumer_key", "oauth_token",
}

// credentialOf identifies who makes a request. It leaves out whatever changes when the
// same party signs another request, such as a nonce, a time or the signature.
func credentialOf(r *http.Request) digest {
	var credential digest // a sum, which does not depend on the order
	for name, values := range r.Header {
		for _, value := range values {
			if name == "Authorization" {
				credential += authorizationIdentity(value)
			} else if slices.Contains(accountHeaders, name) {
				credential += hashOf(name).and(hashOf(value))
			}
		}
	}
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		name, _, _ := strings.Cut(pair, "=")
		if name != "" && slices.Contains(accountParameters, strings.ToLower(name)) {
			credential += hashOf(pair)
		}
	}
	return credential
}

// signingSchemes are parts of the names of schemes whose credential is key:signature.
var signingSchemes = []string{"hmac", "aws", "sharedkey", "sign"}

func authorizationIdentity(value string) digest {
	scheme, credential, _ := strings.Cut(value, " ")
	if strings.HasPrefix(credential, "eyJ") { // {" in base64
		identity, isJWT := jwtIdentity(credential)
		if isJWT {
			return identity
		}
	}
	if strings.Count(credential, "=") > 1 && strings.ContainsAny(credential, ",;") {
		return parametersIdentity(credential)
	}
	key, _, hasSignature := strings.Cut(credential, ":")
	if hasSignature && containsAny(strings.ToLower(scheme), signingSchemes) {
		return hashOf(key)
	}
	return hashOf(value)
}

// The parameters of a signature that change from one request to the next, by their whole
// names and by parts of them.
var (
	volatileParameters     = []string{"ts", "mac", "ext", "nc", "response", "opaque", "uri", "salt", "created", "date"}
	volatileParameterParts = []string{"sig", "nonce", "time", "hash", "digest", "expires", "headers"}
)

// volatileClaims are the fields of a JWT that do so.
var volatileClaims = []string{
	"iat", "exp", "nbf", "jti", "nonce", "timestamp", "uri", "uris", "url", "method", "path",
	"htm", "htu", "qsh", "query_hash", "bodyHash", "at_hash",
}

func isVolatileParameter(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains(volatileParameters, name) || containsAny(name, volatileParameterParts)
}

// parametersIdentity reads a list of name=value, as OAuth 1.0a, Digest, Hawk, HTTP
// signatures and AWS's Signature Version 4 send.
func parametersIdentity(list string) digest {
	var identity digest
	isSeparator := func(r rune) bool { return r == ',' || r == ';' }
	for pair := range strings.FieldsFuncSeq(list, isSeparator) {
		name, value, isPair := strings.Cut(strings.TrimSpace(pair), "=")
		if !isPair || isVolatileParameter(name) {
			continue
		}
		if name == "Credential" { // key/date/region/service
			value, _, _ = strings.Cut(value, "/")
		}
		identity += hashOf(name).and(hashOf(value))
	}
	return identity
}

// jwtIdentity reads the claims of a token that may be minted for each request. It need
// not verify them: the token is the caller's own.
func jwtIdentity(token string) (identity digest, isJWT bool) {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 {
		return 0, false
	}
	for _, encoded := range parts[:2] { // the header, which may name the key, and the claims
		object, err := base64.RawURLEncoding.DecodeString(encoded)
		if err != nil || !gjson.ValidBytes(object) {
			return 0, false
		}
		for name, value := range gjson.ParseBytes(object).ForEach {
			if !slices.Contains(volatileClaims, name.Str) {
				identity += hashOf(name.Str).and(hashOf(value.Raw))
			}
		}
	}
	return identity, true
}
