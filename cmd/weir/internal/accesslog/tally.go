package accesslog

// Skip is the reason why a line was left out.
type Skip string

// The reasons. A sink may have more.
const (
	Malformed Skip = "malformed"
	BadTime   Skip = "unreadable time"
	NoRequest Skip = "not a request" // a line of the same log that is about something else
	TooLong   Skip = "longer than 1 MiB"
	TooOften  Skip = "repeated over 100,000 times"
)

// notSkipped stands for no reason at all.
const notSkipped Skip = ""

func (s Skip) Error() string { return string(s) }

// Tally counts what a log held.
type Tally struct {
	Requests int64
	Skipped  map[Skip]int64
	First    SkippedLine // the earliest unreadable line or, failing that, the earliest skipped one
}

// SkippedLine is an example for the user to look at.
type SkippedLine struct {
	Line   int64
	Reason Skip
	Text   string // its start
}

// unreadable reports whether a line that was skipped for this reason may have been a request.
func (s Skip) unreadable() bool { return s != NoRequest }

// isBetterExample reports whether a skipped line should replace t.First.
func (t *Tally) isBetterExample(reason Skip, line int64) bool {
	switch {
	case t.First.Line == 0:
		return true
	case reason.unreadable() != t.First.Reason.unreadable():
		return reason.unreadable()
	}
	return line < t.First.Line
}

func (t *Tally) skip(reason Skip, line int64, text []byte) {
	const shownBytes = 200
	t.addSkipped(reason, 1)
	if t.isBetterExample(reason, line) {
		t.First = SkippedLine{Line: line, Reason: reason, Text: string(text[:min(len(text), shownBytes)])}
	}
}

func (t *Tally) addSkipped(reason Skip, lines int64) {
	if t.Skipped == nil {
		t.Skipped = map[Skip]int64{}
	}
	t.Skipped[reason] += lines
}

// Add merges the tally of another part of the same log.
func (t *Tally) Add(other Tally) {
	t.Requests += other.Requests
	for reason, lines := range other.Skipped {
		t.addSkipped(reason, lines)
	}
	if len(other.Skipped) > 0 && t.isBetterExample(other.First.Reason, other.First.Line) {
		t.First = other.First
	}
}

// Unreadable counts the skipped lines that may have been requests.
func (t *Tally) Unreadable() int64 {
	var unreadable int64
	for reason, lines := range t.Skipped {
		if reason.unreadable() {
			unreadable += lines
		}
	}
	return unreadable
}
