package statefile

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// replace writes a file beside the old one and renames it, so that after a crash or a loss of
// power the path holds one of the two, whole.
//
// Libraries for this give the new file a random name, so every kill during a save would leave a
// file as large as the store behind. The caller holds a lock, which lets one name do.
func replace(path string, write func(io.Writer) error) error {
	temporary := path + ".new"
	err := writeAndSync(temporary, write)
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary) // on a full disk, its space is better free
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func writeAndSync(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(file, 1<<20)
	return errors.Join(write(buffered), buffered.Flush(), file.Sync(), file.Close())
}

// syncFolder makes a rename last through a loss of power.
func syncFolder(path string) error {
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
