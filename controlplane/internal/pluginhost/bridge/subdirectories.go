package bridge

import (
	"io/fs"
	"os"
	"path/filepath"
)

// subdirectories lists the two levels beneath a configured directory, which Ansible searches before the directory.
func subdirectories(dir string) (found []string) {
	for _, pattern := range []string{"[^.]*", "[^.]*/[^.]*"} {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // The patterns are sound.
		for _, name := range names {
			path := filepath.Join(dir, name)
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				found = append(found, path)
			}
		}
	}
	return found
}
