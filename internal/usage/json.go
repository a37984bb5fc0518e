package usage

import (
	"bytes"
	"encoding/json"
)

// maxTokenLength bounds a name or a value that is kept. A longer one matches nothing.
const maxTokenLength = 512

type jsonState uint8

const (
	atTop     jsonState = iota // outside every object, though perhaps in the top array
	inObject                   // between the tokens of an object that lies on a path
	inName                     // in the name of one of that object's members
	inQuoted                   // in a string that is the value of a term
	inLiteral                  // in a number, true, false or null that is the value of a term
	inSkipped                  // in a string, an array or an object that lies on no path
	notJSON                    // after text that cannot start a document, until restart
)

// A jsonScanner finds the values of paths in JSON that arrives in pieces. JSON libraries hold at
// least one whole string, and a response's string can have many megabytes.
//
// Its states are those of jsonState. Invariant: object is the innermost open object that lies
// on a path, and depth counts the arrays and objects that are open inside it. Nesting therefore
// takes no memory. The scanner follows strings and brackets, and does not check the grammar.
type jsonScanner struct {
	sum  *sum
	root *pathNode

	state      jsonState
	inTopArray bool
	object     *pathNode // nil at the top
	wantsName  bool      // the object's next string is a name
	member     *pathNode // what the last name has selected; nil if that lies on no path
	depth      int
	inString   bool // in a skipped string
	escaped    bool // the last byte was a backslash that escapes the next one

	token       [maxTokenLength]byte
	tokenLength int // above maxTokenLength if the token does not fit
}

// restart prepares for a new document, however the last one has ended.
func (s *jsonScanner) restart() {
	s.state = atTop
	s.inTopArray = false
	s.object = nil
	s.depth = 0
	s.inString = false
	s.escaped = false
}

// write scans p. Each step that it calls returns the bytes that are left.
func (s *jsonScanner) write(p []byte) {
	for len(p) > 0 {
		switch s.state {
		case atTop:
			s.scanTop(p[0])
			p = p[1:]
		case inObject:
			p = s.scanObject(p)
		case inName, inQuoted:
			p = s.scanString(p)
		case inLiteral:
			p = s.scanLiteral(p)
		case inSkipped:
			p = s.skip(p)
		case notJSON:
			return
		}
	}
}

func (s *jsonScanner) scanTop(c byte) {
	switch {
	case c == '{':
		s.enter(s.root)
	case s.inTopArray:
		s.inTopArray = c != ']'
		if c == '[' || c == '"' {
			s.startSkipping(c)
		}
	case c == '[':
		s.inTopArray = true
	case c > ' ':
		s.state = notJSON
	}
}

// enter goes on in an object, or at the top if that is nil.
func (s *jsonScanner) enter(object *pathNode) {
	s.object = object
	s.wantsName = true
	s.member = nil
	s.state = inObject
	if object == nil {
		s.state = atTop
	}
}

func (s *jsonScanner) scanObject(p []byte) []byte {
	for i, c := range p {
		switch c {
		case ' ', '\t', '\r', '\n', ':':
			continue
		case ',':
			s.enter(s.object)
			continue
		case '}':
			s.enter(s.object.parent)
		case '{':
			s.startObject()
		case '[':
			s.startSkipping(c)
		case '"':
			s.startString()
		default:
			if !s.memberIsTerm() {
				continue
			}
			s.startToken(inLiteral)
			return p[i:]
		}
		return p[i+1:]
	}
	return nil
}

func (s *jsonScanner) memberIsTerm() bool {
	return s.member != nil && s.member.term != noTerm
}

func (s *jsonScanner) startObject() {
	if s.member == nil {
		s.startSkipping('{')
		return
	}
	s.enter(s.member)
}

func (s *jsonScanner) startString() {
	switch {
	case s.wantsName:
		s.startToken(inName)
	case s.memberIsTerm():
		s.startToken(inQuoted)
	default:
		s.startSkipping('"')
	}
}

func (s *jsonScanner) startToken(state jsonState) {
	s.state = state
	s.tokenLength = 0
}

func (s *jsonScanner) extendToken(p []byte) {
	if s.tokenLength < maxTokenLength {
		copy(s.token[s.tokenLength:], p)
	}
	s.tokenLength = min(s.tokenLength+len(p), maxTokenLength+1)
}

// tokenText returns the token without its escapes, or nil if it is too long or malformed.
func (s *jsonScanner) tokenText() []byte {
	if s.tokenLength > maxTokenLength {
		return nil
	}
	token := s.token[:s.tokenLength]
	if bytes.IndexByte(token, '\\') < 0 {
		return token
	}
	var text string
	if err := json.Unmarshal([]byte(`"`+string(token)+`"`), &text); err != nil {
		return nil
	}
	return []byte(text)
}

func (s *jsonScanner) scanString(p []byte) []byte {
	end := s.closingQuote(p)
	if end < 0 {
		s.extendToken(p)
		return nil
	}
	s.extendToken(p[:end])
	if s.state == inName {
		s.member = s.object.child(s.tokenText())
		s.wantsName = false
		s.state = inObject
	} else {
		s.endValue()
	}
	return p[end+1:]
}

// scanLiteral takes a number only once a delimiter follows, so one that is cut short is not read.
func (s *jsonScanner) scanLiteral(p []byte) []byte {
	end := bytes.IndexAny(p, ",} \t\r\n")
	if end < 0 {
		s.extendToken(p)
		return nil
	}
	s.extendToken(p[:end])
	s.endValue()
	return p[end:]
}

func (s *jsonScanner) endValue() {
	s.sum.set(s.member.term, s.tokenText())
	s.enter(s.object)
}
