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

func (s Skip) Error() string { return string(s) }

// Tally counts what a log held.
type Tally struct {
	Requests int64
	Skipped  map[Skip]int64
	First    SkippedLine // the earliest line that was skipped, if any was
}

// SkippedLine is an example for the user to look at.
type SkippedLine struct {
	Line   int64
	Reason Skip
	Text   string // its start
}

// yieldsTo prefers an unreadable line to one that is merely no request, and then the earlier.
func (s SkippedLine) yieldsTo(line int64, reason Skip) bool {
	if s.Line == 0 || (s.Reason == NoRequest) != (reason == NoRequest) {
		return s.Line == 0 || s.Reason == NoRequest
	}
	return line < s.Line
}

func (t *Tally) skip(reason Skip, line int64, text []byte) {
	const shown = 200
	if t.Skipped == nil {
		t.Skipped = map[Skip]int64{}
	}
	if t.Skipped[reason]++; t.First.yieldsTo(line, reason) {
		t.First = SkippedLine{line, reason, string(text[:min(len(text), shown)])}
	}
}

// Add merges the tally of another part of the same log.
func (t *Tally) Add(other Tally) {
	t.Requests += other.Requests
	if other.Skipped == nil {
		return
	}
	if t.Skipped == nil {
		t.Skipped = map[Skip]int64{}
	}
	if t.First.yieldsTo(other.First.Line, other.First.Reason) {
		t.First = other.First
	}
	for reason, n := range other.Skipped {
		t.Skipped[reason] += n
	}
}

// Unreadable counts the skipped lines that may have been requests.
func (t *Tally) Unreadable() int64 {
	var unreadable int64
	for reason, lines := range t.Skipped {
		if reason != NoRequest {
			unreadable += lines
		}
	}
	return unreadable
}
