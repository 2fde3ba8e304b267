package bundle

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// LockFile lists the plugins of the project in whose directory it is.
const LockFile = "muster.lock"

// Lock is what a lock file holds.
type Lock struct {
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
		if platform, ok := strings.CutPrefix(name, BinaryDir); ok {
			platforms = append(platforms, platform)
		}
	}
	return platforms
}

// ReadLock gives an empty lock for a project without one.
func ReadLock(project string) (Lock, error) {
	file, err := source.Read(filepath.Join(project, LockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Lock{}, nil
	} else if err != nil {
		return Lock{}, err
	}
	return parseLock(file)
}

func parseLock(file *source.File) (Lock, error) {
	l, root, err := parseStored[Lock](file, "the lock file", "lock_version")
	if err != nil {
		return Lock{}, err
	}
	seen := map[string]bool{}
	for _, locked := range l.Plugins {
		// Both kinds of name become paths.
		foreign := slices.ContainsFunc(slices.Collect(maps.Keys(locked.Files)),
			func(name string) bool { return !IsPackageFile(name) })
		if !IsDotted(locked.Name, 2) || seen[locked.Name] || foreign || locked.Files[ManifestFile] == "" {
			return Lock{}, source.Errorf(root.Get("plugins").Pos, "the entry for %q is repeated or damaged",
				locked.Name).
				WithHint("remove it, and install the plugin again")
		}
		seen[locked.Name] = true
	}
	return l, nil
}

// Put pins a plugin, in place of any other version.
func (l *Lock) Put(locked Locked) {
	l.Plugins = append(slices.DeleteFunc(l.Plugins, func(other Locked) bool { return other.Name == locked.Name }),
		locked)
	slices.SortFunc(l.Plugins, func(a, b Locked) int { return strings.Compare(a.Name, b.Name) })
}

func (l *Lock) text() string {
	plugins := value.List{}
	for _, locked := range l.Plugins {
		entry := value.NewMap(5).
			Set("name", value.Text(locked.Name)).
			Set("version", value.Text(locked.Version)).
			Set("source", value.Text(locked.Source))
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
	return "# Written by `muster plugin install`. Commit it with the playbooks.\n" + yaml.Format{
		Flow:  yaml.FlowNever,
		Width: -1,
	}.Emit(document)
}

// Write replaces the lock file in one step. Staging is a directory beside it.
func (l *Lock) Write(project, staging string) error {
	staged := filepath.Join(staging, LockFile)
	if err := os.WriteFile(staged, []byte(l.text()), 0o666); err != nil {
		return err
	}
	return os.Rename(staged, filepath.Join(project, LockFile))
}

// Resources lists the short names of its custom resources.
func (l Locked) Resources() (names []string) {
	for _, file := range slices.Sorted(maps.Keys(l.Files)) {
		if name, ok := resourceName(file); ok {
			names = append(names, name)
		}
	}
	return names
}
