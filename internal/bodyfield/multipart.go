package bodyfield

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"slices"
	"strings"
)

const maxParts = 1000

func (s *search) readMultipart(body []byte, parameters map[string]string) {
	// PHP takes the first parameter that has "boundary" in its name.
	for name := range parameters {
		s.require(name == "boundary" || name == "charset")
	}
	boundary := parameters["boundary"]
	reader := multipart.NewReader(bytes.NewReader(body), boundary)
	parts := 0
	for !s.unreadable {
		part, err := reader.NextRawPart()
		if err != nil {
			s.require(errors.Is(err, io.EOF))
			break
		}
		parts++
		s.require(parts <= maxParts)
		s.readPart(part)
	}
	// A delimiter that Go has passed over, as after the last one, may start a part for another parser.
	s.require(bytes.Count(body, []byte("--"+boundary)) == parts+1)
}

func (s *search) readPart(part *multipart.Part) {
	disposition := strings.Join(part.Header.Values("Content-Disposition"), ",")
	_, parameters, err := mime.ParseMediaType(disposition)
	s.require(err == nil)
	s.require(!extendedParameter.MatchString(disposition))
	// Rack names a part by its other headers if it has no name, and a parser that searches for
	// "name=" may find it in another parameter.
	name := parameters["name"]
	s.require(name != "")
	for _, value := range parameters {
		s.require(!strings.Contains(strings.ToLower(value), "name="))
	}
	unescaped, err := url.PathUnescape(name)
	if err == nil {
		name = unescaped
	}
	if !s.isFormName(name) {
		return
	}

	s.parseContentType(strings.Join(part.Header.Values("Content-Type"), ","))
	transferEncoding := strings.Join(part.Header.Values("Content-Transfer-Encoding"), ",")
	s.require(slices.Contains([]string{"", "7bit", "8bit", "binary"}, strings.ToLower(transferEncoding)))
	value, err := io.ReadAll(part)
	s.require(err == nil)
	s.add(string(value))
}
