package bodyfield

import (
	"net/url"
	"strings"
)

// plainName spells alike the names that some framework takes for one. ASP.NET ignores case. PHP
// ends a name at a zero byte, and turns dots, spaces and a lone bracket into underscores. Rack
// ignores brackets around a name. Multipart parsers differ on backslashes and single quotes.
func plainName(name string) string {
	name, _, _ = strings.Cut(name, "\x00")
	name = strings.ReplaceAll(name, `\`, "")
	var plain strings.Builder
	for word := range strings.FieldsFuncSeq(name, separatesWords) {
		if plain.Len() > 0 {
			plain.WriteByte('_')
		}
		plain.WriteString(word)
	}
	return strings.Map(foldCase, plain.String())
}

func separatesWords(r rune) bool {
	switch r {
	case '.', '_', '[', ']', '\'':
		return true
	}
	return r <= ' '
}

// withoutIndexes removes each [] and [0] from the end of a name.
func withoutIndexes(name string) string {
	for strings.HasSuffix(name, "]") {
		beforeIndex := strings.TrimRight(name[:len(name)-1], "0123456789")
		if !strings.HasSuffix(beforeIndex, "[") {
			break
		}
		name = beforeIndex[:len(beforeIndex)-1]
	}
	return name
}

func (s *search) isFormName(name string) bool {
	if plainName(name) == s.formName {
		return true
	}
	return strings.HasSuffix(name, "]") && plainName(withoutIndexes(name)) == s.formName
}

// readURLEncoded does not use url.ParseQuery, which drops the pairs that other parsers accept.
func (s *search) readURLEncoded(form string) {
	for pair := range strings.SplitSeq(form, "&") {
		if pair == "" {
			continue
		}
		s.readPair(pair)
		if !strings.Contains(pair, ";") {
			continue
		}
		for part := range strings.SplitSeq(pair, ";") {
			s.readPair(part)
		}
	}
}

func (s *search) readPair(pair string) {
	escapedName, escapedValue, _ := strings.Cut(pair, "=")
	if escapedValue == "" {
		return
	}
	s.countField()
	if s.unreadable {
		return
	}
	name, err := url.QueryUnescape(escapedName)
	if err != nil {
		// A lenient parser keeps the stray percent sign, which makes it another name, unless
		// that parser knows %uXXXX or ends the name before the sign.
		s.require(!strings.Contains(strings.ToLower(escapedName), "%u"))
		s.require(!strings.Contains(escapedName, "%00"))
		return
	}
	if !s.isFormName(name) {
		return
	}
	value, err := url.QueryUnescape(escapedValue)
	s.require(err == nil)
	s.add(value)
}
