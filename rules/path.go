package rules

import (
	"net/url"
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
