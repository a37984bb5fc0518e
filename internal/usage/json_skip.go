package usage

import "bytes"

// isStructural marks the bytes that matter in a skipped array or object.
var isStructural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}

// startSkipping passes over the value that has begun with a quote or an opening bracket.
func (s *jsonScanner) startSkipping(first byte) {
	s.state = inSkipped
	s.follow(first)
}

func (s *jsonScanner) follow(structural byte) {
	switch structural {
	case '"':
		s.inString = true
	case '{', '[':
		s.depth++
	default:
		s.depth--
	}
}

func (s *jsonScanner) skip(p []byte) []byte {
	for s.inString || s.depth > 0 {
		if s.inString {
			end := s.closingQuote(p)
			if end < 0 {
				return nil
			}
			s.inString = false
			p = p[end+1:]
			continue
		}
		next := indexStructural(p)
		if next < 0 {
			return nil
		}
		s.follow(p[next])
		p = p[next+1:]
	}
	s.enter(s.object)
	return p
}

func indexStructural(p []byte) int {
	for i, c := range p {
		if isStructural[c] {
			return i
		}
	}
	return -1
}

// closingQuote returns the index of the quote that ends the current string, or -1 if the string
// goes on beyond p. A quote is escaped if an odd number of backslashes stands before it.
func (s *jsonScanner) closingQuote(p []byte) int {
	if len(p) == 0 {
		return -1
	}
	start := 0
	if s.escaped {
		s.escaped = false
		start = 1
	}
	for {
		length := bytes.IndexByte(p[start:], '"')
		if length < 0 {
			s.escaped = endsInEscape(p[start:])
			return -1
		}
		quote := start + length
		if !endsInEscape(p[start:quote]) {
			return quote
		}
		start = quote + 1
	}
}

func endsInEscape(p []byte) bool {
	odd := false
	for i := len(p) - 1; i >= 0 && p[i] == '\\'; i-- {
		odd = !odd
	}
	return odd
}
