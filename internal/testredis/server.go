// Package testredis starts real Redis servers on loopback, for tests and benchmarks.
package testredis

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/testenv"
)

// Server is one process, which is killed when the test ends.
type Server struct {
	Addr   string
	Client *redis.Client // for the test's own commands

	t       testing.TB
	args    []string
	process *exec.Cmd
}

// Start starts a server with the given lines of configuration. The program is
// redis-server, or what WEIR_TEST_REDIS names.
func Start(t testing.TB, config ...string) *Server {
	t.Helper()
	return start(t, nil, config)
}

func start(t testing.TB, flags, config []string) *Server {
	t.Helper()
	program := testenv.Program(t, cmp.Or(os.Getenv("WEIR_TEST_REDIS"), "redis-server"))
	dir := t.TempDir()
	addr := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	lines := append([]string{"bind 127.0.0.1", "port " + port, "dir " + dir, `save ""`}, config...)
	file := filepath.Join(dir, "redis.conf")
	if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := &Server{Addr: addr, t: t, args: append([]string{program, file}, flags...), Client: redis.NewClient(&redis.Options{Addr: addr})}
	t.Cleanup(func() {
		s.Kill()
		s.Client.Close()
	})
	s.Restart()
	return s
}

// URL is the server's address as a URL.
func (s *Server) URL() string { return "redis://" + s.Addr }

// Restart starts the server afresh, killing it first if it runs.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	s.process = exec.Command(s.args[0], s.args[1:]...)
	if err := s.process.Start(); err != nil {
		s.t.Fatal(err)
	}
	testenv.Listening(s.t, s.Addr)
}

// Kill ends the server at once.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
		s.process = nil
	}
}

// Freeze stops the process with its sockets open.
func (s *Server) Freeze() { s.signal("STOP") }

// Thaw lets a frozen server go on.
func (s *Server) Thaw() { s.signal("CONT") }

func (s *Server) signal(name string) {
	s.t.Helper()
	if err := exec.Command("sh", "-c", fmt.Sprint("kill -", name, " ", s.process.Process.Pid)).Run(); err != nil {
		s.t.Fatal(err)
	}
}

// Do runs a command that must succeed, and returns its reply as text.
func (s *Server) Do(words ...string) string {
	s.t.Helper()
	reply, err := s.Client.Do(context.Background(), asArguments(words)...).Result()
	if err != nil {
		s.t.Fatalf("%v: %v", words, err)
	}
	return fmt.Sprint(reply)
}

func asArguments(words []string) []any {
	args := make([]any, len(words))
	for i, word := range words {
		args[i] = word
	}
	return args
}

// StartWithTLS starts a server with an address for plain text and one for TLS. The
// certificate is its own, and the authority for those of clients.
func StartWithTLS(t testing.TB, c testenv.Certificate, wantsClientCertificate bool) (plain, secure string) {
	t.Helper()
	secure = testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(secure)
	config := []string{"tls-port " + port, "tls-cert-file " + c.File, "tls-key-file " + c.KeyFile, "tls-ca-cert-file " + c.File}
	if !wantsClientCertificate {
		config = append(config, "tls-auth-clients no")
	}
	return Start(t, config...).Addr, secure
}
