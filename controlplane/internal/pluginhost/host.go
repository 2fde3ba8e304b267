// Package pluginhost runs plugins.
//
// A [Host] learns what a plugin offers from the description that was stored when
// it was installed, so compiling a playbook runs none of its code. The process
// starts at the first call, and serves every host.
package pluginhost

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/mask"
)

// BundledCommand is the argument that makes muster serve as its bundled plugin.
const BundledCommand = "internal-plugin"

// maxRedirects bounds a chain of renamings.
const maxRedirects = 10

// Config says where plugins are, and where their output goes.
type Config struct {
	// Self is this binary. The bundled plugin is `Self BundledCommand`.
	Self    string
	Bundled action.Plugin
	// Projects are the directories that may hold a muster.lock. The first to list a plugin provides it.
	Projects []string
	Secrets  *mask.Set
	// Log, unless nil, takes each masked line that a plugin prints.
	Log func(plugin, line string)
	// Started, unless nil, is told of each process.
	Started func(plugin string, restart bool)
}

// Host runs plugins. It is safe for concurrent use.
type Host struct {
	config Config
	// bundled is apart from installed, so that using it reads no file.
	bundled   func() (*plugin, error)
	installed func() (map[string]func() (*plugin, error), error)
	processes *processes
}

// New reads nothing and starts nothing.
func New(config Config) *Host {
	h := &Host{config: config, processes: newProcesses(config)}
	h.bundled = sync.OnceValues(func() (*plugin, error) { return h.loadBundled(), nil })
	h.installed = sync.OnceValues(h.readLocks)
	return h
}

// Close ends every plugin process, and waits for their last output.
func (h *Host) Close() { h.processes.close() }

func (h *Host) loadBundled() *plugin {
	return h.newPlugin(h.config.Bundled.Describe(), &bundle.Manifest{}, program{
		plugin: h.config.Bundled.Name, argv: []string{h.config.Self, BundledCommand},
		environment: []string{
			"HOME", "XDG_STATE_HOME", "MUSTER_STATE_DIR", "SSL_CERT_FILE", "SSL_CERT_DIR",
			"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
		},
	})
}

func (h *Host) readLocks() (map[string]func() (*plugin, error), error) {
	loaders := map[string]func() (*plugin, error){}
	for _, project := range h.config.Projects {
		lock, err := bundle.ReadLock(project)
		if err != nil {
			return nil, err
		}
		for _, locked := range lock.Plugins {
			if loaders[locked.Name] == nil {
				loaders[locked.Name] = sync.OnceValues(
					func() (*plugin, error) {
						return h.loadInstalled(bundle.Installation{Project: project, Locked: locked})
					})
			}
		}
	}
	return loaders, nil
}

func (h *Host) loadInstalled(in bundle.Installation) (*plugin, error) {
	manifest, description, err := in.Load()
	if err != nil {
		return nil, err
	}
	p := h.newPlugin(description, manifest, installedProgram(in, manifest))
	p.installation = &in
	return p, nil
}

// owner returns the plugin that a qualified name is under, or nil, and the rest of the name.
func (h *Host) owner(name string) (*plugin, string, error) {
	dot := strings.LastIndexByte(name, '.')
	if strings.Count(name, ".") != 2 {
		return nil, "", nil
	}
	load := h.bundled
	if name[:dot] != h.config.Bundled.Name {
		loaders, err := h.installed()
		load = loaders[name[:dot]]
		if load == nil {
			return nil, "", err
		}
	}
	p, err := load()
	return p, name[dot+1:], err
}

// resolved is where a name leads.
type resolved struct {
	*plugin
	short       string
	deprecation string
}

// resolve follows redirects to a plugin that offers name as one of kinds. Its plugin is nil when there is none.
func (h *Host) resolve(name string, kinds ...action.Kind) (resolved, error) {
	var found resolved
	for step, current := 0, name; step <= maxRedirects; step++ {
		p, short, err := h.owner(current)
		if p == nil {
			if err == nil && step > 0 {
				err = fmt.Errorf("%s has moved to %s, whose plugin is not installed", name, current)
			}
			return resolved{}, err
		}
		if advice, ok := p.manifest.Deprecations[short]; ok && found.deprecation == "" {
			found.deprecation = fmt.Sprintf("%s is deprecated: %s", current, advice)
		}
		if target, ok := p.manifest.Redirect(short); ok {
			current = target
			continue
		}
		if slices.ContainsFunc(kinds,
			func(kind action.Kind) bool { _, ok := p.description.Find(kind, short); return ok }) {
			found.plugin, found.short = p, short
			return found, nil
		}
		advice, ok := p.manifest.Deprecations[short]
		if ok && !OffersName(p.description, short) && !p.hasResource(short) {
			return resolved{}, fmt.Errorf("%s has been removed: %s", current, advice)
		}
		return resolved{}, nil
	}
	return resolved{}, fmt.Errorf("the redirects of %s go round in a circle, or past the limit of %d", name,
		maxRedirects)
}

// OffersName reports whether anything that a plugin offers is called name.
func OffersName(d action.Description, name string) bool {
	return slices.ContainsFunc(d.Offers, func(o action.Offer) bool { return o.Name == name })
}

// Entry implements [catalog.Plugins].
func (h *Host) Entry(name string) (*catalog.Entry, error) {
	found, err := h.resolve(name, action.KindAction, action.KindModule)
	if found.plugin == nil {
		return nil, err
	}
	entry := *found.entries[found.short]
	entry.Deprecation = found.deprecation
	return &entry, nil
}

// Names implements [catalog.Plugins].
func (h *Host) Names() []string {
	var names []string
	for _, p := range h.usable() {
		for _, entry := range p.entries {
			names = append(names, entry.Name)
		}
	}
	slices.Sort(names)
	return names
}

// ResourceFile implements [catalog.Plugins].
func (h *Host) ResourceFile(name string) (string, bool) {
	for range maxRedirects {
		p, short, _ := h.owner(name) // Entry reports a plugin that cannot be loaded.
		if p == nil {
			break
		}
		if p.hasResource(short) {
			return p.installation.Path(bundle.ResourceFile(short)), true
		}
		name, _ = p.manifest.Redirect(short)
	}
	return "", false
}

// usable lists the plugins that load. The others are reported when a task names them.
func (h *Host) usable() []*plugin {
	bundled, _ := h.bundled()
	all := []*plugin{bundled}
	loaders, _ := h.installed()
	for _, name := range slices.Sorted(maps.Keys(loaders)) {
		if p, err := loaders[name](); err == nil {
			all = append(all, p)
		}
	}
	return all
}
