package statefile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/weir-go/weir"
)

// spend opens a file, takes one of five, and returns what is left.
func spend(t *testing.T, path string) (*File, int64) {
	t.Helper()
	f, err := Open(path, 0)
	if err != nil {
		t.Fatal(err)
	}
	store := weir.NewMemory()
	if f.Contents() != nil {
		if store, err = weir.ReadMemory(f.Contents(), f.Contents().Size()); err != nil {
			t.Fatal(err)
		}
	}
	f.Keep(store)
	l, _ := weir.New(store, "a", weir.SlidingLog(5, time.Hour))
	d, _ := l.Allow(context.Background(), "k")
	return f, d.Remaining
}

func TestAFailedSaveLeavesTheLastGoodFile(t *testing.T) {
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("there is no /dev/full to stand for a full disk")
	}
	path := filepath.Join(t.TempDir(), "state")
	f, _ := spend(t, path)
	if err := errors.Join(f.Close(), os.Symlink("/dev/full", path+".new")); err != nil {
		t.Fatal(err)
	}
	if f, _ = spend(t, path); !errors.Is(f.Close(), syscall.ENOSPC) {
		t.Error("the full disk went unreported")
	}
	// This is what a kill in the middle of a save leaves.
	if err := os.WriteFile(path+".new", []byte("WEIRSTATE, and then"), 0o600); err != nil {
		t.Fatal(err)
	}
	f, remaining := spend(t, path)
	if err := f.Close(); err != nil || remaining != 3 {
		t.Errorf("%d remain, %v", remaining, err)
	}
}
