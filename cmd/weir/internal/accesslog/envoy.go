package accesslog

import "bytes"

// The columns of Envoy's default format, and of Istio's, which alone has a client.
const (
	envoyTime = iota
	envoyMethod
	envoyPath
	envoyStatus
	envoyForwarded
	envoyAgent
	envoyHost
	envoyClient
)

var envoyColumns = []string{"time", "method", "path", "status", "x_forwarded_for", "user_agent", "host", "client"}

// splitEnvoy reads
//
//	[time] "request" status flags … received sent duration upstream-time "forwarded-for" "agent" "id" "authority" "upstream" …
//
// Istio has more fields at both ellipses, with the client third from the end.
func splitEnvoy([]bool) split {
	return func(line []byte, columns [][]byte) Skip {
		before, stamp, rest, ok := cutStamp(line)
		if !ok || len(stamp) < 11 || stamp[10] != 'T' || bytes.Contains(before, []byte(" - ")) {
			if bytes.Contains(line, []byte("][")) || bytes.IndexByte(line, '\t') > 0 { // Envoy's own messages, and Istio's
				return NoRequest
			}
			return Malformed
		}
		words := scanner{rest}
		columns[envoyTime] = stamp
		if columns[envoyMethod], columns[envoyPath] = splitRequest(words.next()); string(columns[envoyMethod]) == "-" {
			return NoRequest // a TCP connection
		}
		columns[envoyStatus] = words.next()
		var recent [4][]byte
		for !words.atQuote() || !isNumber(recent[0]) || !isNumber(recent[1]) {
			if len(words.rest) == 0 {
				return Malformed
			}
			recent = [4][]byte{recent[1], recent[2], recent[3], words.next()}
		}
		columns[envoyForwarded], columns[envoyAgent], _ = words.next(), words.next(), words.next()
		columns[envoyHost], _, columns[envoyClient] = words.next(), words.next(), nil
		if bytes.Count(words.rest, []byte{' '}) >= 5 && !words.atQuote() {
			tail, _, _ := cutLastWord(words.rest)
			tail, _, _ = cutLastWord(tail)
			_, columns[envoyClient], _ = cutLastWord(tail)
		}
		return ""
	}
}

func isNumber(word []byte) bool {
	for _, c := range word {
		if !isDigit(c) {
			return false
		}
	}
	return len(word) > 0
}
