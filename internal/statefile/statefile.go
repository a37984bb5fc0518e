// Package statefile keeps a memory store's usage in a file, so that it survives a
// restart.
package statefile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/weir-go/weir"
)

// saveEvery is the least time between saves. A large store is saved less often,
// so that saving takes at most a tenth of the time.
const saveEvery = 2 * time.Second

// ErrInUse is matched by the error for a file that another server holds.
var ErrInUse = errors.New("another server is using it")

// DefaultPath is a file in the user's state folder, named after its server.
func DefaultPath(server ...string) (string, error) {
	dir, err := os.Getenv("XDG_STATE_HOME"), error(nil)
	switch {
	case dir != "":
	case runtime.GOOS == "windows":
		dir, err = os.UserCacheDir() // the local application data
	default:
		dir, err = os.UserHomeDir()
		dir = filepath.Join(dir, ".local", "state")
	}
	name := strings.NewReplacer(":", "_", "/", "_", `\`, "_").Replace(strings.Join(server, "-"))
	return filepath.Join(dir, "weir", name+".state"), err
}

// File is a state file, locked for this process.
type File struct {
	Store *weir.Memory

	path      string
	lock      *flock.Flock
	wasEmpty  bool
	saveError error
}

// Open locks a file and loads it, if it exists. One that does not load is set
// aside and reported, and the store starts empty.
// It waits for the lock for as long as patience.
func Open(path string, patience time.Duration, options ...weir.MemoryOption) (*File, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // so that two names share one lock, and saving keeps the link
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("state file %s is not a regular file; name a file, or none", path)
	}
	f := &File{path: path, lock: flock.New(path + ".lock")}
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), patience+100*time.Millisecond)
		defer cancel()
		if _, err = f.lock.TryLockContext(ctx, 20*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
			err = ErrInUse
		}
	}
	if err == nil {
		err = f.load(options)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("state file %s: %w; give this server its own --state FILE, or --state none", path, err), f.lock.Close())
	}
	return f, nil
}

func (f *File) load(options []weir.MemoryOption) error {
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		f.Store = weir.NewMemory(options...)
		return nil
	} else if err != nil {
		return err
	}
	var cause error
	if f.Store, cause = weir.LoadMemory(data, options...); cause == nil {
		slog.Info("restored usage", "file", f.path, "keys", f.Store.Stats().Keys)
		return nil
	}
	aside := f.path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
	if err := os.Rename(f.path, aside); err != nil {
		return errors.Join(cause, err)
	}
	slog.Error("the state file does not load, so usage starts afresh", "cause", cause, "kept_as", aside)
	f.Store = weir.NewMemory(options...)
	return nil
}

// KeepSaving saves every few seconds until ctx ends. A save that fails is logged,
// and leaves the last good file in place.
func (f *File) KeepSaving(ctx context.Context) error {
	for wait := saveEvery; ; {
		select {
		case <-ctx.Done():
			_ = f.save() // in case the process is killed while requests drain; Close reports a failure
			return nil
		case <-time.After(wait):
		}
		began, before := time.Now(), f.saveError
		if f.saveError = f.save(); f.saveError != nil && before == nil {
			slog.Error("usage is not being saved, and would be lost in a restart", "cause", f.saveError)
		} else if f.saveError == nil && before != nil {
			slog.Info("usage is being saved again")
		}
		wait = max(saveEvery, 9*time.Since(began))
	}
}

// save writes beside the file and renames, so that a crash leaves the old one whole.
func (f *File) save() error {
	empty := f.Store.Stats().Keys == 0
	if empty && f.wasEmpty {
		return nil
	}
	temporary := f.path + ".new"
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	if err = errors.Join(f.Store.Save(w), w.Flush(), file.Sync(), file.Close()); err == nil {
		err = os.Rename(temporary, f.path)
	}
	if f.wasEmpty = empty && err == nil && f.Store.Stats().Keys == 0; err != nil {
		_ = os.Remove(temporary) // on a full disk, its space is better free
	}
	return err
}

// Close saves once more, and lets go of the file. KeepSaving must have returned.
func (f *File) Close() error {
	err := f.save()
	if err != nil {
		err = fmt.Errorf("usage was not saved: %w", err)
	}
	return errors.Join(err, f.lock.Close())
}
