// Package inventory reads Ansible inventories, matches host patterns, and gives
// each host's variables. It neither renders templates nor decrypts: the
// [Loader] is handed functions for both.
package inventory

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/musterfleet/muster/proto/value"
)

// Inventory holds hosts and groups. It is safe for concurrent use.
type Inventory struct {
	loader  Loader
	sources []string

	mu sync.RWMutex
	contents
	local atomic.Pointer[Host]
	// changes are what a refresh must do again.
	changes []func(*Inventory) error

	// generation counts changes, so that what is derived from the above knows when it is stale.
	generation atomic.Uint64
	groupsVar  atomic.Pointer[value.Map]
}

// contents is what a refresh replaces.
type contents struct {
	hosts          map[string]*Host
	hostOrder      []*Host
	groups         map[string]*group
	groupOrder     []*group
	oddGroup       string
	all, ungrouped *group
	// implicit has a host for each name of the local machine. The first that is
	// asked for, or that the inventory lists, becomes local and answers to them all.
	implicit []*Host

	sourceDirs []*varsDir
	// playbookDirs are all that have been read, and playbookDir is the one in force.
	playbookDirs []*varsDir
	playbookDir  *varsDir
}

func newInventory(l Loader) *Inventory {
	inv := &Inventory{loader: l, contents: contents{hosts: map[string]*Host{}, groups: map[string]*group{}}}
	inv.all, inv.ungrouped = inv.group("all"), inv.group("ungrouped")
	link(inv.all, inv.ungrouped)
	for _, name := range localNames {
		vars := value.NewMap(1).Set("ansible_connection", value.Text("local"))
		if l.LocalPython != "" {
			vars.Set("ansible_python_interpreter", value.Text(l.LocalPython))
		}
		inv.implicit = append(inv.implicit, &Host{Name: name, inv: inv, vars: vars, implicit: true})
	}
	return inv
}

var localNames = []string{"localhost", "127.0.0.1", "::1"}

// IsLocal reports whether a name is one of the control plane's own.
func IsLocal(name string) bool { return slices.Contains(localNames, name) }

// Host finds a host by name. The local machine is always there, though it is
// in no group unless the inventory lists it.
func (inv *Inventory) Host(name string) (*Host, bool) {
	inv.mu.RLock()
	defer inv.mu.RUnlock()
	h := inv.find(name)
	return h, h != nil
}

func (inv *Inventory) find(name string) *Host {
	if h := inv.hosts[name]; h != nil {
		return h
	}
	i := slices.Index(localNames, name)
	if i < 0 {
		return nil
	}
	inv.local.CompareAndSwap(nil, inv.implicit[i])
	return inv.local.Load()
}

// Groups returns the variable groups: the names of the hosts in each group.
func (inv *Inventory) Groups() *value.Map {
	if groups := inv.groupsVar.Load(); groups != nil {
		return groups
	}
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if groups := inv.groupsVar.Load(); groups != nil {
		return groups
	}
	groups := value.NewMap(len(inv.groupOrder))
	for _, g := range inv.groupOrder {
		members := inv.members(g)
		names := make(value.List, len(members))
		for i, h := range members {
			names[i] = value.Text(h.Name)
		}
		groups.Set(g.name, names)
	}
	inv.groupsVar.Store(groups)
	return groups
}

// invalidate drops all that was derived. The caller holds the write lock.
func (inv *Inventory) invalidate() {
	inv.generation.Add(1)
	inv.groupsVar.Store(nil)
}
