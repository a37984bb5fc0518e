package rules

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// splitPath returns the segments of a target's path as servers read them. They
// differ on escaped slashes and on dots, so where those occur there are two
// readings, and a rule that matches either applies: resolved decodes the path and
// then resolves it, while literal takes each segment as sent. Otherwise literal is nil.
func splitPath(target string, room []string) (resolved, literal []string) {
	path, odd := target, false
	for i := 0; i < len(path); i++ {
		switch path[i] {
		case '?', '#':
			path = path[:i]
		case '%', ';':
			odd = true
		case '.':
			odd = odd || i == 0 || path[i-1] == '/'
		}
	}
	if !strings.HasPrefix(path, "/") {
		if _, rest, absolute := strings.Cut(path, "://"); absolute {
			_, path, _ = strings.Cut(rest, "/")
		}
	}
	for segment := range strings.SplitSeq(path, "/") {
		if segment != "" {
			room = append(room, segment)
		}
	}
	if !odd {
		return room, nil
	}
	resolved = []string{}
	for i, segment := range room {
		if decoded, err := url.PathUnescape(segment); err == nil {
			room[i] = decoded
		}
		for part := range strings.SplitSeq(room[i], "/") {
			switch part, _, _ = strings.Cut(part, ";"); part { // Java servers drop ;parameters
			case "", ".":
			case "..":
				resolved = resolved[:max(len(resolved)-1, 0)]
			default:
				resolved = append(resolved, part)
			}
		}
	}
	return resolved, room
}

// pattern is a path to match, in any letter case.
type pattern struct {
	segments []string // in lower case; a parameter keeps its braces and its case
	rest     bool     // it ends in *
}

func isParameter(segment string) bool { return segment[0] == '{' }

func parsePattern(text string) (p pattern, err error) {
	if !strings.HasPrefix(text, "/") || strings.ContainsAny(text, "?# ") {
		return p, fmt.Errorf("path %q must start with / and have no query or space; for several, write a list", text)
	}
	segments, _ := splitPath(text, nil)
	for i, segment := range segments {
		name, braced := strings.CutPrefix(segment, "{")
		name, closed := strings.CutSuffix(name, "}")
		switch {
		case segment == "*" && i == len(segments)-1:
			p.rest = true
		case braced && closed && token.MatchString(name) && !strings.HasSuffix(name, "..."):
			p.segments = append(p.segments, segment)
		case strings.ContainsAny(segment, "*{}<>[]^|\\") || segment[0] == ':' || strings.Contains(segment, ".+") || strings.HasSuffix(segment, ","):
			return p, fmt.Errorf("path %q has %q; write {name} for one whole segment, a final /* for the rest, and a list for several paths", text, segment)
		default:
			p.segments = append(p.segments, strings.ToLower(segment))
		}
	}
	return p, nil
}

func (p *pattern) matches(segments []string) bool {
	if len(segments) < len(p.segments) || len(segments) > len(p.segments) && !p.rest {
		return false
	}
	for i, want := range p.segments {
		if want != segments[i] && !isParameter(want) && want != strings.ToLower(segments[i]) {
			return false
		}
	}
	return true
}

// overlaps reports whether some path matches both patterns.
func (p *pattern) overlaps(q *pattern) bool {
	if len(p.segments) > len(q.segments) {
		p, q = q, p
	}
	for i, segment := range p.segments {
		if segment != q.segments[i] && !isParameter(segment) && !isParameter(q.segments[i]) {
			return false
		}
	}
	return p.rest || len(p.segments) == len(q.segments)
}

func (p *pattern) parameterAt(name string) int {
	return slices.IndexFunc(p.segments, func(s string) bool { return isParameter(s) && s[1:len(s)-1] == name })
}

// pathMatch is a pattern and the reading of a path that met it.
type pathMatch struct {
	pattern  *pattern
	segments []string
}

func (m pathMatch) parameter(name string) string {
	if m.pattern != nil {
		if i := m.pattern.parameterAt(name); i >= 0 {
			return m.segments[i]
		}
	}
	return ""
}
