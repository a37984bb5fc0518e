package usage

import "strings"

const byteOrderMark = "\xef\xbb\xbf"

type framing uint8

const (
	undecided framing = iota
	asJSON
	asEvents
)

// A contentScanner reads a body that is not compressed, or no longer. Its framing is undecided
// until the first byte that is neither white space nor part of a byte order mark, and is then
// fixed. That byte decides, because handlers often stream events without naming their type.
type contentScanner struct {
	source  Source
	framing framing
	json    jsonScanner
	events  eventScanner
}

func newContentScanner(source Source, contentType string, terms *sum) *contentScanner {
	s := &contentScanner{source: source}
	s.events.json = &s.json
	s.json.sum = terms
	s.json.root = source.inBody
	contentType = strings.ToLower(contentType)
	if strings.Contains(contentType, "ndjson") || strings.Contains(contentType, "jsonl") {
		s.json.root = source.inEvent
	}
	return s
}

func (s *contentScanner) write(p []byte) {
	for s.framing == undecided && len(p) > 0 {
		switch {
		case p[0] <= ' ', strings.IndexByte(byteOrderMark, p[0]) >= 0:
			p = p[1:]
		case p[0] == '{', p[0] == '[':
			s.framing = asJSON
		default:
			s.framing = asEvents
			s.json.root = s.source.inEvent
		}
	}
	if s.framing == asEvents {
		s.events.write(p)
	} else {
		s.json.write(p)
	}
}
