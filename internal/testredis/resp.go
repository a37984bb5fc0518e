package testredis

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// This file has as much of Redis's protocol, RESP2, as the proxy needs.

func readCommand(in *bufio.Reader) ([]string, error) {
	var count int
	if _, err := fmt.Fscanf(in, "*%d\r\n", &count); err != nil {
		return nil, err
	}
	words := make([]string, count)
	for i := range words {
		var size int
		if _, err := fmt.Fscanf(in, "$%d\r\n", &size); err != nil {
			return nil, err
		}
		word := make([]byte, size+len("\r\n"))
		if _, err := io.ReadFull(in, word); err != nil {
			return nil, err
		}
		words[i] = string(word[:size])
	}
	return words, nil
}

// reply is a reply as it is written to a connection.
type reply string

const (
	pongReply reply = "+PONG\r\n"
	nilReply  reply = "$-1\r\n"
)

func errorReply(text string) reply { return reply("-" + text + "\r\n") }

func arrayReply(elements []reply) reply {
	var text strings.Builder
	fmt.Fprintf(&text, "*%d\r\n", len(elements))
	for _, element := range elements {
		text.WriteString(string(element))
	}
	return reply(text.String())
}

// encodeReply turns what go-redis has parsed back into a reply.
func encodeReply(value any) reply {
	switch value := value.(type) {
	case int64:
		return reply(fmt.Sprintf(":%d\r\n", value))
	case string:
		return reply(fmt.Sprintf("$%d\r\n%s\r\n", len(value), value))
	case []any:
		elements := make([]reply, len(value))
		for i := range value {
			elements[i] = encodeReply(value[i])
		}
		return arrayReply(elements)
	}
	return nilReply
}
