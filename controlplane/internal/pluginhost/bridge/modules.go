package bridge

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/ansiblename"
)

const legacy = "ansible.legacy."

// found is the outcome of looking for one module.
type found struct {
	entry *catalog.Entry
	err   error
}

// search says what a name may stand for.
type search uint8

const (
	actionsAndModules search = iota
	modulesOnly
	// pythonModulesOnly passes over muster's own.
	pythonModulesOnly
)

// Module returns what a task's name stands for, or nil and no error if the bridge
// has nothing to offer. As in Ansible, the task's collections come first, then
// the project's own actions and modules, and then what is built in.
func (b *Bridge) Module(name string, collections []string) (*catalog.Entry, error) {
	if b.callsProjectsCopy(name) {
		plugin, err := b.needPlugin("action", builtin+".template")
		if err != nil {
			return nil, err
		}
		return b.actionEntry(plugin.name, plugin, nil), nil
	}
	return b.findModule(name, collections, actionsAndModules)
}

func (b *Bridge) findModule(name string, collections []string, among search) (*catalog.Entry, error) {
	for _, candidate := range catalog.Candidates(name, collections) {
		short := strings.TrimPrefix(candidate, legacy)
		if !strings.Contains(short, ".") {
			return b.shortModule(short, among)
		}
		if entry, err := b.collectionModule(candidate, among, 0); entry != nil || err != nil {
			return entry, err
		}
	}
	return nil, nil
}

func (b *Bridge) shortModule(name string, among search) (*catalog.Entry, error) {
	if among == actionsAndModules && b.OverridesAction(name) {
		plugin, err := b.findPlugin("action", name)
		if err != nil {
			return nil, err
		}
		module, _ := b.shortModule(name, modulesOnly) // The action may never run it.
		return b.actionEntry(legacy+name, plugin, module), nil
	}
	if path := b.plugins().modules[name]; path != "" {
		return b.entry(legacy+name, path, "ansible.modules."+strings.ReplaceAll(name, ".", "_"), "")
	}
	return b.collectionModule(builtin+"."+name, among, 0)
}

func (b *Bridge) collectionModule(name string, among search, redirects int) (*catalog.Entry, error) {
	if native, err := b.native.Find(name, nil); (native != nil || err != nil) && among != pythonModulesOnly {
		return native, err
	}
	collection, short := split(name)
	if collection == "" || b.collectionDir(collection) == "" {
		return nil, nil
	}
	route, err := b.route(collection, "modules", short)
	switch {
	case err != nil:
		return nil, err
	case redirects == mostRedirects:
		return nil, fmt.Errorf("the redirects of %s run in a circle", name)
	case route.redirect != "":
		entry, err := b.collectionModule(route.redirect, among, redirects+1)
		if entry == nil && err == nil {
			err = source.Errorf(source.Pos{}, "there is no module or action %q", ansiblename.Short(name)).
				WithHint("it stands for " + route.redirect + "; " + b.Hint(route.redirect))
		}
		return entry, err
	}
	module, err := b.moduleIn(collection, short, route.deprecation)
	if err != nil || among != actionsAndModules {
		return module, err
	}
	plugin, err := b.follow("action", cmp.Or(route.action, name), 0)
	if err != nil || plugin.path == "" {
		return module, err
	}
	plugin.deprecation = cmp.Or(plugin.deprecation, route.deprecation)
	return b.actionEntry(name, plugin, module), nil
}

// moduleIn returns nil if the collection has no such file.
func (b *Bridge) moduleIn(collection, short, deprecation string) (*catalog.Entry, error) {
	name := collection + "." + short
	path := moduleFile(filepath.Join(b.pluginDir(collection, "modules"), strings.ReplaceAll(short, ".", "/")))
	switch {
	case path == "" || b.isOnlyDocumentation(collection, short, path):
		return nil, nil
	case collection == builtin:
		return b.entry(name, path, "ansible.modules."+short, deprecation)
	}
	return b.entry(name, path, "ansible_collections."+collection+".plugins.modules."+short, deprecation)
}

// isOnlyDocumentation reports whether the file of a module merely describes the action of its name.
func (b *Bridge) isOnlyDocumentation(collection, short, path string) bool {
	action := filepath.Join(b.pluginDir(collection, "action"), strings.ReplaceAll(short, ".", "/")+".py")
	return filepath.Ext(path) == ".py" && isFile(action) && styleOf(b.source(path)) == keyValue
}

// moduleFile finds the file that has this path but for its extension. Beside one for Windows, a .py is only its
// documentation.
func moduleFile(bare string) string {
	for _, extension := range []string{".ps1", ".py", ""} {
		if isFile(bare + extension) {
			return bare + extension
		}
	}
	files := filesIn([]string{filepath.Dir(bare)})
	at := slices.IndexFunc(files,
		func(path string) bool { return strings.TrimSuffix(path, filepath.Ext(path)) == bare })
	if at >= 0 {
		return files[at]
	}
	return ""
}

// Hint says what to do about a name in a collection that is not installed. For any other it is empty.
func (b *Bridge) Hint(name string) string {
	collection, _ := split(strings.TrimPrefix(name, legacy))
	switch {
	case collection == "" || b.collectionDir(collection) != "":
		return ""
	case collection == builtin:
		return "for the modules of Ansible that muster lacks, " + installHint
	}
	return "install the collection " + collection + ", or add its directory to collections_path"
}
