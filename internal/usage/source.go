package usage

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Kind says where in a response the figure is.
type Kind uint8

// The kinds of source. The zero Source is of the kind None, and yields no figure.
const (
	None Kind = iota
	JSON
	Header
	Bytes
)

// maxNameLength keeps a name within maxTokenLength even if each of its bytes is escaped.
const maxNameLength = 80

var (
	headerName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)
	memberName = regexp.MustCompile(`^[^\s\[\]*:,"]+$`)
	arrayIndex = regexp.MustCompile(`^[0-9]+$`)
)

// A Source says where a response states its cost. It is immutable.
type Source struct {
	kind  Kind
	terms []string

	// The paths of a JSON source, from the top of a plain body and of a stream's event.
	inBody  *pathNode
	inEvent *pathNode
}

// ParseSource reads "json:PATH", "header:NAME" or "bytes". Paths or names may be joined by "+",
// and each may repeat the prefix.
func ParseSource(text string) (Source, error) {
	text = strings.TrimSpace(text)
	if text == "bytes" {
		return Source{kind: Bytes}, nil
	}
	prefix, sum, _ := strings.Cut(text, ":")
	var source Source
	switch prefix {
	case "json":
		source.kind = JSON
	case "header":
		source.kind = Header
	default:
		return Source{}, fmt.Errorf("%q: unknown source; use json:PATH, as in json:usage.total_tokens, or header:NAME, or bytes", text)
	}
	for term := range strings.SplitSeq(sum, "+") {
		term = strings.TrimPrefix(strings.TrimSpace(term), prefix+":")
		if err := source.addTerm(strings.TrimSpace(term)); err != nil {
			return Source{}, fmt.Errorf("%q: %w", text, err)
		}
	}
	if source.kind == JSON {
		source.inBody = newPathTree(source.Paths(), nil)
		source.inEvent = newPathTree(source.Paths(), eventWrappers)
	}
	return source, nil
}

func (s *Source) addTerm(term string) error {
	if strings.HasPrefix(term, "json:") || strings.HasPrefix(term, "header:") {
		return fmt.Errorf("%q is of another kind; add up only json: paths, or only header: names", term)
	}
	if s.kind == Header {
		if !headerName.MatchString(term) {
			return fmt.Errorf("%q is not a header's name; write it as in header:X-Cost", term)
		}
		term = http.CanonicalHeaderKey(term)
	} else if err := checkPath(term); err != nil {
		return err
	}
	if slices.Contains(s.terms, term) {
		return fmt.Errorf("%q is in the sum twice; remove one", term)
	}
	s.terms = append(s.terms, term)
	return nil
}

func checkPath(path string) error {
	for name := range strings.SplitSeq(path, ".") {
		switch {
		case arrayIndex.MatchString(name), strings.Contains(name, "["):
			return fmt.Errorf("%q enters an array; name only objects, as in json:usage.total_tokens", path)
		case name == "$", !memberName.MatchString(name):
			return fmt.Errorf("%q is not a path; join names by dots and paths by +, as in json:usage.input_tokens+usage.output_tokens", path)
		case len(name) > maxNameLength:
			return fmt.Errorf("%q is too long; a name may have %d bytes", name, maxNameLength)
		}
	}
	return nil
}

// Kind says where in a response the figure is.
func (s Source) Kind() Kind { return s.kind }

// NeedsBody reports whether a Reader must see the body's bytes. Their count is enough for Bytes.
func (s Source) NeedsBody() bool { return s.kind == JSON }

// Terms returns the dotted paths, or the canonical names of the headers, that are added up.
func (s Source) Terms() []string { return slices.Clone(s.terms) }

// Paths returns the names along each path of a JSON source, and nil for any other.
func (s Source) Paths() [][]string {
	if s.kind != JSON {
		return nil
	}
	paths := make([][]string, len(s.terms))
	for i, term := range s.terms {
		paths[i] = strings.Split(term, ".")
	}
	return paths
}

// String returns the text that ParseSource reads, or "" for the zero Source.
func (s Source) String() string {
	switch s.kind {
	case JSON:
		return "json:" + strings.Join(s.terms, "+")
	case Header:
		return "header:" + strings.Join(s.terms, "+")
	case Bytes:
		return "bytes"
	}
	return ""
}
