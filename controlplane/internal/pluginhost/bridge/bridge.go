// Package bridge finds the modules, filters and tests that were written for
// Ansible, and runs them with the user's own installation of it. Finding reads
// files only: Python starts when one of them is used.
package bridge

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
)

// Options are the places that the user has configured, beside those of playbooks and roles.
type Options struct {
	Library, ModuleUtils, FilterPlugins, TestPlugins []string
	// Interpreter is the nodes' Python where no variable names one.
	Interpreter string
}

// Bridge serves one session. It is safe for concurrent use. Close it.
type Bridge struct {
	options     Options
	collections []string
	native      *catalog.Catalog
	ansible     func() installation
	helper      helper

	mu sync.RWMutex
	// dirs are those of the playbooks and the roles, in the order in which they were met.
	dirs []string
	// local is replaced when dirs grows.
	local func() *localPlugins

	entries  memo[string, found]
	routings memo[string, routing]
	sources  memo[string, string]
	located  memo[functionName, bool]
}

// New starts nothing. Collections are the directories that hold ansible_collections.
func New(options Options, collections []string, native *catalog.Catalog) *Bridge {
	b := &Bridge{options: options, native: native, ansible: sync.OnceValue(findInstallation)}
	for _, root := range collections {
		b.collections = append(b.collections, filepath.Clean(strings.TrimSuffix(root, "ansible_collections")))
	}
	b.local = sync.OnceValue(func() *localPlugins { return b.index(nil) })
	return b
}

// Close ends the helper process, if there is one.
func (b *Bridge) Close() { b.helper.close() }

// Add makes what a playbook's or a role's directory ships known from now on, as Ansible does.
func (b *Bridge) Add(dir string) {
	ships := func(kind string) bool { return isDir(filepath.Join(dir, kind)) }
	if !slices.ContainsFunc([]string{"library", "module_utils", "action_plugins", "filter_plugins", "test_plugins"},
		ships) {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.dirs, dir) {
		dirs := append(slices.Clip(b.dirs), dir)
		b.dirs, b.local = dirs, sync.OnceValue(func() *localPlugins { return b.index(dirs) })
	}
}

func (b *Bridge) plugins() *localPlugins {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.local()
}

// localPlugins is what lies outside collections.
type localPlugins struct {
	// modules, actions and lookups map names to files.
	modules, actions, lookups map[string]string
	moduleUtils               []string
	// files holds the filter and test plugins, by kind, and offered the names that they spell out.
	files   map[string][]string
	offered map[functionName]bool
}

func (b *Bridge) index(dirs []string) *localPlugins {
	places := func(kind string, configured []string) (all []string) {
		for _, dir := range dirs {
			all = append(all, filepath.Join(dir, kind))
		}
		return append(all, configured...)
	}
	p := &localPlugins{
		modules:     byName(filesIn(places("library", b.options.Library))),
		actions:     byName(pythonIn(places("action_plugins", nil))),
		lookups:     byName(pythonIn(places("lookup_plugins", nil))),
		moduleUtils: places("module_utils", b.options.ModuleUtils),
		offered:     map[functionName]bool{},
		files: map[string][]string{
			filter: pythonIn(places("filter_plugins", b.options.FilterPlugins)),
			test:   pythonIn(places("test_plugins", b.options.TestPlugins)),
		},
	}
	for kind, files := range p.files {
		for _, path := range files {
			for _, name := range offeredIn(b.source(path)) {
				p.offered[functionName{kind, name}] = true
			}
		}
	}
	return p
}

var ignoredExtensions = []string{
	".pyc", ".pyo", ".swp", ".bak", ".orig", ".rpm", ".md", ".txt", ".rst", ".yml", ".yaml", ".ini",
}

// filesIn lists the files in and beneath dirs, without documentation and leftovers.
func filesIn(dirs []string) (files []string) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(
			dir+"/",
			func(path string, entry fs.DirEntry, err error) error { // Most of them do not exist.
				if err != nil {
					return nil
				}
				name := entry.Name()
				switch hidden := path != dir+"/" && (name[0] == '.' || strings.HasPrefix(name, "__")); {
				case hidden && entry.IsDir():
					return fs.SkipDir
				case hidden || entry.IsDir() || strings.HasSuffix(name, "~"):
				case !slices.Contains(ignoredExtensions, filepath.Ext(name)) && isFile(path):
					files = append(files, path)
				}
				return nil
			},
		)
	}
	return files
}

func pythonIn(dirs []string) []string {
	return slices.DeleteFunc(filesIn(dirs), func(path string) bool { return filepath.Ext(path) != ".py" })
}

// byName lets the first file of a name win, unless that is for Windows.
func byName(files []string) map[string]string {
	named := map[string]string{}
	for _, path := range files {
		if name := stem(path); named[name] == "" || filepath.Ext(named[name]) == ".ps1" {
			named[name] = path
		}
	}
	return named
}

func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }

// source returns "" for a file that cannot be read.
func (b *Bridge) source(path string) string {
	return b.sources.get(path, func() string {
		data, _ := os.ReadFile(path)
		return string(data)
	})
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// memo computes each value once. The zero value is ready.
type memo[K comparable, V any] struct{ values sync.Map }

func (m *memo[K, V]) get(key K, compute func() V) V {
	once, known := m.values.Load(key)
	if !known {
		once, _ = m.values.LoadOrStore(key, sync.OnceValue(compute))
	}
	return once.(func() V)()
}
