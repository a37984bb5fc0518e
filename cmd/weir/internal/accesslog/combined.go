package accesslog

import (
	"bytes"
	"slices"
)

// combinedFormat is the common and combined formats of Apache, and of the servers that copy them.
var combinedFormat = format{
	name:    "combined",
	aliases: []string{"common", "vhost", "apache", "nginx", "ingress-nginx", "traefik"},
	layout: fixedColumns{
		names:       combinedColumns,
		optional:    []int{combinedHost, combinedReferer, combinedAgent, combinedForwarded, combinedNginxDuration, combinedTraefikDuration, combinedApacheDuration},
		newSplitter: newCombinedSplitter,
	}.layout,
}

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
	combinedNginxDuration
	combinedTraefikDuration
	combinedApacheDuration
)

var combinedColumns = []string{
	combinedClient:    "client",
	combinedHost:      "host",
	combinedUser:      "user",
	combinedTime:      "time",
	combinedMethod:    "method",
	combinedPath:      "path",
	combinedStatus:    "status",
	combinedBytes:     "bytes",
	combinedReferer:   "referer",
	combinedAgent:     "user_agent",
	combinedForwarded: "x_forwarded_for",

	combinedNginxDuration:   "request_time",
	combinedTraefikDuration: "duration_ms",
	combinedApacheDuration:  "duration_us",
}

// newCombinedSplitter returns a splitter that reads
//
//	vhost client ident user [time] "method path protocol" status bytes "referer" "agent" "forwarded-for" … duration …
//
// The vhost is optional, and the client may be a list. A line that stops anywhere after its request
// has begun still counts, because there was a request.
func newCombinedSplitter(needed []bool) splitter {
	needsRest := slices.Contains(needed[combinedMethod:], true)
	needsDuration := slices.Contains(needed[combinedNginxDuration:], true)
	return func(line []byte, columns [][]byte) Skip {
		before, time, rest, ok := cutBracketedTime(line)
		if !ok {
			return Malformed
		}
		origin, user := cutUser(before)
		if len(origin) == 0 {
			return Malformed
		}
		client, host, forwarded := splitOrigin(origin)
		columns[combinedClient] = client
		columns[combinedHost] = host
		columns[combinedUser] = user
		columns[combinedTime] = time
		if !needsRest {
			return notSkipped
		}

		words := scanner{rest}
		columns[combinedMethod], columns[combinedPath] = splitRequest(words.next())
		columns[combinedStatus] = words.next()
		columns[combinedBytes] = words.next()
		if needsDuration {
			findCombinedDuration(words, columns)
		}
		columns[combinedReferer] = words.next()
		columns[combinedAgent] = words.next()
		if forwarded == nil && words.atQuote() {
			forwarded = words.next()
		}
		columns[combinedForwarded] = forwarded
		return notSkipped
	}
}

// findCombinedDuration looks among the words after the size. Its form shows which server wrote it:
// nginx writes 0.003, perhaps after a label, and Traefik 3ms. Apache's %D is a whole number, and is
// taken only if it is the one unquoted word.
func findCombinedDuration(words scanner, columns [][]byte) {
	clear(columns[combinedNginxDuration:])
	var last []byte
	unquoted := 0
	for len(words.rest) > 0 {
		isQuoted := words.atQuote()
		word := words.next()
		seconds := bytes.TrimPrefix(bytes.TrimPrefix(word, []byte("rt=")), []byte("request_time="))
		if isNginxSeconds(seconds) && !isQuoted {
			columns[combinedNginxDuration] = seconds
			return
		}
		if !isQuoted {
			last = word
			unquoted++
		}
	}
	milliseconds, hasUnit := bytes.CutSuffix(last, []byte("ms"))
	switch {
	case hasUnit && isNumber(milliseconds):
		columns[combinedTraefikDuration] = milliseconds
	case unquoted == 1 && isNumber(last):
		columns[combinedApacheDuration] = last
	}
}

func isNginxSeconds(word []byte) bool {
	whole, fraction, _ := bytes.Cut(word, []byte{'.'})
	return len(fraction) == 3 && isNumber(whole) && isNumber(fraction)
}

// cutUser takes the ident and the user off the text before the time. The origin is what stands
// before them, and is empty if there are too few words.
func cutUser(text []byte) (origin, user []byte) {
	beforeUser, user, _ := cutLastWord(text)
	origin, ident, _ := cutLastWord(beforeUser)
	if string(ident) == "-" {
		return origin, user
	}
	// Either there is a real ident, or the user's name has spaces and the dash comes earlier.
	const noIdent = " - "
	dash := bytes.Index(beforeUser, []byte(noIdent))
	if dash < 0 {
		return origin, user
	}
	return text[:dash], text[dash+len(noIdent):]
}

// splitOrigin finds the client among the words that stand before the ident.
func splitOrigin(origin []byte) (client, host, forwarded []byte) {
	// Nearly always there is one word, and a search forwards shows that sooner than cutLastWord.
	if bytes.IndexByte(origin, ' ') < 0 {
		return origin, nil, nil
	}
	prefix, last, _ := cutLastWord(origin)
	switch {
	case bytes.HasSuffix(prefix, []byte{','}):
		// The whole is one list of addresses.
		return origin, nil, nil
	case bytes.ContainsAny(prefix, `,"`):
		// A forwarded list stands before the peer.
		return last, nil, bytes.Trim(prefix, `"`)
	case !looksLikeAddress(last) && looksLikeAddress(prefix):
		// A host was added after the client. If it was added after the user instead, the word
		// here is the ident's dash.
		if string(last) == "-" {
			return prefix, nil, nil
		}
		return prefix, last, nil
	case bytes.IndexByte(prefix, ' ') < 0:
		// One word before the client is a vhost.
		return last, prefix, nil
	}
	// Several words before the client are from syslog or a container's runtime.
	return last, nil, nil
}

func looksLikeAddress(word []byte) bool {
	return bytes.ContainsAny(word, ".:") && len(bytes.TrimLeft(word, "0123456789abcdef.:")) == 0
}
