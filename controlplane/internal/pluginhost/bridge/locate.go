package bridge

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
)

// located is a plugin that has a file to itself. Its path is empty if there is none.
type located struct {
	// name is the one that Ansible is asked for, with redirects followed.
	name, path  string
	deprecation string
}

type locatedOrNot struct {
	located
	err error
}

// findPlugin looks in the project, and then in collections and in Ansible itself. It starts no Python.
func (b *Bridge) findPlugin(kind, name string) (located, error) {
	name = strings.TrimPrefix(name, legacy)
	if path := b.plugins().named[kind][name]; path != "" {
		return located{name: name, path: path}, b.needAnsible(kind, name)
	}
	found := b.inCollections.get(functionName{kind, name}, func() locatedOrNot {
		plugin, err := b.follow(kind, name, 0)
		return locatedOrNot{plugin, err}
	})
	return found.located, found.err
}

func (b *Bridge) follow(kind, name string, redirects int) (located, error) {
	collection, short := split(name)
	collection = cmp.Or(collection, builtin)
	if b.collectionDir(collection) == "" {
		if redirects > 0 {
			return located{}, source.Errorf(source.Pos{}, "the %s plugin has moved to %s", kind, name).
				WithHint(b.Hint(name))
		}
		return located{}, nil
	}
	route, err := b.route(collection, kind, short)
	switch {
	case err != nil:
		return located{}, err
	case redirects == mostRedirects:
		return located{}, fmt.Errorf("the redirects of %s run in a circle", name)
	case route.redirect != "":
		return b.follow(kind, route.redirect, redirects+1)
	}
	path := filepath.Join(b.pluginDir(collection, kind), strings.ReplaceAll(short, ".", "/")+".py")
	if !isFile(path) {
		return located{}, nil
	}
	name = collection + "." + short
	return located{name: name, path: path, deprecation: route.deprecation}, b.needAnsible(kind, name)
}

func (b *Bridge) needAnsible(kind, name string) error {
	if b.ansible().site != "" {
		return nil
	}
	return source.Errorf(source.Pos{}, "%s cannot run: it is a Python %s plugin, and no Ansible was found", name, kind).
		WithHint(installHint)
}

// needPlugin is findPlugin for one that a setting or a file has named.
func (b *Bridge) needPlugin(kind, name string) (located, error) {
	found, err := b.findPlugin(kind, name)
	if err == nil && found.path == "" {
		hint := cmp.Or(b.Hint(name), "`ansible-doc -t "+kind+" -l` lists what there is")
		if b.ansible().site == "" {
			hint = installHint
		}
		err = source.Errorf(source.Pos{}, "there is no %s plugin %q", kind, name).WithHint(hint)
	}
	return found, err
}

// CheckChosen refuses a fact cache or a callback for standard output that is not there.
func (b *Bridge) CheckChosen() error {
	settings := b.options.Settings
	if name := settings.Plugins.PythonStdout(); name != "" {
		if _, err := b.needPlugin("callback", name); err != nil {
			return fmt.Errorf("stdout_callback: %w", err)
		}
	}
	if cache := settings.FactCache; !cache.InFiles() && !cache.InMemory() {
		if _, err := b.needPlugin("cache", cache.Kind); err != nil {
			return fmt.Errorf("fact_caching: %w", err)
		}
	}
	return nil
}

// doneNatively lists, for the kinds of plugin that muster cannot run, the names whose work it does itself.
var doneNatively = map[string][]string{
	"connection": {"ssh", "local", "docker", "podman", "kubectl", "chroot"},
	"become":     {"sudo", "su", "doas"},
	"strategy":   {"linear", "free", "host_pinned"},
}

// CheckPlugins refuses a project with a plugin that would change its run under Ansible, and cannot do so here.
func (b *Bridge) CheckPlugins() error {
	for _, kind := range []string{"connection", "become", "strategy"} {
		for _, name := range doneNatively[kind] {
			if path := b.plugins().named[kind][name]; path != "" {
				return source.Errorf(source.Pos{File: &source.File{Path: path}},
					"this %s plugin replaces %s, and muster cannot run it", kind, name).
					WithHint("move it away if the project works without it, or run the project with Ansible")
			}
		}
	}
	return b.checkCallbacks()
}
