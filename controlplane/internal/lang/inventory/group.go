package inventory

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/proto/value"
)

const (
	maxGroupDepth = 100
	priorityVar   = "ansible_group_priority"
)

type group struct {
	name              string
	hosts             []*Host
	parents, children []*group
	// vars are those that the inventory sources themselves give.
	vars value.Map
	rule vars.Rule
	// depth is the longest way up to the group all.
	depth, priority int
}

// group finds a group, or makes it.
func (inv *Inventory) group(name string) *group {
	if inv.groups[name] == nil && inv.oddGroup == "" && safeName(name) != name {
		inv.oddGroup = name
	}
	if inv.loader.SafeGroupNames {
		name = safeName(name)
	}
	g := inv.groups[name]
	if g == nil {
		g = &group{name: name, priority: 1, rule: inv.loader.Rule}
		inv.groups[name] = g
		inv.groupOrder = append(inv.groupOrder, g)
	}
	return g
}

// OddGroupName returns the first name of a group, as written, that could not be a variable's. It may be empty.
func (inv *Inventory) OddGroupName() string {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	return inv.oddGroup
}

func (g *group) setVar(name string, v value.Value) error {
	if name != priorityVar {
		if old, isSet := g.vars.Get(name); isSet && g.rule == vars.Merge {
			v, _ = g.rule.Combine(value.NewMap(1).Set(name, old), value.NewMap(1).Set(name, v)).Get(name)
		}
		g.vars.Set(name, v)
		return nil
	}
	priority, err := strconv.Atoi(value.String(v))
	if err != nil {
		return fmt.Errorf("%s of group %q must be a whole number", priorityVar, g.name)
	}
	g.priority = priority
	return nil
}

func (g *group) addHost(h *Host) (added bool) {
	if slices.Contains(h.groups, g) {
		return false
	}
	g.hosts, h.groups = append(g.hosts, h), append(h.groups, g)
	return true
}

func (g *group) addChild(child *group) (added bool, err error) {
	if slices.Contains(child.parents, g) {
		return false, nil
	}
	if child == g || child.name == "all" ||
		len(child.children) > 0 && slices.Contains(reach([]*group{g}, parentsOf), child) {
		return false, fmt.Errorf("group %q cannot be a child of %q: it would contain itself", child.name, g.name)
	}
	if !child.sink(g.depth + 1) {
		return false, fmt.Errorf("groups nest deeper than the limit of %d at %q", maxGroupDepth, child.name)
	}
	link(g, child)
	return true, nil
}

func link(parent, child *group) {
	parent.children, child.parents = append(parent.children, child), append(child.parents, parent)
	child.depth = max(child.depth, parent.depth+1)
}

// sink moves g down to depth at least, and its descendants below it.
func (g *group) sink(depth int) (withinLimit bool) {
	if depth <= g.depth {
		return true
	}
	g.depth = depth
	return depth <= maxGroupDepth &&
		!slices.ContainsFunc(g.children, func(child *group) bool { return !child.sink(depth + 1) })
}

func parentsOf(g *group) []*group  { return g.parents }
func childrenOf(g *group) []*group { return g.children }

// reach returns the groups from and all that step leads to, nearest first.
func reach(from []*group, step func(*group) []*group) []*group {
	found := slices.Clone(from)
	seen := map[*group]bool{}
	for _, g := range from {
		seen[g] = true
	}
	for i := 0; i < len(found); i++ {
		for _, g := range step(found[i]) {
			if !seen[g] {
				seen[g] = true
				found = append(found, g)
			}
		}
	}
	return found
}

// members returns the hosts of g and then those of its descendants, level by level.
func (inv *Inventory) members(g *group) []*Host {
	if len(g.children) == 0 {
		return g.hosts
	}
	var members hostSet
	for _, inner := range reach([]*group{g}, childrenOf) {
		for _, h := range inner.hosts {
			if !h.implicit || g != inv.all {
				members.add(h)
			}
		}
	}
	return members.order
}

// adopt puts each of groups that has no parent under all.
func (inv *Inventory) adopt(groups []*group) error {
	for _, g := range groups {
		if g != inv.all && len(g.parents) == 0 {
			if _, err := inv.all.addChild(g); err != nil {
				return err
			}
		}
	}
	return nil
}

// sortUngrouped keeps each of hosts in the group ungrouped just while it has no other.
func (inv *Inventory) sortUngrouped(hosts []*Host) {
	removed := false
	for _, h := range hosts {
		grouped := slices.ContainsFunc(h.groups, func(g *group) bool { return g != inv.all && g != inv.ungrouped })
		if i := slices.Index(h.groups, inv.ungrouped); grouped && i >= 0 {
			h.groups = slices.Delete(h.groups, i, i+1)
			h.regrouped = true
			removed = true
		} else if !grouped && !h.implicit {
			inv.ungrouped.addHost(h)
		}
	}
	if removed {
		inv.ungrouped.hosts = slices.DeleteFunc(inv.ungrouped.hosts, func(h *Host) bool { return h.regrouped })
	}
}

// hostSet keeps hosts in the order in which they were first added.
type hostSet struct {
	order []*Host
	has   map[*Host]bool
}

func (s *hostSet) add(hosts ...*Host) {
	if s.has == nil {
		s.has = make(map[*Host]bool, len(hosts))
	}
	for _, h := range hosts {
		if !s.has[h] {
			s.has[h] = true
			s.order = append(s.order, h)
		}
	}
}
