package audit

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/weir-go/weir/cmd/weir/internal/accesslog"
	"github.com/weir-go/weir/rules"
)

// attributes is how the fields of one log make a request for the rules.
type attributes struct {
	fields []accesslog.Field
	values []string // in step with fields, for the request at hand
	hops   []string
}

var (
	clientField    = accesslog.Field{Role: accesslog.Client}
	forwardedField = accesslog.Field{Role: accesslog.Forwarded}
	methodField    = accesslog.Field{Role: accesslog.Method}
	hostField      = accesslog.Field{Role: accesslog.Host}
	pathField      = accesslog.Field{Role: accesslog.Path}
	queryField     = accesslog.Field{Role: accesslog.Query}
	userField      = accesslog.Field{Role: accesslog.User}
)

func headerField(name string) accesslog.Field {
	if name == "Host" {
		return hostField
	}
	return accesslog.Field{Role: accesslog.Header, Name: name}
}

func keyField(part rules.KeyPart) accesslog.Field {
	switch part.From {
	case rules.FromUser:
		return userField
	case rules.FromHeader:
		return headerField(part.Name)
	case rules.FromCookie:
		return headerField("Cookie")
	case rules.FromQuery, rules.FromPath:
		return pathField
	case rules.FromField:
		return accesslog.Field{Role: accesslog.Named, Name: part.Name}
	}
	return clientField
}

// needs is the fields that a rule reads.
func needs(r *rules.Rule) (fields []accesslog.Field) {
	for _, part := range r.Key {
		fields = append(fields, keyField(part))
	}
	for m := range r.Matches {
		if len(m.Methods) > 0 {
			fields = append(fields, methodField)
		}
		if len(m.Hosts) > 0 {
			fields = append(fields, hostField)
		}
		if len(m.Paths) > 0 {
			fields = append(fields, pathField)
		}
		for _, h := range m.Headers {
			fields = append(fields, headerField(h.Name))
		}
	}
	return fields
}

// chooseFields fails if a rule needs what the log lacks.
func (a *audit) chooseFields(log *accesslog.Log) (fields []accesslog.Field, err error) {
	add := func(f accesslog.Field) {
		if !slices.Contains(fields, f) && log.Lacks(f) == nil {
			fields = append(fields, f)
		}
	}
	add(clientField)
	if len(fields) == 0 || len(a.Rules.TrustedProxies()) > 0 {
		add(forwardedField) // without a peer, its last hop is the best there is
	}
	hasClient := len(fields) > 0
	a.hasClients = a.hasClients || hasClient
	if len(a.Rules.TrustedProxies()) > 0 {
		named := forwardedField
		if a.Rules.ClientHeader() != rules.DefaultClientHeader {
			named = headerField(a.Rules.ClientHeader())
		}
		add(named)
		a.blind = a.blind || !slices.Contains(fields, named)
	}
	if len(a.Rules.Exempt()) > 0 && !hasClient {
		return nil, fmt.Errorf("exempt needs addresses, but %w", log.Lacks(clientField))
	}
	for _, rule := range a.registry.rules {
		for _, f := range needs(rule) {
			if err := log.Lacks(f); err != nil && (f != clientField || !hasClient && !a.ClientOptional) {
				return nil, fmt.Errorf("rule %q needs the %v, but %w", rule.Name, f, err)
			}
			add(f)
		}
		if slices.ContainsFunc(rule.Key, func(p rules.KeyPart) bool { return p.From == rules.FromQuery }) {
			add(queryField)
		}
		if slices.ContainsFunc(rule.Key, rules.KeyPart.IsCredential) {
			add(methodField) // to tell preflights
		}
	}
	return fields, nil
}

func (at *attributes) get(f accesslog.Field) string {
	if i := slices.Index(at.fields, f); i >= 0 {
		return at.values[i]
	}
	return ""
}

// Values implements rules.Header.
func (at *attributes) Values(name string) []string {
	if name == "X-Forwarded-For" {
		return at.hops
	}
	if i := slices.Index(at.fields, headerField(name)); i >= 0 && at.values[i] != "" {
		return at.values[i : i+1]
	}
	if name == "Access-Control-Request-Method" && at.get(methodField) == http.MethodOptions {
		return preflightMethod // logs seldom have this header, and nearly every OPTIONS does
	}
	return nil
}

var preflightMethod = []string{http.MethodGet}

func (at *attributes) named(name string) string {
	return at.get(accesslog.Field{Role: accesslog.Named, Name: name})
}

// fill makes the request of a record's values.
func (at *attributes) fill(r *rules.Request, values [][]byte, trusting bool) error {
	at.values = at.values[:0]
	for i, value := range values {
		if string(value) == "-" {
			value = nil
		} else if string(value) == "REDACTED" {
			return fmt.Errorf("the log has REDACTED in place of the %v; have it logged, or choose another key", at.fields[i])
		}
		at.values = append(at.values, string(value))
	}
	r.Method, r.Host, r.Target, r.User = at.get(methodField), at.get(hostField), at.get(pathField), at.get(userField)
	if query := at.get(queryField); query != "" && !strings.Contains(r.Target, "?") {
		r.Target += "?" + strings.TrimPrefix(query, "?")
	}
	if strings.Contains(r.Host, "://") { // some logs have the host only within the URL
		if u, err := url.Parse(r.Host); err == nil {
			r.Host = u.Host
		}
	}

	// Where a log has a list in place of the client, the last is the peer.
	forwarded, chain := at.get(forwardedField), at.get(clientField)
	if chain == "" {
		forwarded, chain = "", forwarded
	}
	i := strings.LastIndexByte(chain, ',')
	if r.Peer, at.hops = strings.TrimSpace(chain[i+1:]), at.hops[:0]; trusting {
		at.hops = append(at.hops, forwarded, chain[:max(i, 0)])
	}
	if r.Peer == "" {
		if r.Peer = rules.SharedKey; slices.Contains(at.fields, clientField) || slices.Contains(at.fields, forwardedField) {
			r.Peer = "unknown"
		}
	}
	return nil
}
