package usage

import "bytes"

const (
	dataPrefix = "data:"

	// searchWindow bounds the search for a line's end. Without it, each line that ends in a
	// bare CR would search all that follows for an LF.
	searchWindow = 1024
)

var lineFeed = []byte{'\n'}

type lineState uint8

const (
	inPrefix    lineState = iota // the line so far is a proper prefix of "data:", perhaps empty
	inData                       // after "data:"
	inOtherLine                  // in a comment or another field
)

// An eventScanner hands the data of server-sent events to a jsonScanner, one document for each
// event. Its states are those of lineState. Invariant: of the stream's bytes, it holds only the
// start of the current line.
type eventScanner struct {
	json *jsonScanner

	state   lineState
	matched int  // how many bytes of dataPrefix the line has begun with
	afterCR bool // an LF that comes next belongs to the line that has ended

	ending streamEnding
}

func (s *eventScanner) write(p []byte) {
	for len(p) > 0 {
		if s.afterCR {
			s.afterCR = false
			p = bytes.TrimPrefix(p, lineFeed)
			continue
		}
		window := p[:min(len(p), searchWindow)]
		text := beforeLineEnd(window)
		s.extendLine(text)
		p = p[len(text):]
		if len(text) < len(window) {
			s.endLine()
			s.afterCR = p[0] == '\r'
			p = p[1:]
		}
	}
}

func beforeLineEnd(p []byte) []byte {
	for _, ending := range [...]byte{'\n', '\r'} {
		end := bytes.IndexByte(p, ending)
		if end >= 0 {
			p = p[:end]
		}
	}
	return p
}

func (s *eventScanner) extendLine(text []byte) {
	s.ending.extendLine(text)
	for s.state == inPrefix && len(text) > 0 {
		if text[0] != dataPrefix[s.matched] {
			s.state = inOtherLine
			return
		}
		text = text[1:]
		s.matched++
		if s.matched == len(dataPrefix) {
			s.state = inData
		}
	}
	if s.state == inData {
		s.json.write(text)
	}
}

func (s *eventScanner) endLine() {
	s.ending.endLine()
	isBlank := s.state == inPrefix && s.matched == 0
	if isBlank {
		s.json.restart()
	}
	if s.state == inData {
		s.json.write(lineFeed)
	}
	s.state = inPrefix
	s.matched = 0
}
