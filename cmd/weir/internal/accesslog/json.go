package accesslog

import (
	"bytes"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// jsonFormat has an object on each line.
var jsonFormat = format{
	name:    "json",
	aliases: []string{"jsonl", "caddy", "traefik-json", "envoy-json", "cloudflare", "gcp"},
	layout:  jsonLayout,
}

// deepestObject bounds the nesting in which columns are looked for.
const deepestObject = 6

// jsonLog has a column for each value in the objects of the head. A column is named by the keys
// that lead to it, such as request.uri.
type jsonLog struct {
	layout
	keys  [][]string      // in step with the columns
	known map[string]bool // the names of the columns

	// These tell requests from a server's other messages.
	isCaddy, isEnvoy bool
	client, path     int
}

func jsonLayout(head []byte, options Options) *layout {
	objects := jsonObjects(head)
	l := &jsonLog{known: map[string]bool{}}
	for _, object := range objects {
		l.discoverColumns(nil, gjson.Parse(object))
	}
	if len(l.columns) == 0 {
		return nil
	}
	l.namesItsColumns = true
	l.newSplitter = l.newJSONSplitter
	l.client = l.column(Field{Role: Client}, options)
	l.path = l.column(Field{Role: Path}, options)
	l.isEnvoy = l.path != noColumn && l.firstOf("downstreamremoteaddress") != noColumn
	l.isCaddy = slices.ContainsFunc(objects, isCaddyAccess)
	l.hideStrayTimes(objects)
	if l.isCaddy {
		// Caddy logs every header, so one that the head lacks may still come later.
		l.addHeader = func(name string) { l.addColumn([]string{"request", "headers", name}) }
		l.addHeader("X-Forwarded-For")
	}
	return &l.layout
}

// jsonObjects returns those objects of the head that have a key.
func jsonObjects(head []byte) []string {
	var objects []string
	for line := range bytes.Lines(head) {
		object, ok := jsonObject(bytes.TrimSpace(line))
		if ok && strings.Contains(object, `":`) {
			objects = append(objects, object)
		}
	}
	return objects
}

// jsonObject cuts off what a container's runtime or syslog has put before the object.
func jsonObject(line []byte) (object string, ok bool) {
	start := bytes.IndexByte(line, '{')
	if start < 0 || line[len(line)-1] != '}' {
		return "", false
	}
	return string(line[start:]), true
}

func isCaddyAccess(object string) bool {
	return strings.HasPrefix(gjson.Get(object, "logger").Str, "http.log.access")
}

// discoverColumns adds the values of an object, to which parents lead.
func (l *jsonLog) discoverColumns(parents []string, object gjson.Result) {
	object.ForEach(func(key, value gjson.Result) bool {
		keys := append(parents, key.Str)
		switch {
		case !value.IsObject():
			l.addColumn(keys)
		case len(parents) < deepestObject:
			l.discoverColumns(keys, value)
		}
		return len(l.columns) < mostColumns
	})
}

func (l *jsonLog) addColumn(keys []string) {
	name := strings.Join(keys, ".")
	if l.known[name] {
		return
	}
	l.known[name] = true
	l.columns = append(l.columns, name)
	l.keys = append(l.keys, slices.Clone(keys))
}

// hideStrayTimes keeps a column from being found as the time if only the server's other messages
// have it. It can still be asked for by its exact name.
func (l *jsonLog) hideStrayTimes(objects []string) {
	requests := l.sampleRequests(objects)
	if len(requests) == 0 {
		return
	}
	for column, name := range l.foldedNames() {
		if !slices.Contains(usualNames[Time], name) {
			continue
		}
		if !slices.ContainsFunc(requests, func(request gjson.Result) bool { return l.has(request, column) }) {
			l.folded[column] = ""
		}
	}
}

// sampleRequests returns the first few objects that have a client or a path.
func (l *jsonLog) sampleRequests(objects []string) []gjson.Result {
	const enough = 20
	var requests []gjson.Result
	for _, text := range objects {
		object := gjson.Parse(text)
		if l.has(object, l.client) || l.has(object, l.path) {
			requests = append(requests, object)
		}
		if len(requests) == enough {
			break
		}
	}
	return requests
}

func (l *jsonLog) has(object gjson.Result, column int) bool {
	if column == noColumn {
		return false
	}
	for _, key := range l.keys[column] {
		object = object.Get(gjson.Escape(key))
	}
	return object.Exists()
}
