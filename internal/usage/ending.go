package usage

import "bytes"

// A streamEnding looks for the event with which OpenAI or Anthropic ends a stream. Their clients
// hang up once they have it, without waiting for the end of the HTTP body.
type streamEnding struct {
	line        [32]byte // longer than any line of a last event, so a line that is cut matches none
	lineLength  int
	inLastEvent bool
	hasPassed   bool // the last event has gone by whole
}

func (e *streamEnding) extendLine(text []byte) {
	e.lineLength += copy(e.line[e.lineLength:], text)
}

func (e *streamEnding) endLine() {
	line := e.line[:e.lineLength]
	e.lineLength = 0
	if len(line) == 0 {
		e.hasPassed = e.inLastEvent
		return
	}
	if marksLastEvent(line) {
		e.inLastEvent = true
	}
}

func marksLastEvent(line []byte) bool {
	field, value, _ := bytes.Cut(line, []byte(":"))
	switch string(bytes.TrimPrefix(value, []byte(" "))) {
	case "[DONE]":
		return string(field) == "data"
	case "message_stop", "response.completed", "response.incomplete":
		return string(field) == "event"
	}
	return false
}
