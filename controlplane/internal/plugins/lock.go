package plugins

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/controlplane/internal/yamlsrc"
	"github.com/musterfleet/muster/proto/value"
)

// LockFile lists the plugins of the project in whose directory it is.
const LockFile = "muster.lock"

type lock struct {
	Plugins []Locked `arg:"plugins"`
}

// Locked is a plugin as the lock file pins it.
type Locked struct {
	Name    string `arg:"name,required"`
	Version string `arg:"version,required"`
	// Source is a git URL, or a path from the project to a directory or an archive.
	Source string `arg:"source,required"`
	// Commit is set for a git URL.
	Commit string `arg:"commit"`
	// Files maps each file of the package to its SHA-256.
	Files map[string]string `arg:"sha256,required"`
}

// Platforms lists those that it has a binary for.
func (l Locked) Platforms() (platforms []string) {
	for _, name := range slices.Sorted(maps.Keys(l.Files)) {
		if platform, ok := strings.CutPrefix(name, binaryDir); ok {
			platforms = append(platforms, platform)
		}
	}
	return platforms
}

// readLock gives an empty lock for a project without one.
func readLock(project string) (lock, error) {
	file, err := source.Read(filepath.Join(project, LockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return lock{}, nil
	} else if err != nil {
		return lock{}, err
	}
	return parseLock(file)
}

func parseLock(file *source.File) (lock, error) {
	l, root, err := parseStored[lock](file, "the lock file", "lock_version")
	if err != nil {
		return lock{}, err
	}
	seen := map[string]bool{}
	for _, locked := range l.Plugins {
		// Both kinds of name become paths.
		foreign := slices.ContainsFunc(slices.Collect(maps.Keys(locked.Files)), func(name string) bool { return !isPackageFile(name) })
		if !isDotted(locked.Name, 2) || seen[locked.Name] || foreign || locked.Files[ManifestFile] == "" {
			return lock{}, source.Errorf(root.Get("plugins").Pos, "the entry for %q is repeated or damaged", locked.Name).WithHint("remove it, and install the plugin again")
		}
		seen[locked.Name] = true
	}
	return l, nil
}

func (l *lock) put(locked Locked) {
	l.Plugins = append(slices.DeleteFunc(l.Plugins, func(other Locked) bool { return other.Name == locked.Name }), locked)
	slices.SortFunc(l.Plugins, func(a, b Locked) int { return strings.Compare(a.Name, b.Name) })
}

func (l *lock) text() string {
	plugins := value.List{}
	for _, locked := range l.Plugins {
		entry := value.NewMap(5).Set("name", value.Text(locked.Name)).Set("version", value.Text(locked.Version)).Set("source", value.Text(locked.Source))
		if locked.Commit != "" {
			entry.Set("commit", value.Text(locked.Commit))
		}
		digests := &value.Map{}
		for _, name := range slices.Sorted(maps.Keys(locked.Files)) {
			digests.Set(name, value.Text(locked.Files[name]))
		}
		plugins = append(plugins, entry.Set("sha256", digests))
	}
	document := value.NewMap(2).Set("lock_version", value.Int(formatVersion)).Set("plugins", plugins)
	return "# Written by `muster plugin install`. Commit it with the playbooks.\n" + yamlsrc.Format{Flow: yamlsrc.FlowNever, Width: -1}.Emit(document)
}

// write replaces the lock file in one step. Staging is a directory beside it.
func (l *lock) write(project, staging string) error {
	staged := filepath.Join(staging, LockFile)
	if err := os.WriteFile(staged, []byte(l.text()), 0o666); err != nil {
		return err
	}
	return os.Rename(staged, filepath.Join(project, LockFile))
}
