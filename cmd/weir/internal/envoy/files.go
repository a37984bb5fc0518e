package envoy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-go/weir/internal/reload"
	"github.com/weir-go/weir/internal/yamlfile"
)

// deepestFolder bounds the nesting of folders, which a link could make endless.
const deepestFolder = 8

// Read reads a file, or every file below a folder that is not hidden or a backup.
func Read(path string) (reload.Files, error) {
	files := reload.Files{}
	if err := readInto(files, path, 0); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s holds no config; add a YAML file with a domain and its descriptors", path)
	}
	return files, nil
}

// readInto follows links, as a mounted ConfigMap is made of them.
func readInto(files reload.Files, path string, depth int) error {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		data, err := yamlfile.Read(path)
		files[path] = string(data)
		return err
	}
	if depth > deepestFolder {
		return fmt.Errorf("%s is nested too deeply; look for a link that leads in a circle", path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(entry.Name(), "~") {
			continue
		}
		if err := readInto(files, filepath.Join(path, entry.Name()), depth+1); err != nil {
			return err
		}
	}
	return nil
}
