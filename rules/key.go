package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-go/weir"
	"github.com/weir-go/weir/internal/clientaddr"
)

// From is where a part of a key comes from.
type From string

// The sources of a key, as the file spells them.
const (
	FromAddress From = "ip"
	FromUser    From = "user"
	FromHeader  From = "header"
	FromQuery   From = "query"
	FromCookie  From = "cookie"
	FromPath    From = "path"
	FromField   From = "field" // of a log; not for the file
)

// SharedKey is the key of a rule under which all requests count together.
const SharedKey = "all"

// KeyPart is one value of a request that a rule counts by. Where a request lacks
// it, the client's address stands in.
type KeyPart struct {
	From From
	Name string
}

func (p KeyPart) String() string {
	if p.Name == "" {
		return string(p.From)
	}
	return string(p.From) + ":" + p.Name
}

// IsCredential reports whether a browser leaves the part out of a preflight.
func (p KeyPart) IsCredential() bool {
	return p.From == FromHeader || p.From == FromCookie || p.From == FromUser
}

var authorization = KeyPart{FromHeader, "Authorization"}

var token = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

// ParseKeyPart reads ip, user, or a source and a name, such as header:X-API-Key.
func ParseKeyPart(text string) (KeyPart, error) {
	from, name, _ := strings.Cut(text, ":")
	p := KeyPart{From(strings.ToLower(from)), strings.TrimSpace(name)}
	switch p.From {
	case FromAddress, FromUser:
		if p.Name == "" {
			return p, nil
		}
	case FromHeader:
		if p.Name = textproto.CanonicalMIMEHeaderKey(p.Name); token.MatchString(p.Name) {
			return p, nil
		}
	case FromQuery, FromCookie, FromPath, FromField:
		if p.Name != "" {
			return p, nil
		}
	}
	return p, fmt.Errorf("unknown key %q; use ip, user, none, header:NAME, query:NAME, cookie:NAME or path:NAME", text)
}

func (p KeyPart) value(v *view, path pathMatch) string {
	switch p.From {
	case FromUser:
		return v.User
	case FromHeader:
		return p.headerValue(&v.Request)
	case FromQuery:
		return v.QueryValue(p.Name)
	case FromCookie:
		return v.Cookie(p.Name)
	case FromPath:
		return path.parameter(p.Name)
	case FromField:
		if v.Field != nil {
			return v.Field(p.Name)
		}
	}
	return ""
}

func (p KeyPart) headerValue(r *Request) string {
	switch p.Name {
	case "Host": // servers keep it apart from the other headers
		return r.Hostname()
	case "Authorization":
		return credential(r.HeaderValue(p.Name))
	}
	return r.HeaderValue(p.Name)
}

// credential drops the scheme, whose case and spacing a client may vary at will.
func credential(authorization string) string {
	if _, rest, ok := strings.Cut(authorization, " "); ok {
		return strings.TrimLeft(rest, " ")
	}
	return authorization
}

// joinKey tags each value with its source, so that a header which holds an address
// cannot drain that address. An address has no tag: no tagged value can spell one.
func joinKey(parts []KeyPart, values []string, c clientaddr.Client) string {
	switch {
	case len(parts) == 0:
		return SharedKey
	case len(parts) == 1 && (parts[0].From == FromAddress || values[0] == ""):
		return c.Key()
	case len(parts) == 1:
		return string(parts[0].From) + ":" + values[0]
	}
	key := make([]byte, 0, 128)
	for i, part := range parts {
		from, value := part.From, values[i]
		if from == FromAddress || value == "" {
			from, value = FromAddress, c.Key()
		}
		key = strconv.AppendQuote(append(append(append(key, ' '), from...), '='), value)
	}
	return string(key[1:])
}

var listedValue = regexp.MustCompile(`([a-z]+)=("(?:[^"\\]|\\.)*")`)

// ShowKey is a claim's key as people may see it. A value that may be a secret, from
// a header, a query or a cookie, is cut down to [Mask].
func (r *Rule) ShowKey(key string) string {
	if len(r.Key) > 1 {
		return listedValue.ReplaceAllStringFunc(key, func(part string) string {
			from, quoted, _ := strings.Cut(part, "=")
			value, _ := strconv.Unquote(quoted)
			return from + ":" + r.show(From(from), value)
		})
	}
	for _, part := range r.Key {
		if value, ok := strings.CutPrefix(key, string(part.From)+":"); ok && part.From != FromAddress {
			return r.show(part.From, value)
		}
	}
	return r.show(FromAddress, key)
}

// secretLike is what API keys look like, wherever they came from.
var secretLike = regexp.MustCompile(`[-_+/=0-9A-Za-z]{24,}`)

// secretName is what the columns of logs that hold them are called.
var secretName = regexp.MustCompile(`(?i).key|token|secret|authoriz|session|passw|cookie`)

func (r *Rule) show(from From, value string) string {
	secretField := from == FromField && slices.ContainsFunc(r.Key, func(p KeyPart) bool { return secretName.MatchString(p.Name) })
	if secretField || from == FromHeader || from == FromQuery || from == FromCookie || secretLike.MatchString(value) {
		return Mask(value)
	}
	return value
}

// Mask is at most a quarter of a secret, and the start of its SHA-256, by which an
// operator can tell it from others.
func Mask(secret string) string {
	digest := sha256.Sum256([]byte(secret))
	return strings.ToValidUTF8(secret[:min(len(secret)/4, 6)], "") + "…sha256:" + hex.EncodeToString(digest[:4])
}

// Override replaces a rule's limits for some keys.
type Override struct {
	Keys    []string      // as written
	Limiter *weir.Limiter // nil if they are unlimited
}

// overrideIndex looks at the first part of a key alone, and never at an address that
// stands in for it: a client must not be able to name itself into an override.
type overrideIndex struct {
	byValue   map[string]*Override
	byDigest  map[[sha256.Size]byte]*Override
	byAddress clientaddr.Ranges[*Override]
}

var errOverriddenTwice = errors.New("this key has an override already; keep one")

func (x *overrideIndex) add(part KeyPart, key string, o *Override) error {
	if x.byValue == nil {
		x.byValue, x.byDigest = map[string]*Override{}, map[[sha256.Size]byte]*Override{}
	}
	if part == authorization {
		key = credential(key)
	}
	added := false
	if text, ok := strings.CutPrefix(key, "sha256:"); ok {
		digest, err := hex.DecodeString(text)
		if err != nil || len(digest) != sha256.Size {
			return errors.New("sha256: needs 64 hex digits, as from: printf %s KEY | sha256sum")
		}
		added, x.byDigest[[sha256.Size]byte(digest)] = x.byDigest[[sha256.Size]byte(digest)] == nil, o
	} else if p, err := ParsePrefix(key); part.From == FromAddress && err == nil {
		added = x.byAddress.Add(p, o)
	} else if part.From == FromAddress && strings.Trim(key, "0123456789./") == "" {
		return err
	} else {
		added, x.byValue[key] = x.byValue[key] == nil, o
	}
	if !added {
		return errOverriddenTwice
	}
	return nil
}

func (x *overrideIndex) find(part KeyPart, value string, c clientaddr.Client) *Override {
	if part.From == FromAddress {
		if o, ok := x.byAddress.FindClient(c.Addr); ok {
			return o
		}
		value = c.Text
	}
	if o := x.byValue[value]; o != nil || len(x.byDigest) == 0 || value == "" {
		return o
	}
	return x.byDigest[sha256.Sum256([]byte(value))]
}
