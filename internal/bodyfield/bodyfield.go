package bodyfield

import (
	"bytes"
	"io"
	"mime"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir-go/weir/internal/decompress"
)

const (
	// MaxBytes is the size of the largest readable body. A caller that reads one byte more can
	// pass what it has, and a larger body is then unreadable.
	MaxBytes = 1 << 20

	// MaxValues is the most values that a readable body has. It is small because each is charged,
	// so one request uses the quota of that many keys.
	MaxValues = 4

	// maxFields bounds the work on a body that is made of very many small fields.
	maxFields = 10_000
)

// extendedParameter matches the forms name*= and name*0=, which only some parsers know.
var extendedParameter = regexp.MustCompile(`(?i)\b(name|boundary|charset)\*`)

// Find returns the values of a field, as they are written. The name is that in a form, or a dotted
// path such as user.email.
func Find(contentType, contentEncoding string, body []byte, name string) (values []string, readable bool) {
	s := newSearch(name)
	s.readBody(contentType, contentEncoding, body)
	return s.result()
}

// Query returns the values of a form's field in the query of a URL, which is still escaped.
func Query(query, name string) (values []string, readable bool) {
	s := newSearch(name)
	s.readURLEncoded(query)
	return s.result()
}

// A search collects the values of one field. Once it is unreadable, it stays so.
type search struct {
	formName string   // in the spelling of plainName
	path     []string // the names in JSON

	asciiOnly  bool // the charset agrees with UTF-8 only on ASCII
	fields     int  // how many have been looked at
	values     []string
	normalized []string // of each value
	unreadable bool
}

func newSearch(name string) *search {
	path := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(".[]", r) })
	return &search{formName: plainName(name), path: path}
}

func (s *search) result() ([]string, bool) {
	if s.unreadable {
		return nil, false
	}
	return s.values, true
}

// require makes the body unreadable unless the condition holds.
func (s *search) require(condition bool) {
	if !condition {
		s.unreadable = true
	}
}

func (s *search) countField() {
	s.fields++
	s.require(s.fields <= maxFields)
}

func (s *search) add(value string) {
	s.require(utf8.ValidString(value))
	if s.asciiOnly {
		s.require(isASCII(value))
	}
	if s.unreadable {
		return
	}
	normalized := Normalize(value)
	if normalized == "" || slices.Contains(s.normalized, normalized) {
		return
	}
	// The copy lets the body be freed while the key is in use.
	s.values = append(s.values, strings.Clone(value))
	s.normalized = append(s.normalized, normalized)
	s.require(len(s.values) <= MaxValues)
}

func (s *search) readBody(contentType, contentEncoding string, body []byte) {
	if len(body) == 0 {
		return
	}
	s.require(len(body) <= MaxBytes)
	mediaType, parameters := s.parseContentType(contentType)
	if s.unreadable {
		return
	}
	if strings.HasPrefix(mediaType, "multipart/") {
		s.require(!decompress.Needed(contentEncoding))
		s.readMultipart(body, parameters)
		return
	}

	mayBeForm := slices.Contains([]string{"", "application/x-www-form-urlencoded", "text/plain"}, mediaType)
	content := string(body)
	if decompress.Needed(contentEncoding) {
		// A server that ignores Content-Encoding reads the compressed bytes themselves.
		s.require(!startsAsJSON(content))
		if mayBeForm {
			s.readURLEncoded(content)
		}
		content = s.decompress(contentEncoding, body)
	}
	// Some parsers detect UTF-16 and UTF-32 by their zero bytes.
	s.require(!strings.Contains(content, "\x00"))
	content = strings.TrimPrefix(content, "\ufeff")

	if mayBeForm {
		s.readURLEncoded(content)
	}
	if startsAsJSON(content) {
		s.readJSON(content)
	} else {
		s.require(mayBeForm)
	}
}

// parseContentType reads the Content-Type of a body or of a part, and notes its charset.
func (s *search) parseContentType(contentType string) (mediaType string, parameters map[string]string) {
	if contentType == "" {
		return "", nil
	}
	mediaType, parameters, err := mime.ParseMediaType(contentType)
	s.require(err == nil)
	s.require(!extendedParameter.MatchString(contentType))
	switch strings.ToLower(parameters["charset"]) {
	case "", "utf-8", "utf8":
	case "us-ascii", "iso-8859-1", "windows-1252":
		s.asciiOnly = true
	default:
		s.unreadable = true
	}
	return mediaType, parameters
}

func (s *search) decompress(encoding string, body []byte) string {
	decoder, err := decompress.NewReader(encoding, bytes.NewReader(body))
	if err != nil {
		s.unreadable = true
		return ""
	}
	defer decoder.Close()
	content, err := io.ReadAll(io.LimitReader(decoder, MaxBytes+1))
	s.require(err == nil)
	s.require(len(content) <= MaxBytes)
	return string(content)
}
