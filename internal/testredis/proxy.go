package testredis

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Proxy is a mock of one address in front of real shards. It splits MGET, sends any
// other command to the shard of its first key, and knows no HELLO, CLIENT or CLUSTER.
// So far that is Envoy's Redis proxy, as its documentation describes it.
type Proxy struct {
	Addr string

	// Strict has it honour hash tags, and refuse a script whose keys have different ones,
	// as Redis Software and Azure Managed Redis do.
	Strict atomic.Bool
	// DropsHello has it close a connection that sends HELLO, as twemproxy does.
	DropsHello atomic.Bool
	// ScriptError, if set, is its answer to every script.
	ScriptError atomic.Pointer[string]

	shards []*redis.Client
}

// StartProxy listens on loopback until the test ends.
func StartProxy(t testing.TB, shards ...*Server) *Proxy {
	p := new(Proxy)
	for _, shard := range shards {
		client := redis.NewClient(&redis.Options{Addr: shard.Addr, Protocol: 2, MaxRetries: -1, DialerRetries: 1})
		t.Cleanup(func() { client.Close() })
		p.shards = append(p.shards, client)
	}
	p.Addr = serve(t, p.answer)
	return p
}

// URL is the proxy's address as a URL.
func (p *Proxy) URL() string { return "redis://" + p.Addr }

func (p *Proxy) answer(conn net.Conn) {
	in := bufio.NewReader(conn)
	out := bufio.NewWriter(conn)
	for {
		words, err := readCommand(in)
		if err != nil {
			return
		}
		name := strings.ToLower(words[0])
		if name == "hello" && p.DropsHello.Load() {
			return
		}
		writeReply(out, p.run(name, words))
		if in.Buffered() > 0 { // the replies to a pipeline go out together
			continue
		}
		if err := out.Flush(); err != nil {
			return
		}
	}
}

// run returns the reply, which may be an error.
func (p *Proxy) run(name string, words []string) any {
	switch name {
	case "ping":
		return status("PONG")
	case "mget":
		var values []any
		for _, key := range words[1:] {
			values = append(values, p.forward(key, "get", key))
		}
		return values
	case "zrem":
		return p.forward(words[1], words...)
	case "eval", "evalsha":
		return p.runScript(words)
	}
	return fmt.Errorf("ERR unknown command '%s'", name)
}

func (p *Proxy) runScript(words []string) any {
	if text := p.ScriptError.Load(); text != nil {
		return errors.New(*text)
	}
	count, _ := strconv.Atoi(words[2])
	if count == 0 {
		return errors.New("ERR Lua scripts without any input keys are not supported")
	}
	keys := words[3 : 3+count]
	for _, key := range keys {
		if p.Strict.Load() && hashTag(key) != hashTag(keys[0]) {
			return errors.New("ERR CROSSSLOT Keys in request don't hash to the same slot")
		}
	}
	return p.forward(keys[0], words...)
}

func hashTag(key string) string {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
		return tag
	}
	return key
}

func (p *Proxy) forward(key string, words ...string) any {
	if p.Strict.Load() {
		key = hashTag(key)
	}
	shard := p.shards[int(crc32.ChecksumIEEE([]byte(key)))%len(p.shards)]
	reply, err := shard.Do(context.Background(), asArguments(words)...).Result()
	_, fromRedis := errors.AsType[redis.Error](err)
	switch {
	case errors.Is(err, redis.Nil):
		return nil
	case fromRedis:
		return err
	case err != nil:
		return errors.New("upstream failure")
	}
	return reply
}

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

type status string

func writeReply(out io.Writer, reply any) {
	switch reply := reply.(type) {
	case nil:
		fmt.Fprint(out, "$-1\r\n")
	case error:
		fmt.Fprintf(out, "-%v\r\n", reply)
	case status:
		fmt.Fprintf(out, "+%s\r\n", reply)
	case int64:
		fmt.Fprintf(out, ":%d\r\n", reply)
	case string:
		fmt.Fprintf(out, "$%d\r\n%s\r\n", len(reply), reply)
	case []any:
		fmt.Fprintf(out, "*%d\r\n", len(reply))
		for _, element := range reply {
			writeReply(out, element)
		}
	}
}
