package accesslog

// The columns of an AWS load balancer's log.
const (
	albTime = iota
	albClient
	albStatus
	albReceived
	albSent
	albMethod
	albPath
	albHost
	albAgent
)

var albColumns = []string{"time", "client", "status", "received_bytes", "sent_bytes", "method", "path", "host", "user_agent"}

// splitALB reads
//
//	type time balancer client target 3×duration status status received sent "request" "agent" … arrival …
//
// The second field is when the response left, so the 22nd, when the request came,
// is used where there is one. A classic balancer writes neither it nor the type.
func splitALB([]bool) split {
	return func(line []byte, columns [][]byte) Skip {
		words := scanner{line}
		skip := func(n int) {
			for range n {
				words.next()
			}
		}
		if len(line) > 0 && !isDigit(line[0]) {
			skip(1)
		}
		columns[albTime], _, columns[albClient] = words.next(), words.next(), withoutPort(words.next())
		skip(4)
		columns[albStatus], _, columns[albReceived], columns[albSent] = words.next(), words.next(), words.next(), words.next()
		if !words.atQuote() || !isNumber(columns[albSent]) {
			return Malformed
		}
		columns[albMethod], columns[albPath] = splitRequest(words.next())
		columns[albHost], columns[albAgent] = columns[albPath], words.next() // the path is a whole URL
		skip(7)
		if arrival := words.next(); len(arrival) > 1 && arrival[len(arrival)-1] == 'Z' {
			columns[albTime] = arrival
		}
		return ""
	}
}
