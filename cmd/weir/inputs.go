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

// inputs are the logs to audit. "-" is standard input.
type inputs struct {
	names []string
	bytes int64 // -1 if that is not known
}

// findInputs expands the patterns that no shell has. It refuses to count a file
// twice, and to let the page be written over a log.
func findInputs(patterns []string, page string) (in inputs, err error) {
	if len(patterns) == 0 {
		if term.IsTerminal(int(os.Stdin.Fd())) {
			return in, errors.New("no log given; name a file, or pipe one in")
		}
		patterns = []string{"-"}
	}
	pageInfo, _ := os.Stat(page)
	if pageInfo != nil && pageInfo.Size() > 0 && filepath.Ext(page) != ".html" && filepath.Ext(page) != ".htm" {
		return in, fmt.Errorf("--html would overwrite %s; name a new file, or one that ends in .html", page)
	}
	seen := map[int64][]fs.FileInfo{} // by size
	for _, pattern := range patterns {
		names, _ := filepath.Glob(pattern)
		if _, err := os.Stat(pattern); err == nil || len(names) == 0 {
			names = []string{pattern}
		}
		for _, name := range names {
			info, err := os.Stat(name)
			if name == "-" {
				info, err = os.Stdin.Stat()
			}
			if cause, ok := errors.AsType[*fs.PathError](err); ok {
				return in, fmt.Errorf("%s: %w; check the path and its permissions", name, cause.Err)
			} else if info.IsDir() {
				return in, fmt.Errorf("%s is a folder; name the logs in it, such as %s", name, filepath.Join(name, "*"))
			}
			if slices.ContainsFunc(seen[info.Size()], func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			in.names, seen[info.Size()] = append(in.names, name), append(seen[info.Size()], info)
			if in.bytes += info.Size(); !info.Mode().IsRegular() {
				in.bytes = -1 << 62
			}
		}
	}
	in.bytes = max(in.bytes, -1)
	return in, nil
}

// open shows a progress bar on a terminal, if asked to and the logs are large.
func (in inputs) open(progress bool) (all []audit.Input, stop func()) {
	const large = 64 << 20
	var bar *progressbar.ProgressBar
	stop = func() {}
	if progress && term.IsTerminal(int(os.Stderr.Fd())) && (in.bytes < 0 || in.bytes > large) {
		// One byte more than the logs have keeps the bar up while they are replayed.
		bar = progressbar.NewOptions64(in.bytes+min(in.bytes+1, 1), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(true),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(), progressbar.OptionSetDescription("auditing"))
		stop = func() { _ = bar.Finish() }
	}
	for _, name := range in.names {
		input := audit.Input{Name: name, Open: func() (io.ReadCloser, error) {
			file, err := os.Stdin, error(nil)
			if name != "-" {
				file, err = os.Open(name)
			}
			if err != nil {
				return nil, fmt.Errorf("%w; check its permissions", errors.Unwrap(err))
			} else if bar == nil {
				return file, nil
			}
			return struct {
				io.Reader
				io.Closer
			}{io.TeeReader(file, bar), file}, nil
		}}
		if name == "-" {
			input.Name = "stdin"
		}
		all = append(all, input)
	}
	return all, stop
}
