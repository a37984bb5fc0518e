package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"time"
)

const (
	anyPort = "127.0.0.1:0"

	// coresVariable tells a pinned process how many cores the machine has.
	coresVariable = "OVERLOAD_CORES"

	longestLife = 2*longestSpell + time.Minute

	proxyRules = `shed:
  priorities:
  - {match: {path: ` + highPath + `}, priority: high}
`
)

// launcher starts servers and proxies. Where it can, it gives a server the first core, and keeps
// this process and the proxies off it.
type launcher struct {
	self, weir, rules string // paths
	pins              bool
}

// newLauncher builds the weir command in a folder.
func newLauncher(ctx context.Context, dir string) (*launcher, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	l := &launcher{self: self, weir: filepath.Join(dir, "weir"), rules: filepath.Join(dir, "rules.yaml")}
	if output, err := exec.CommandContext(ctx, "go", "build", "-C", "../cmd/weir", "-o", l.weir).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building weir: %w: %s", err, output)
	}
	if err := os.WriteFile(l.rules, []byte(proxyRules), 0o600); err != nil {
		return nil, err
	}
	otherCores := fmt.Sprintf("1-%d", runtime.NumCPU()-1)
	err = exec.CommandContext(ctx, "taskset", "--all-tasks", "--cpu-list", "--pid", otherCores, strconv.Itoa(os.Getpid())).Run()
	if err != nil {
		log.Printf("the server will have no core of its own: taskset: %v", err)
	}
	l.pins = err == nil
	return l, nil
}

func (l *launcher) startServer(ctx context.Context, work, limiter string) (*process, error) {
	command := []string{l.self, serveCommand, work, limiter}
	if l.pins {
		command = append([]string{"taskset", "--cpu-list", "0"}, command...)
	}
	return start(ctx, command, "GOMAXPROCS=1")
}

func (l *launcher) startProxy(ctx context.Context, upstream, limiter string) (*process, error) {
	if limiter == weirLimiter {
		return start(ctx, []string{l.weir, "proxy", "--shed", "--rules", l.rules, "--listen", anyPort, "--admin-listen", "none", "--upstream", upstream})
	}
	return start(ctx, []string{l.self, serveCommand, upstream, limiter})
}

type process struct {
	url  string
	stop func()
}

var listening = regexp.MustCompile(`listening\b.*?(127\.0\.0\.1:\d+)`)

// start returns once a process has said where it listens.
func start(ctx context.Context, command []string, env ...string) (*process, error) {
	ctx, kill := context.WithTimeout(ctx, longestLife)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Env = append(cmd.Env, fmt.Sprint(coresVariable, "=", runtime.NumCPU()))
	stop := func() {
		kill()
		_ = cmd.Wait() // it reports the kill
	}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stop()
		return nil, err
	}
	var said string
	lines := bufio.NewScanner(stderr)
	for lines.Scan() {
		said += lines.Text() + "\n"
		match := listening.FindStringSubmatch(lines.Text())
		if match != nil {
			go func() { _, _ = io.Copy(os.Stderr, stderr) }()
			return &process{url: "http://" + match[1], stop: stop}, nil
		}
	}
	stop()
	return nil, fmt.Errorf("%v ended before it listened: %s", command, said)
}
