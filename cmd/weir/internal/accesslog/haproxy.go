package accesslog

import (
	"bytes"
	"slices"
)

// haproxyFormat is HAProxy's HTTP and TCP formats.
var haproxyFormat = format{
	name: "haproxy",
	layout: fixedColumns{
		names:       haproxyColumns,
		optional:    []int{haproxyStatus, haproxyMethod, haproxyPath},
		newSplitter: newHAProxySplitter,
	}.layout,
}

const (
	haproxyTime = iota
	haproxyClient
	haproxyFrontend
	haproxyDuration
	haproxyStatus
	haproxyBytes
	haproxyMethod
	haproxyPath
	haproxyFirstCapture
)

var haproxyColumns = []string{
	haproxyTime:         "time",
	haproxyClient:       "client",
	haproxyFrontend:     "frontend",
	haproxyDuration:     "duration_ms",
	haproxyStatus:       "status",
	haproxyBytes:        "bytes",
	haproxyMethod:       "method",
	haproxyPath:         "path",
	haproxyFirstCapture: "capture1", "capture2", "capture3", "capture4",
}

// newHAProxySplitter returns a splitter that reads
//
//	syslog-prefix client [time] frontend backend/server timers status bytes … {request|captures} {response|captures} "request"
func newHAProxySplitter(needed []bool) splitter {
	needsOutcome := slices.Contains(needed[haproxyDuration:haproxyMethod], true)
	needsRest := slices.Contains(needed[haproxyMethod:], true)
	return func(line []byte, columns [][]byte) Skip {
		before, time, rest, ok := cutHAProxyTime(line)
		if !ok {
			if isHAProxyMessage(line) {
				return NoRequest
			}
			return Malformed
		}
		_, client, _ := cutLastWord(before)
		columns[haproxyClient] = withoutPort(client)
		columns[haproxyTime] = time

		words := scanner{rest}
		columns[haproxyFrontend] = bytes.TrimSuffix(words.next(), []byte{'~'}) // The tilde marks TLS.
		words.skip(1)
		timers := words.next()
		if bytes.Count(timers, []byte{'/'}) < 2 {
			return NoRequest // A failed handshake, for one, has no timers.
		}
		if needsOutcome {
			splitHAProxyOutcome(timers, words, columns)
		}
		if needsRest {
			splitHAProxyRequest(words.rest, columns)
		}
		return notSkipped
	}
}

// splitHAProxyOutcome reads the last timer, which is the total, and the words that follow. The TCP
// format has three timers, and no status. A plus marks a figure that was logged before the end.
func splitHAProxyOutcome(timers []byte, words scanner, columns [][]byte) {
	total := timers[bytes.LastIndexByte(timers, '/')+1:]
	columns[haproxyDuration] = bytes.TrimPrefix(total, []byte{'+'})
	columns[haproxyStatus] = nil
	if bytes.Count(timers, []byte{'/'}) > 2 {
		columns[haproxyStatus] = words.next()
	}
	columns[haproxyBytes] = bytes.TrimPrefix(words.next(), []byte{'+'})
}

// cutHAProxyTime finds the first brackets that hold a time. Syslog's prefix may have others.
func cutHAProxyTime(line []byte) (before, time, rest []byte, ok bool) {
	const (
		opening   = " ["
		timeBytes = len("06/Feb/2009:12:14:14.655")
	)
	rest = line
	for {
		_, rest, ok = bytes.Cut(rest, []byte(opening))
		if !ok {
			return nil, nil, nil, false
		}
		if len(rest) > timeBytes && rest[timeBytes] == ']' && rest[2] == '/' {
			before = line[:len(line)-len(rest)-len(opening)]
			return before, rest[:timeBytes], rest[timeBytes+1:], true
		}
	}
}

// isHAProxyMessage recognises a line about something else, such as a server going down.
func isHAProxyMessage(line []byte) bool {
	return bytes.Contains(line, []byte("haproxy[")) || bytes.HasPrefix(line, []byte("["))
}

// splitHAProxyRequest reads the request and its captured headers. It can cut at any quote or
// brace, because HAProxy writes those within a value as #XX.
func splitHAProxyRequest(text []byte, columns [][]byte) {
	beforeRequest, request, _ := bytes.Cut(text, []byte(` "`))
	request, _, _ = bytes.Cut(request, []byte{'"'})
	columns[haproxyMethod], columns[haproxyPath] = splitRequest(request)

	_, captures, _ := bytes.Cut(beforeRequest, []byte{'{'})
	captures, _, _ = bytes.Cut(captures, []byte{'}'})
	for column := haproxyFirstCapture; column < len(columns); column++ {
		columns[column], captures, _ = bytes.Cut(captures, []byte{'|'})
	}
}
