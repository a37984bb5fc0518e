package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weir-go/weir/internal/testenv"
)

// process is a program that a test has started, and stops when it ends.
type process struct {
	*exec.Cmd
	t           *testing.T
	logFile     string
	addr, admin string
}

func start(t *testing.T, addr string, env []string, name string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.Command(name, args...), t: t, addr: addr, logFile: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.logFile)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	home := t.TempDir()
	p.Stdout, p.Stderr = log, log
	p.Env = append(append(os.Environ(), "HOME="+home, "XDG_STATE_HOME=", "XDG_DATA_HOME=", "XDG_CONFIG_HOME=", "GORACE=atexit_sleep_ms=0"), env...)
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = p.stop(syscall.SIGTERM); t.Failed() || strings.Contains(p.log(), "DATA RACE") {
			t.Errorf("%s said:\n%s", name, p.log())
		}
	})
	testenv.Listening(t, addr)
	return p
}

// startWeir runs weir serve or weir proxy on free ports, or on those of an earlier run.
func startWeir(t *testing.T, earlier *process, env []string, args ...string) *process {
	t.Helper()
	if earlier == nil {
		earlier = &process{addr: testenv.FreeAddr(t), admin: testenv.FreeAddr(t)}
	}
	p := start(t, earlier.admin, env, "weir", append(args, "--listen", earlier.addr, "--admin-listen", earlier.admin)...)
	p.addr, p.admin = earlier.addr, earlier.admin
	return p
}

func (p *process) stop(signal os.Signal) error {
	_ = p.Process.Signal(signal)
	return p.Wait()
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(t.TempDir(), name)
	}
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return name
}

// answer is a response as text: its status, its headers and its body.
type answer struct {
	t    *testing.T
	text string
}

// send makes a GET or, with a body, a POST. Headers are "Name: value".
func send(t *testing.T, url, body string, headers ...string) answer {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, _ := http.NewRequest(method, "http://"+url, strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Add(name, value); name == "Host" {
			request.Host = value
		}
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var text strings.Builder
	fmt.Fprintf(&text, "status %d\n", response.StatusCode)
	_ = response.Header.Write(&text)
	_, _ = io.Copy(&text, response.Body)
	return answer{t, text.String()}
}

// has wants each text, or its absence if it starts with "!".
func (a answer) has(texts ...string) answer {
	a.t.Helper()
	for _, text := range texts {
		if absent, negated := strings.CutPrefix(text, "!"); strings.Contains(a.text, absent) == negated {
			a.t.Errorf("want %q in:\n%.3000s", text, a.text)
		}
	}
	return a
}

func (a answer) between(before, after string) string {
	_, rest, _ := strings.Cut(a.text, before)
	text, _, _ := strings.Cut(rest, after)
	return text
}
