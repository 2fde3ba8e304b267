package inventory

import (
	"fmt"
	"strings"

	"github.com/musterfleet/muster/proto/value"
)

// Vars returns all that the inventory's sources and variable files give a host.
func (h *Host) Vars() *value.Map {
	vars := h.current().merged()
	vars.Delete("inventory_file")
	vars.Delete("inventory_dir")
	return vars
}

func (g *group) listed(shown func(*Host) bool) (names []string) {
	for _, h := range g.hosts {
		if g.name != "all" && shown(h) {
			names = append(names, h.Name)
		}
	}
	return names
}

// List describes the groups, and the hosts that are to be shown, as an inventory script would.
func (inv *Inventory) List(shown func(*Host) bool) *value.Map {
	inv.mu.RLock()
	list, hostvars, hosts := &value.Map{}, &value.Map{}, inv.hostOrder
	for _, g := range inv.groupOrder {
		entry := &value.Map{}
		if names := g.listed(shown); names != nil {
			entry.Set("hosts", value.Texts(names))
		}
		var children []string
		for _, child := range g.children {
			children = append(children, child.name)
		}
		if children != nil {
			entry.Set("children", value.Texts(children))
		}
		if entry.Len() > 0 {
			list.Set(g.name, entry)
		}
	}
	inv.mu.RUnlock()
	for _, h := range hosts {
		if vars := h.Vars(); shown(h) && vars.Len() > 0 {
			hostvars.Set(h.Name, vars)
		}
	}
	return list.Set("_meta", value.NewMap(2).Set("hostvars", hostvars).Set("profile", value.Text("inventory_legacy")))
}

// maxGraphSize stops groups that are children of each other's children many times over.
const maxGraphSize = 256 << 20

// Graph draws a group as a tree.
func (inv *Inventory) Graph(name string) (string, error) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	if inv.groups[name] == nil {
		return "", fmt.Errorf("the inventory has no group %q", name)
	}
	var out strings.Builder
	line := func(depth int, text string) {
		if out.WriteString(strings.Repeat("  |", depth)); depth > 0 {
			out.WriteString("--")
		}
		out.WriteString(text + "\n")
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
		for _, host := range g.listed(func(*Host) bool { return true }) {
			line(depth+1, host)
		}
	}
	if draw(inv.groups[name], 0); out.Len() > maxGraphSize {
		return "", fmt.Errorf("the graph is larger than the limit of %d MiB", maxGraphSize>>20)
	}
	return out.String(), nil
}
