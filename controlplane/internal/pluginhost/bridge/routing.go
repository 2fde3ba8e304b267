package bridge

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
)

const (
	builtin = "ansible.builtin"
	// mostRedirects ends redirects that run in a circle.
	mostRedirects = 20
)

var qualified = regexp.MustCompile(`^(\w+\.\w+)\.([\w-]+(?:\.[\w-]+)*)$`)

// split reads namespace.collection.name. The collection of a short name is "".
func split(name string) (collection, short string) {
	if match := qualified.FindStringSubmatch(name); match != nil {
		return match[1], match[2]
	}
	return "", name
}

// collectionDir returns "" for a collection that is not installed.
func (b *Bridge) collectionDir(collection string) string {
	relative := filepath.Join("ansible_collections", strings.ReplaceAll(collection, ".", "/"))
	for _, root := range b.collections {
		if dir := filepath.Join(root, relative); collection != builtin && isDir(dir) {
			return dir
		}
	}
	switch site := b.ansible().site; {
	case site == "":
	case collection == builtin:
		return filepath.Join(site, "ansible")
	case !b.options.Settings.Plugins.NoSiteCollections && isDir(filepath.Join(site, relative)):
		return filepath.Join(site, relative)
	}
	return ""
}

// pluginDir is where a collection keeps one kind of plugin.
func (b *Bridge) pluginDir(collection, kind string) string {
	switch dir := b.collectionDir(collection); {
	case dir == "":
		return ""
	case collection == builtin && (kind == "modules" || kind == "module_utils"):
		return filepath.Join(dir, kind)
	default:
		return filepath.Join(dir, "plugins", kind)
	}
}

// routing is a collection's meta/runtime.yml.
type routing struct {
	root *yaml.Node
	err  error
}

func (b *Bridge) routing(collection string) routing {
	return b.routings.get(collection, func() routing {
		dir := b.collectionDir(collection)
		name := "meta/runtime.yml"
		if collection == builtin {
			name = "config/ansible_builtin_runtime.yml"
		}
		if dir == "" {
			return routing{}
		}
		file, err := source.Read(filepath.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			return routing{}
		} else if err != nil {
			return routing{err: err}
		}
		root, err := yaml.Parse(file)
		return routing{root, err}
	})
}

// route is what a collection says about one of its plugins.
type route struct{ redirect, action, deprecation string }

func textOf(n *yaml.Node) string {
	if n.IsNull() {
		return ""
	}
	return n.Text
}

// route fails for a plugin that has been removed.
func (b *Bridge) route(collection, kind, name string) (route, error) {
	routing := b.routing(collection)
	entry := routing.root.Get("plugin_routing").Get(kind).Get(name)
	if removed := entry.Get("tombstone"); !removed.IsNull() {
		return route{}, source.Errorf(source.Pos{}, "%s.%s has been removed", collection, name).
			WithHint(textOf(removed.Get("warning_text")))
	}
	found := route{redirect: textOf(entry.Get("redirect")), action: textOf(entry.Get("action_plugin"))}
	if deprecated := entry.Get("deprecation"); !deprecated.IsNull() {
		found.deprecation = strings.TrimSpace(
			fmt.Sprintf("%s.%s is deprecated. %s", collection, name, textOf(deprecated.Get("warning_text"))))
	}
	return found, routing.err
}
