package accesslog

import (
	"regexp"
	"slices"
	"strconv"
)

// mostRepeats keeps one line from standing for a log of any size.
const mostRepeats = 100_000

// repeated is rsyslog's note for a run of equal messages, less the first. It follows
// the syslog header, so no quote or bracketed time, and no client's text, is before it.
var repeated = regexp.MustCompile(`^([^"{/]*\S:) +message repeated (\d+) times: \[ ?(.*)\]$`)

// unfold returns the line that a line stands for, and how many times.
func unfold(line []byte) ([]byte, int) {
	if line[len(line)-1] != ']' {
		return line, 1
	}
	parts := repeated.FindSubmatch(line)
	if parts == nil || len(parts[3]) == 0 {
		return line, 1
	}
	times, _ := strconv.Atoi(string(parts[2])) // on overflow, the largest int
	return slices.Concat(parts[1], []byte{' '}, parts[3]), times
}
