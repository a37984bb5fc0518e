package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/weir-go/weir/cmd/weir/internal/audit"
)

// stdinName stands for standard input among the names of files.
const stdinName = "-"

// inputs are the logs to audit.
type inputs struct {
	names     []string
	bySize    map[int64][]fs.FileInfo // so that a file is compared with few others
	bytes     int64
	hasStream bool // some input is not a regular file, so bytes is not the total

	bar *progressbar.ProgressBar // nil unless progress is shown
}

// findInputs finds the logs that the arguments name. It takes each file once, and refuses to let
// the page be written over a log.
func findInputs(patterns []string, page string) (*inputs, error) {
	if len(patterns) == 0 {
		if isTerminal(os.Stdin) {
			return nil, errors.New("no log given; name a file, or pipe one in")
		}
		patterns = []string{stdinName}
	}
	if mayBeLog(page) {
		return nil, fmt.Errorf("--html would overwrite %s; name a new file, or one that ends in .html", page)
	}
	in := &inputs{bySize: map[int64][]fs.FileInfo{}}
	for _, pattern := range patterns {
		for _, name := range expandPattern(pattern) {
			if err := in.add(name); err != nil {
				return nil, err
			}
		}
	}
	return in, nil
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// mayBeLog reports whether a file has content, and is not named as a page is.
func mayBeLog(name string) bool {
	info, err := os.Stat(name)
	if err != nil || info.Size() == 0 {
		return false
	}
	extension := filepath.Ext(name)
	return extension != ".html" && extension != ".htm"
}

// expandPattern is for patterns that no shell has expanded. A file with the very name comes first.
func expandPattern(pattern string) []string {
	if _, err := os.Stat(pattern); err == nil {
		return []string{pattern}
	}
	names, _ := filepath.Glob(pattern)
	if len(names) == 0 {
		return []string{pattern} // It will be reported as a file that is missing.
	}
	return names
}

// add does nothing for a file that has been added, under this name or another.
func (in *inputs) add(name string) error {
	info, err := statInput(name)
	if err != nil {
		return fmt.Errorf("%s: %w; check the path and its permissions", name, errors.Unwrap(err))
	}
	if info.IsDir() {
		return fmt.Errorf("%s is a folder; name the logs in it, such as %s", name, filepath.Join(name, "*"))
	}
	sameSize := in.bySize[info.Size()]
	if slices.ContainsFunc(sameSize, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return nil
	}
	in.bySize[info.Size()] = append(sameSize, info)
	in.names = append(in.names, name)
	in.bytes += info.Size()
	if !info.Mode().IsRegular() {
		in.hasStream = true
	}
	return nil
}

func statInput(name string) (fs.FileInfo, error) {
	if name == stdinName {
		return os.Stdin.Stat()
	}
	return os.Stat(name)
}

func openInput(name string) (*os.File, error) {
	if name == stdinName {
		return os.Stdin, nil
	}
	return os.Open(name)
}

// forAudit returns inputs that are opened only when their turn comes.
func (in *inputs) forAudit() []audit.Input {
	var all []audit.Input
	for _, name := range in.names {
		input := audit.Input{Name: name, Open: func() (io.ReadCloser, error) { return in.open(name) }}
		if name == stdinName {
			input.Name = "stdin"
		}
		all = append(all, input)
	}
	return all
}

func (in *inputs) open(name string) (io.ReadCloser, error) {
	file, err := openInput(name)
	if err != nil {
		// The audit names the file, so the error does not.
		return nil, fmt.Errorf("%w; check its permissions", errors.Unwrap(err))
	}
	if in.bar == nil {
		return file, nil
	}
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(file, in.bar), file}, nil
}

// showProgress starts a progress bar, if there is a terminal and the logs may be large.
func (in *inputs) showProgress() {
	const (
		large        = 64 << 20
		unknownTotal = -1
	)
	mayBeLarge := in.hasStream || in.bytes > large
	if !mayBeLarge || !isTerminal(os.Stderr) {
		return
	}
	// One byte more than the logs have keeps the bar up while they are replayed.
	total := in.bytes + 1
	if in.hasStream {
		total = unknownTotal
	}
	in.bar = progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionSetDescription("auditing"))
}

func (in *inputs) hideProgress() {
	if in.bar != nil {
		_ = in.bar.Finish()
	}
}
