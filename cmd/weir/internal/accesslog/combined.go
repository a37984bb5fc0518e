package accesslog

import (
	"bytes"
	"slices"
)

// The columns of the common and combined formats of Apache and nginx.
const (
	combinedClient = iota
	combinedHost
	combinedUser
	combinedTime
	combinedMethod
	combinedPath
	combinedStatus
	combinedBytes
	combinedReferer
	combinedAgent
	combinedForwarded
)

var combinedColumns = []string{"client", "host", "user", "time", "method", "path", "status", "bytes", "referer", "user_agent", "x_forwarded_for"}

// splitCombined reads
//
//	vhost client ident user [time] "method path protocol" status bytes "referer" "agent" "forwarded-for"
//
// The vhost is optional, and the client may be a list. A line may stop anywhere after its request has begun: it was a request still.
func splitCombined(needed []bool) split {
	more := slices.Contains(needed[combinedMethod:], true)
	return func(line []byte, columns [][]byte) Skip {
		before, stamp, rest, ok := cutStamp(line)
		if !ok {
			return Malformed
		}
		before, columns[combinedUser], _ = cutLastWord(before)
		client, ident, ok := cutLastWord(before)
		if len(ident) != 1 || ident[0] != '-' { // an ident, or a user name with spaces
			if first, _, spaced := bytes.Cut(before, []byte(" - ")); spaced {
				client, columns[combinedUser] = first, line[len(first)+len(" - "):len(before)+1+len(columns[combinedUser])]
			}
		}
		if !ok || len(client) == 0 {
			return Malformed
		}
		columns[combinedClient], columns[combinedTime], columns[combinedHost] = client, stamp, nil
		var forwarded []byte
		if prefix, peer, found := cutLastWord(client); found && !bytes.HasSuffix(prefix, []byte{','}) {
			if columns[combinedClient] = peer; bytes.ContainsAny(prefix, `,"`) {
				forwarded = bytes.Trim(prefix, `"`)
			} else if !addressLike(peer) && addressLike(prefix) { // a host was added after the client, or after the user
				if columns[combinedClient] = prefix; string(peer) != "-" {
					columns[combinedHost] = peer
				}
			} else if bytes.IndexByte(prefix, ' ') < 0 { // more words are from syslog or a container's runtime
				columns[combinedHost] = prefix
			}
		}
		if more {
			words := scanner{rest}
			columns[combinedMethod], columns[combinedPath] = splitRequest(words.next())
			for i := combinedStatus; i <= combinedAgent; i++ {
				columns[i] = words.next()
			}
			if forwarded == nil && words.atQuote() {
				forwarded = words.next()
			}
			columns[combinedForwarded] = forwarded
		}
		return ""
	}
}

func addressLike(word []byte) bool {
	return bytes.ContainsAny(word, ".:") && len(bytes.TrimLeft(word, "0123456789abcdef.:")) == 0
}

// cutStamp finds the first `[time] "`, and returns what stands before, in and after it.
func cutStamp(line []byte) (before, stamp, rest []byte, ok bool) {
	for end := 0; ; {
		i := bytes.IndexByte(line[end:], ']')
		if end += i + 1; i < 0 || end+2 > len(line) {
			return nil, nil, nil, false
		}
		if line[end] != ' ' || line[end+1] != '"' {
			continue
		}
		start := end - len("[02/Jan/2006:15:04:05 -0700]")
		if start < 0 || line[start] != '[' {
			start = bytes.LastIndexByte(line[:end], '[')
		}
		if start < 0 {
			return nil, nil, nil, false
		}
		return line[:max(start-1, 0)], line[start+1 : end-1], line[end+1:], true
	}
}
