package accesslog

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// mostColumns and deepest bound what a log can make of its own head.
	mostColumns = 2000
	deepest     = 6
)

// jsonLog has a column for each value in the objects of the head, named by its path.
type jsonLog struct {
	layout
	paths [][]string
	known map[string]bool

	caddy, envoy bool
	client, path int // or -1
}

// jsonObject cuts off what a container's runtime or syslog has put before the object.
func jsonObject(line []byte) (string, bool) {
	start := bytes.IndexByte(line, '{')
	if start < 0 || line[len(line)-1] != '}' {
		return "", false
	}
	return string(line[start:]), true
}

func jsonLayout(head []byte, options Options) *layout {
	l := &jsonLog{known: map[string]bool{}}
	var objects []string
	for line := range bytes.Lines(head) {
		if object, ok := jsonObject(bytes.TrimSpace(line)); ok && strings.Contains(object, `":`) {
			l.caddy, objects = l.caddy || isCaddyAccess(object), append(objects, object)
			l.discover(nil, gjson.Parse(object))
		}
	}
	if len(l.columns) == 0 {
		return nil
	}
	l.client, l.path = l.column(Field{Role: Client}, options), l.column(Field{Role: Path}, options)
	l.envoy = l.path >= 0 && slices.Contains(l.folded, "downstreamremoteaddress")
	l.hideStrayTimes(objects)
	if l.named, l.splitter = true, l.split; l.caddy { // it logs every header
		l.header = func(name string) { l.add([]string{"request", "headers", name}) }
		l.header("X-Forwarded-For")
	}
	return &l.layout
}

// hideStrayTimes takes the usual name from each time that the log's other messages
// have, and its requests do not.
func (l *jsonLog) hideStrayTimes(objects []string) {
	const enough = 20
	var requests []gjson.Result
	for i := 0; i < len(objects) && len(requests) < enough; i++ {
		if object := gjson.Parse(objects[i]); l.has(object, l.client) || l.has(object, l.path) {
			requests = append(requests, object)
		}
	}
	for column, name := range l.foldedNames() {
		if len(requests) > 0 && slices.Contains(usualNames[Time], name) &&
			!slices.ContainsFunc(requests, func(object gjson.Result) bool { return l.has(object, column) }) {
			l.folded[column] = ""
		}
	}
}

func (l *jsonLog) has(object gjson.Result, column int) bool {
	if column < 0 {
		return false
	}
	for _, key := range l.paths[column] {
		object = object.Get(gjson.Escape(key))
	}
	return object.Exists()
}

func isCaddyAccess(object string) bool {
	return strings.HasPrefix(gjson.Get(object, "logger").Str, "http.log.access")
}

func (l *jsonLog) discover(path []string, object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		if !value.IsObject() {
			l.add(append(path, key.Str))
		} else if len(path) < deepest {
			l.discover(append(path, key.Str), value)
		}
		return len(l.columns) < mostColumns
	})
}

func (l *jsonLog) add(path []string) {
	if name := strings.Join(path, "."); !l.known[name] {
		l.known[name], l.columns, l.paths = true, append(l.columns, name), append(l.paths, slices.Clone(path))
	}
}

// wanted is a tree of the keys that lead to needed columns.
type wanted struct {
	key      string
	column   int
	children []*wanted
}

func (w *wanted) add(path []string, column int) {
	if len(path) == 0 {
		w.column = column
		return
	}
	i := slices.IndexFunc(w.children, func(c *wanted) bool { return c.key == path[0] })
	if i < 0 {
		i, w.children = len(w.children), append(w.children, &wanted{key: path[0], column: -1})
	}
	w.children[i].add(path[1:], column)
}

// fill reads an object once, and only as far as its last wanted key.
func (w *wanted) fill(object gjson.Result, columns [][]byte) {
	left := len(w.children)
	object.ForEach(func(key, value gjson.Result) bool {
		for _, c := range w.children {
			if c.key != key.Str {
				continue
			}
			if left--; value.IsObject() {
				c.fill(value, columns)
			} else if c.column >= 0 {
				columns[c.column] = appendValue(columns[c.column][:0], value)
			}
		}
		return left > 0
	})
}

// appendValue keeps a number's digits as written, and joins a list as headers are joined.
func appendValue(b []byte, value gjson.Result) []byte {
	switch {
	case value.Type == gjson.String:
		return append(b, value.Str...)
	case value.Type == gjson.Null:
		return b
	case !value.IsArray():
		return append(b, value.Raw...)
	}
	for i, item := range value.Array() {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = append(b, item.String()...)
	}
	return b
}

func (l *jsonLog) split(needed []bool) split {
	var root, paths wanted
	var filled []int
	for column, path := range l.paths {
		if needed[column] || column == l.client {
			root.add(path, column)
			filled = append(filled, column)
		}
	}
	if l.path >= 0 {
		paths.add(l.paths[l.path], l.path)
		filled = append(filled, l.path)
	}
	return func(line []byte, columns [][]byte) Skip {
		text, ok := jsonObject(line)
		if !ok {
			return Malformed
		} else if l.caddy && !isCaddyAccess(text) { // an error has the request too, and would count twice
			return NoRequest
		}
		for _, column := range filled {
			columns[column] = columns[column][:0]
		}
		object := gjson.Parse(text)
		root.fill(object, columns)
		// A server's other messages have neither a client nor a path, and Envoy's TCP entries no path.
		if l.envoy || l.client >= 0 && l.path >= 0 && len(columns[l.client]) == 0 {
			if paths.fill(object, columns); len(columns[l.path]) == 0 || l.envoy && string(columns[l.path]) == "-" {
				return NoRequest
			}
		}
		return ""
	}
}
