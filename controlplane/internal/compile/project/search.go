package project

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value/suggest"
)

// SearchPath is where a task's files are looked for: its roles, the directory
// of its own file, and the playbook's.
type SearchPath []string

// NotFoundError says where a file was looked for.
type NotFoundError struct {
	Name  string
	Tried []string
}

func (e *NotFoundError) Error() string {
	message := fmt.Sprintf("Could not find or access '%s' on the control plane; looked for %s", e.Name,
		strings.Join(e.Tried, ", "))
	for _, path := range e.Tried {
		entries, _ := os.ReadDir(filepath.Dir(path)) // No directory, no hint.
		names := make([]string, len(entries))
		for i, entry := range entries {
			names[i] = entry.Name()
		}
		if hint := suggest.Hint(filepath.Base(path), names); hint != "" {
			return message + "; " + hint
		}
	}
	return message
}

// Is matches fs.ErrNotExist.
func (e *NotFoundError) Is(target error) bool { return target == fs.ErrNotExist }

// Candidates lists the paths that name may mean, in each place under subdirectory first.
func (s SearchPath) Candidates(subdirectory, name string) []string {
	name = ExpandHome(name)
	if filepath.IsAbs(name) {
		return []string{filepath.Clean(name)}
	}
	var paths []string
	for _, dir := range s {
		for _, path := range []string{filepath.Join(dir, subdirectory, name), filepath.Join(dir, name)} {
			if !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Find returns the first of [SearchPath.Candidates] that exists.
func (s SearchPath) Find(subdirectory, name string) (string, error) {
	candidates := s.Candidates(subdirectory, name)
	for _, path := range candidates {
		if _, err := os.Stat(path); err == nil && name != "" {
			return path, nil
		}
	}
	return "", &NotFoundError{name, candidates}
}

// Preferring returns the search path with subdirectory of each place ahead of it.
func (s SearchPath) Preferring(subdirectory string) SearchPath {
	if subdirectory == "" {
		return s
	}
	var preferred SearchPath
	for _, dir := range s {
		preferred = append(preferred, filepath.Join(dir, subdirectory), dir)
	}
	return preferred
}

// ExpandHome replaces a leading ~ with the home directory.
func ExpandHome(path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path
	}
	return home + path[1:]
}
