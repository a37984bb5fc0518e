package accesslog

import (
	"bytes"
	"slices"
)

// The columns of HAProxy's HTTP and TCP formats.
const (
	haproxyTime = iota
	haproxyClient
	haproxyFrontend
	haproxyMethod
	haproxyPath
	haproxyCaptures
)

var haproxyColumns = []string{"time", "client", "frontend", "method", "path", "capture1", "capture2", "capture3", "capture4"}

// splitHAProxy reads
//
//	syslog-prefix client [time] frontend backend/server timers … {request|captures} {response|captures} "request"
func splitHAProxy(needed []bool) split {
	more := slices.Contains(needed[haproxyMethod:], true)
	return func(line []byte, columns [][]byte) Skip {
		const stampBytes = len("06/Feb/2009:12:14:14.655")
		_, rest, found := bytes.Cut(line, []byte(" ["))
		for found && (len(rest) <= stampBytes || rest[stampBytes] != ']' || rest[2] != '/') { // syslog has brackets too
			_, rest, found = bytes.Cut(rest, []byte(" ["))
		}
		if !found {
			if bytes.Contains(line, []byte("haproxy[")) || bytes.HasPrefix(line, []byte("[")) { // such as a server going down
				return NoRequest
			}
			return Malformed
		}
		_, client, _ := cutLastWord(line[:len(line)-len(rest)-len(" [")])
		columns[haproxyClient] = withoutPort(client)
		words := scanner{rest[stampBytes+1:]}
		columns[haproxyTime], columns[haproxyFrontend] = rest[:stampBytes], bytes.TrimSuffix(words.next(), []byte{'~'})
		if words.next(); bytes.Count(words.next(), []byte{'/'}) < 2 { // no timers: a failed handshake, say
			return NoRequest
		}
		if more {
			// A quote or a brace within a capture or a request is written as #XX.
			middle, request, _ := bytes.Cut(words.rest, []byte(` "`))
			request, _, _ = bytes.Cut(request, []byte{'"'})
			columns[haproxyMethod], columns[haproxyPath] = splitRequest(request)
			_, captures, _ := bytes.Cut(middle, []byte{'{'})
			captures, _, _ = bytes.Cut(captures, []byte{'}'})
			for i := haproxyCaptures; i < len(columns); i++ {
				columns[i], captures, _ = bytes.Cut(captures, []byte{'|'})
			}
		}
		return ""
	}
}
