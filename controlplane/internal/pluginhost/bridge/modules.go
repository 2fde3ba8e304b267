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

// Module returns what a task's name stands for, or nil and no error if the bridge
// has nothing to offer. As in Ansible, the task's collections come first, then
// the project's own modules, and then what is built in.
func (b *Bridge) Module(name string, collections []string) (*catalog.Entry, error) {
	candidates := catalog.Candidates(name, collections)
	for _, candidate := range candidates {
		short := strings.TrimPrefix(candidate, legacy)
		if !strings.Contains(short, ".") {
			return b.shortModule(short)
		}
		if entry, err := b.collectionModule(candidate, 0); entry != nil || err != nil {
			return entry, err
		}
	}
	return nil, nil
}

func (b *Bridge) shortModule(name string) (*catalog.Entry, error) {
	local := b.plugins()
	if path := local.actions[name]; path != "" {
		return nil, actionPlugin(name, path)
	}
	if path := local.modules[name]; path != "" {
		return b.entry(legacy+name, path, "ansible.modules."+strings.ReplaceAll(name, ".", "_"), "")
	}
	return b.collectionModule(builtin+"."+name, 0)
}

func actionPlugin(name, path string) error {
	return source.Errorf(source.Pos{},
		"%s cannot run: it is a Python action plugin (%s), and the bridge runs only modules, filters and tests", name,
		path).
		WithHint("use tasks that do the same, or port it with `muster plugin new`")
}

// RefuseLookup says why a lookup cannot run if it is a Python plugin, and is nil otherwise.
func (b *Bridge) RefuseLookup(name string, pos source.Pos) *source.Error {
	path := b.plugins().lookups[strings.TrimPrefix(name, legacy)]
	if collection, short := split(name); path == "" && collection != "" && b.collectionDir(collection) != "" {
		path = filepath.Join(b.pluginDir(collection, "lookup"), strings.ReplaceAll(short, ".", "/")+".py")
	}
	if !isFile(path) {
		return nil
	}
	return source.Errorf(pos,
		"%s cannot run: it is a Python lookup plugin (%s), and the bridge runs only modules, filters and tests", name,
		path).
		WithHint("use the lookup pipe or a task that does the same, or port it with `muster plugin new`")
}

func (b *Bridge) collectionModule(name string, redirects int) (*catalog.Entry, error) {
	if native, err := b.native.Find(name, nil); native != nil || err != nil {
		return native, err
	}
	collection, short := split(name)
	if collection == "" || b.collectionDir(collection) == "" {
		return nil, nil
	}
	asModule, moduleErr := b.route(collection, "modules", short)
	asAction, actionErr := b.route(collection, "action", short)
	relative := strings.ReplaceAll(short, ".", "/")
	path := moduleFile(filepath.Join(b.pluginDir(collection, "modules"), relative))
	action := filepath.Join(b.pluginDir(collection, "action"), relative+".py")
	switch target := asModule.redirect; {
	case moduleErr != nil || actionErr != nil:
		return nil, cmp.Or(moduleErr, actionErr)
	case redirects == mostRedirects:
		return nil, fmt.Errorf("the redirects of %s run in a circle", name)
	case target != "":
		entry, err := b.collectionModule(target, redirects+1)
		if entry == nil && err == nil {
			err = source.Errorf(source.Pos{}, "there is no module or action %q", ansiblename.Short(name)).
				WithHint("it stands for " + target + "; " + b.Hint(target))
		}
		return entry, err
	case isFile(action):
		return nil, actionPlugin(name, action)
	case asModule.action+asAction.redirect != "":
		return nil, actionPlugin(name, cmp.Or(asModule.action, asAction.redirect))
	case path == "":
		return nil, nil
	case collection == builtin:
		return b.entry(name, path, "ansible.modules."+short, asModule.deprecation)
	}
	return b.entry(name, path, "ansible_collections."+collection+".plugins.modules."+short, asModule.deprecation)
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
