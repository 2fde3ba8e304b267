package inventory

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/proto/value"
)

// FilesPlugin is the name of the vars plugin that reads group_vars and host_vars, which this package does itself.
const FilesPlugin = "host_group_vars"

// Plugins runs the inventory and vars plugins that were written for Ansible.
type Plugins interface {
	// InventoryPlugins lists those that are enabled, and so are offered every source.
	InventoryPlugins() []string
	// ReadSource returns what a plugin adds to the inventory, or nil if it declines the source.
	ReadSource(ctx context.Context, plugin, path string, known Listing) (*Listing, error)
	// VarsPlugins lists them from the weakest to the strongest, [FilesPlugin] among them.
	VarsPlugins() ([]string, error)
	// ReadVars returns the variables of groups and of hosts, by name.
	ReadVars(plugin string, question VarsQuestion) (groups, hosts *value.Map, err error)
}

// Listing is an inventory, or a part of one, as its sources give it.
type Listing struct {
	Groups []ListedGroup
	Hosts  []ListedHost
}

// ListedGroup is a group with its direct members.
type ListedGroup struct {
	Name            string
	Vars            *value.Map
	Hosts, Children []string
}

// ListedHost is a host.
type ListedHost struct {
	Name string
	Vars *value.Map
}

// VarsQuestion asks a vars plugin about one directory.
type VarsQuestion struct {
	Directory string
	// BesideInventory is set for the directory of an inventory source.
	BesideInventory bool
	// Implicit lists those of Hosts that no source lists.
	Groups, Hosts, Implicit []string
	Known                   Listing
}

// listing describes groups and hosts. Every parent and every group of a host must be among them.
func listing(groups []*group, hosts []*Host) Listing {
	var all Listing
	members := map[*group][]string{}
	for _, h := range hosts {
		all.Hosts = append(all.Hosts, ListedHost{h.Name, h.origin.Clone().Update(h.vars)})
		for _, g := range h.groups {
			members[g] = append(members[g], h.Name)
		}
	}
	children := map[*group][]string{}
	for _, g := range groups {
		for _, parent := range g.parents {
			children[parent] = append(children[parent], g.name)
		}
	}
	for _, g := range groups {
		all.Groups = append(all.Groups, ListedGroup{g.name, &g.vars, members[g], children[g]})
	}
	return all
}

// offerToPlugins reports whether an enabled plugin has taken the source.
func (r reader) offerToPlugins(ctx context.Context, path string) (claimed bool, err error) {
	if r.loader.Plugins == nil {
		return false, nil
	}
	for _, plugin := range r.loader.Plugins.InventoryPlugins() {
		added, err := r.loader.Plugins.ReadSource(ctx, plugin, path, listing(r.groupOrder, r.hostOrder))
		if err != nil {
			return false, source.At(source.Pos{File: &source.File{Path: path}}, err)
		}
		if added != nil {
			return true, r.add(added)
		}
	}
	return false, nil
}

// readWithPlugin reads a file that names its plugin.
func (r reader) readWithPlugin(ctx context.Context, name *yaml.Node) error {
	if r.loader.Plugins == nil {
		return source.Errorf(name.Pos, "the inventory plugin %q cannot be used here", name.Text)
	}
	path, err := filepath.Abs(name.Pos.File.Path)
	if err != nil {
		return err
	}
	added, err := r.loader.Plugins.ReadSource(ctx, name.Text, path, listing(r.groupOrder, r.hostOrder))
	if err != nil {
		return source.At(name.Pos, err)
	}
	if added == nil {
		return source.Errorf(name.Pos, "the inventory plugin %s declines this file", name.Text).
			WithHint("most plugins want a name with a certain ending; see `ansible-doc -t inventory " + name.Text + "`")
	}
	if err := r.add(added); err != nil {
		return source.At(name.Pos, err)
	}
	return nil
}

func (r reader) add(added *Listing) error {
	for _, listed := range added.Hosts {
		h, err := r.host(address{name: listed.Name}, r.origin)
		if err != nil {
			return err
		}
		h.setVars(listed.Vars)
	}
	for _, listed := range added.Groups {
		r.group(listed.Name)
	}
	for _, listed := range added.Groups {
		if err := r.addGroup(listed); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) addGroup(listed ListedGroup) error {
	g := r.group(listed.Name)
	for name, v := range listed.Vars.All() {
		if err := g.setVar(name, v); err != nil {
			return err
		}
	}
	for _, name := range listed.Hosts {
		h := r.hosts[name]
		if h == nil {
			return errors.New("the plugin has put " + name + " in a group, but not in the inventory")
		}
		g.addHost(h)
	}
	for _, name := range listed.Children {
		if _, err := g.addChild(r.group(name)); err != nil {
			return err
		}
	}
	return nil
}

func (l Loader) varsPlugins() ([]string, error) {
	if l.Plugins == nil {
		return []string{FilesPlugin}, nil
	}
	return l.Plugins.VarsPlugins()
}

// askVarsPlugin asks about each group and each host once.
func (inv *Inventory) askVarsPlugin(plugin string, dir *varsDir, groups []*group, hosts []*Host) (*varsSource, error) {
	said := dir.plugins[plugin]
	if said == nil {
		said = &varsSource{groups: map[string]*value.Map{}, hosts: map[string]*value.Map{}}
		dir.plugins[plugin] = said
	}
	question := VarsQuestion{Directory: dir.path, BesideInventory: slices.Contains(inv.sourceDirs, dir)}
	for _, g := range groups {
		if _, asked := said.groups[g.name]; !asked {
			question.Groups = append(question.Groups, g.name)
		}
	}
	// A listed localhost hides the implicit one.
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h *Host) bool { return h.implicit && inv.hosts[h.Name] != nil })
	for _, h := range hosts {
		if _, asked := said.hosts[h.Name]; !asked {
			question.Hosts = append(question.Hosts, h.Name)
		}
		if h.implicit {
			question.Implicit = append(question.Implicit, h.Name)
		}
	}
	if question.Groups == nil && question.Hosts == nil {
		return said, nil
	}
	question.Known = listing(groups, hosts)
	ofGroups, ofHosts, err := inv.loader.Plugins.ReadVars(plugin, question)
	if err != nil {
		return nil, err
	}
	for _, name := range question.Groups {
		said.groups[name] = ofGroups.Map(name)
	}
	for _, name := range question.Hosts {
		said.hosts[name] = ofHosts.Map(name)
	}
	return said, nil
}
