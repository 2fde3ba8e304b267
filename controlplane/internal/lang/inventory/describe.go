package inventory

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// Description says what to tell of an inventory.
type Description struct {
	// Shown picks the hosts.
	Shown func(*Host) bool
	// Export leaves variables with the group or the host that has them, instead of giving each host all of its own.
	Export bool
}

// Vars returns a host's variables.
func (d Description) Vars(h *Host) *value.Map {
	if d.Export {
		layers := []*value.Map{h.vars}
		for _, dir := range h.inv.varsDirs() {
			layers = append(layers, dir.hosts.vars[h.Name])
		}
		return h.inv.loader.Rule.Combine(layers...).Clone()
	}
	vars := h.current().merged()
	vars.Delete("inventory_file")
	vars.Delete("inventory_dir")
	return vars
}

func (inv *Inventory) groupVars(g *group) *value.Map {
	layers := []*value.Map{&g.vars}
	for _, dir := range inv.varsDirs() {
		layers = append(layers, dir.groups.vars[g.name])
	}
	vars := inv.loader.Rule.Combine(layers...).Clone()
	if g.priority != 1 {
		vars.Set(priorityVar, value.Int(g.priority))
	}
	return vars
}

func (d Description) hosts(g *group) []*Host {
	return slices.DeleteFunc(slices.Clone(g.hosts), func(h *Host) bool { return g.name == "all" || !d.Shown(h) })
}

func setUnlessEmpty(m *value.Map, name string, v value.Value) {
	if value.Truthy(v) {
		m.Set(name, v)
	}
}

// List describes the groups and hosts as an inventory script would. Nothing may change the inventory meanwhile.
func (d Description) List(inv *Inventory) *value.Map {
	list := &value.Map{}
	hostvars := &value.Map{}
	for _, g := range inv.groupOrder {
		var hosts, children value.List
		for _, h := range d.hosts(g) {
			hosts = append(hosts, value.Text(h.Name))
		}
		for _, child := range g.children {
			children = append(children, value.Text(child.name))
		}
		entry := &value.Map{}
		setUnlessEmpty(entry, "hosts", hosts)
		setUnlessEmpty(entry, "children", children)
		if d.Export {
			setUnlessEmpty(entry, "vars", inv.groupVars(g))
		}
		setUnlessEmpty(list, g.name, entry)
	}
	for _, h := range inv.hostOrder {
		if d.Shown(h) {
			setUnlessEmpty(hostvars, h.Name, d.Vars(h))
		}
	}
	return list.Set("_meta", value.NewMap(2).Set("hostvars", hostvars).Set("profile", value.Text("inventory_legacy")))
}

// Tree describes them as a YAML inventory would. Each is spelled out where it is first met.
func (d Description) Tree(inv *Inventory) *value.Map {
	metGroups := map[*group]bool{}
	metHosts := map[*Host]bool{}
	var describe func(g *group) *value.Map
	describe = func(g *group) *value.Map {
		entry := &value.Map{}
		children := &value.Map{}
		hosts := &value.Map{}
		for _, child := range g.children {
			if metGroups[child] {
				children.Set(child.name, &value.Map{})
			} else {
				metGroups[child] = true
				setUnlessEmpty(children, child.name, describe(child))
			}
		}
		for _, h := range d.hosts(g) {
			hosts.Set(h.Name, &value.Map{})
			if !metHosts[h] {
				metHosts[h] = true
				hosts.Set(h.Name, d.Vars(h))
			}
		}
		setUnlessEmpty(entry, "children", children)
		setUnlessEmpty(entry, "hosts", hosts)
		if d.Export {
			setUnlessEmpty(entry, "vars", inv.groupVars(g))
		}
		return entry
	}
	return value.NewMap(1).Set("all", describe(inv.all))
}

// maxGraphSize stops groups that are children of each other's children many times over.
const maxGraphSize = 256 << 20

// Graph draws a group as a tree. Unless spell is nil, it adds variables in the form that spell gives them.
func (d Description) Graph(inv *Inventory, name string, spell func(*value.Map) *value.Map) (string, error) {
	if inv.groups[name] == nil {
		return "", fmt.Errorf("the inventory has no group %q", name)
	}
	var out strings.Builder
	line := func(depth int, text string) {
		out.WriteString(strings.Repeat("  |", depth))
		if depth > 0 {
			out.WriteString("--")
		}
		out.WriteString(text + "\n")
	}
	variables := func(depth int, read func() *value.Map) {
		if spell == nil {
			return
		}
		vars := spell(read())
		for _, name := range slices.Sorted(slices.Values(vars.Names())) {
			v, _ := vars.Get(name)
			line(depth, "{"+name+" = "+value.String(v)+"}")
		}
	}
	var draw func(g *group, depth int)
	draw = func(g *group, depth int) {
		if out.Len() > maxGraphSize {
			return
		}
		line(depth, "@"+g.name+":")
		for _, child := range g.children {
			draw(child, depth+1)
		}
		for _, h := range d.hosts(g) {
			line(depth+1, h.Name)
			variables(depth+2, func() *value.Map { return d.Vars(h) })
		}
		variables(depth+1, func() *value.Map { return inv.groupVars(g) })
	}
	draw(inv.groups[name], 0)
	if out.Len() > maxGraphSize {
		return "", fmt.Errorf("the graph is larger than the limit of %d MiB", maxGraphSize>>20)
	}
	return out.String(), nil
}
