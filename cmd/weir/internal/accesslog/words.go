package accesslog

import "bytes"

// scanner takes a line apart at spaces, keeping quoted text together.
type scanner struct{ rest []byte }

// next is the next word without its quotes, or nothing at the end of the line.
func (s *scanner) next() []byte {
	line := s.rest
	for len(line) > 0 && line[0] == ' ' {
		line = line[1:]
	}
	if len(line) == 0 || line[0] != '"' {
		end := 0
		for end < len(line) && line[end] != ' ' { // words are too short for IndexByte to pay
			end++
		}
		s.rest = line[end:]
		return line[:end]
	}
	// Some servers escape a quote inside and some do not, so only one that ends a
	// word and has no backslash before it closes.
	for end := 1; ; end++ {
		i := bytes.IndexByte(line[end:], '"')
		if i < 0 {
			s.rest = nil
			return line[1:]
		}
		end += i
		if (end+1 == len(line) || line[end+1] == ' ') && !escaped(line[:end]) {
			s.rest = line[end+1:]
			return line[1:end]
		}
	}
}

func (s *scanner) atQuote() bool { return bytes.HasPrefix(bytes.TrimLeft(s.rest, " "), []byte{'"'}) }

func escaped(before []byte) bool {
	n := 0
	for n < len(before) && before[len(before)-1-n] == '\\' {
		n++
	}
	return n%2 == 1
}

func cutLastWord(text []byte) (before, word []byte, found bool) {
	i := bytes.LastIndexByte(text, ' ')
	return text[:max(i, 0)], text[i+1:], i >= 0
}

// splitRequest reads "GET /path HTTP/1.1".
func splitRequest(request []byte) (method, path []byte) {
	method, path, _ = bytes.Cut(request, []byte{' '})
	if before, protocol, ok := cutLastWord(path); ok && (bytes.HasPrefix(protocol, []byte("HTTP/")) || string(protocol) == "-") {
		path = before
	}
	return method, path
}

// withoutPort is for logs that always add a port, even to IPv6 without brackets.
func withoutPort(client []byte) []byte {
	if i := bytes.LastIndexByte(client, ':'); i > 0 {
		return client[:i]
	}
	return client
}
