package httplimit

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/weir-go/weir/internal/admit"
	"github.com/weir-go/weir/internal/bodyfield"
	"github.com/weir-go/weir/internal/request"
)

// requestBody gives rules the fields of a body. It reads the body when a rule first asks for one.
type requestBody struct {
	request *http.Request
	ahead   *readAhead // nil unless some of the body has been read
	isAsked bool
	content []byte
	isWhole bool
}

// Find also serves a form that middleware further out has parsed, and so has left no body of.
func (b *requestBody) Find(name string) ([]string, bool) {
	if len(b.request.PostForm) > 0 {
		return bodyfield.Query(b.request.PostForm.Encode(), name)
	}
	if !b.isAsked {
		b.isAsked = true
		b.content, b.isWhole = b.read()
	}
	if !b.isWhole {
		return nil, false
	}
	// Servers differ on which of two such headers counts. Joined, two types are malformed.
	contentType := strings.Join(b.request.Header["Content-Type"], ",")
	encoding := strings.Join(b.request.Header["Content-Encoding"], ",")
	return bodyfield.Find(contentType, encoding, b.content, name)
}

func (b *requestBody) read() (content []byte, isWhole bool) {
	r := b.request
	switch {
	case r.Body == nil || r.Body == http.NoBody:
		return nil, true
	case r.ContentLength > bodyfield.MaxBytes:
		return nil, false
	case request.IsGRPC(r.Header.Get("Content-Type")): // a stream may not end before it is answered
		return nil, false
	}
	b.ahead = newReadAhead(r)
	b.ahead.fill(bodyfield.MaxBytes+1, smallBody)
	content = b.ahead.buffer.Bytes()
	wasTaken := len(content) == 0 && r.ContentLength > 0 // by middleware further out
	return content, errors.Is(b.ahead.err, io.EOF) && !wasTaken
}

// smallBody is how much of a body is read for a key even when the process holds all that it may.
// Otherwise slow uploads could make every login unreadable.
const smallBody = 16 << 10

// matchWithBody is for rules of which some have a key in the body. If one has had the body read,
// it returns what stands for that body from now on.
func (m *middleware) matchWithBody(t *admit.Ticket, rules Rules, r *http.Request) *readAhead {
	described := m.describe(r)
	body := &requestBody{request: r}
	if described.Body == nil {
		described.Body = body
	}
	t.Match(rules, described)
	if body.isAsked && request.IsGRPC(r.Header.Get("Content-Type")) {
		m.warnings.WarnEach(t.Claims, rules.ReadsBodyFor,
			"a key cannot be read from a gRPC message here, so all such calls share one key; use a header, or package grpclimit")
	}
	return body.ahead
}
