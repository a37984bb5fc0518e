package accesslog

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

var (
	nginxVariable  = regexp.MustCompile(`\$(\w+)|\$\{(\w+)\}`)
	nginxDirective = regexp.MustCompile(`^\s*(?:log_format\s+\S+\s+)?(?:escape=\w+\s+)?((?:(?:'[^']*'|"(?:[^"\\]|\\.)*")\s*)+);?\s*$`)
	nginxString    = regexp.MustCompile(`'[^']*'|"(?:[^"\\]|\\.)*"`)
)

// nginxSpaces are the spaces within a variable's value, which do not end it.
var nginxSpaces = map[string]int{"time_local": 1, "request": 2}

// nginxLayout reads the text of a log_format, or the whole directive as it stands
// in nginx.conf. Each variable is a column.
func nginxLayout(text string) (*layout, error) {
	if m := nginxDirective.FindStringSubmatch(text); m != nil && !strings.HasPrefix(text, `"`) {
		text = ""
		for _, quoted := range nginxString.FindAllString(m[1], -1) {
			text += strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
		}
	}
	text = strings.TrimSpace(strings.ReplaceAll(text, `\t`, "\t"))
	l := &layout{format: "nginx"}
	var literals [][]byte // one before each variable, and one after the last
	for _, literal := range nginxVariable.Split(text, -1) {
		literals = append(literals, []byte(literal))
	}
	for i, m := range nginxVariable.FindAllStringSubmatch(text, -1) {
		if l.columns = append(l.columns, m[1]+m[2]); i > 0 && len(literals[i]) == 0 {
			// Such a run, like $uri$is_args$args, cannot be taken apart: it all goes to the first.
			l.columns[i] = ""
		}
	}
	if len(l.columns) == 0 {
		return nil, fmt.Errorf("--format %q has no variable such as $remote_addr; put it in single quotes", text)
	}
	l.splitter = func([]bool) split { return splitNginx(l.columns, literals) }
	return l, nil
}

func splitNginx(names []string, literals [][]byte) split {
	spaces := make([]int, len(names))
	for i, name := range names {
		spaces[i] = nginxSpaces[name]
	}
	return func(line []byte, columns [][]byte) Skip {
		line, ok := bytes.CutPrefix(line, literals[0])
		for i := 0; ok && i < len(names); {
			next := i + 1
			for next < len(names) && len(literals[next]) == 0 {
				next++
			}
			columns[i], line, ok = cutValue(line, literals[next], spaces[i])
			i = next
		}
		if !ok {
			return Malformed
		}
		return ""
	}
}

// cutValue ends a value at the literal that follows it, passing over an escaped
// quote, and over the spaces of a list or of the value's own.
func cutValue(line, literal []byte, spaces int) (value, rest []byte, found bool) {
	if len(literal) == 0 {
		return line, nil, true
	}
	for end := 0; ; end++ {
		i := bytes.Index(line[end:], literal)
		if i < 0 {
			return nil, nil, false
		}
		switch end += i; {
		case literal[0] == '"' && escaped(line[:end]):
		case string(literal) == " " && (end > 0 && line[end-1] == ',' || bytes.Count(line[:end], literal) < spaces):
		default:
			return line[:end], line[end+len(literal):], true
		}
	}
}
