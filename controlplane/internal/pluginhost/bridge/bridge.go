// Package bridge finds the modules and plugins that were written for Ansible,
// and runs them with the user's own installation of it. Finding reads files
// only: Python starts when one of them is used.
package bridge

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// Options are what the bridge needs of its session.
type Options struct {
	// Paths are the places that the user has configured, beside those of playbooks and roles.
	Paths    config.PluginPaths
	Settings *config.Settings
	// PlaybookDir is that of the first playbook, if there is one.
	PlaybookDir string
	// Environment is laid over that of this process, as NAME=value.
	Environment []string
	// CommandLine holds what plugins read from Ansible's context.CLIARGS.
	CommandLine *value.Map

	Plugins *pluginhost.Host
	Files   *project.Files
	Env     *jinja.Env
	Lookups func(project.SearchPath) jinja.Host
	Secrets *mask.Set
	Emit    func(event.Event)
}

// Bridge serves one session. It is safe for concurrent use. Close it.
type Bridge struct {
	options     Options
	collections []string
	native      *catalog.Catalog
	ansible     func() installation
	host        *pythonHost

	mu sync.RWMutex
	// dirs are those of the playbooks and the roles, in the order in which they were met.
	dirs []string
	// local is replaced when dirs grows.
	local func() *localPlugins

	entries  memo[string, found]
	routings memo[string, routing]
	sources  memo[string, string]
	located  memo[functionName, bool]
	// inCollections holds the plugins that have a file each.
	inCollections memo[functionName, locatedOrNot]
}

// New starts nothing. Collections are the directories that hold ansible_collections.
func New(options Options, collections []string, native *catalog.Catalog) *Bridge {
	b := &Bridge{options: options, native: native, ansible: sync.OnceValue(findInstallation)}
	for _, root := range collections {
		b.collections = append(b.collections, filepath.Clean(strings.TrimSuffix(root, "ansible_collections")))
	}
	b.host = newPythonHost(b)
	b.local = sync.OnceValue(func() *localPlugins { return b.index(nil) })
	return b
}

// Close removes what Python has left. It follows the closing of the plugins.
func (b *Bridge) Close() { b.host.close() }

func (b *Bridge) say(level event.Level, message string) {
	b.options.Emit(event.Message{Level: level, Text: b.options.Secrets.Text(message)})
}

// directoryOf names the directory in which a playbook or a role ships a kind of plugin.
func directoryOf(kind string) string {
	switch kind {
	case "modules":
		return "library"
	case "module_utils":
		return kind
	}
	return kind + "_plugins"
}

// Add makes what a playbook's or a role's directory ships known from now on, as Ansible does.
func (b *Bridge) Add(dir string) {
	entries, _ := os.ReadDir(dir) // What cannot be read ships nothing.
	ships := func(entry fs.DirEntry) bool {
		name := entry.Name()
		return name == "library" || name == "module_utils" || strings.HasSuffix(name, "_plugins")
	}
	if !slices.ContainsFunc(entries, ships) {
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
	dirs []string
	// modules maps names to files, and named does so for each kind of plugin that has a file for each name.
	modules     map[string]string
	named       map[string]map[string]string
	moduleUtils []string
	// files holds the filter and test plugins, by kind, and offered the names that they spell out.
	files   map[string][]string
	offered map[functionName]bool
}

func (b *Bridge) index(dirs []string) *localPlugins {
	p := &localPlugins{
		dirs:    dirs,
		named:   map[string]map[string]string{},
		files:   map[string][]string{},
		offered: map[functionName]bool{},
	}
	for kind, configured := range b.options.Paths.ByKind() {
		var places []string
		for _, dir := range dirs {
			places = append(places, filepath.Join(dir, directoryOf(kind)))
		}
		for _, dir := range *configured {
			if kind != "module_utils" {
				places = append(places, subdirectories(dir)...)
			}
			places = append(places, dir)
		}
		switch kind {
		case "modules":
			p.modules = byName(filesIn(places))
		case "module_utils":
			p.moduleUtils = places
		case filter, test:
			p.files[kind] = pythonIn(places)
		default:
			p.named[kind] = byName(pluginsIn(places))
		}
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

// pluginsIn lists the Python files in dirs. What lies deeper is only there to be imported.
func pluginsIn(dirs []string) []string {
	return slices.DeleteFunc(pythonIn(dirs), func(path string) bool {
		return !slices.ContainsFunc(dirs, func(dir string) bool { return filepath.Clean(dir) == filepath.Dir(path) })
	})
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
