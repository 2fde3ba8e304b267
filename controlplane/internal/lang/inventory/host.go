package inventory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/proto/value"
)

// maxHosts bounds an inventory.
const maxHosts = 1_000_000

// Host is one machine of an [Inventory].
type Host struct {
	Name string

	inv    *Inventory
	groups []*group
	// origin holds inventory_file and inventory_dir.
	origin *value.Map
	// vars are those that the inventory sources themselves give. The hosts of a
	// range share one map, so it is replaced rather than changed.
	vars     *value.Map
	implicit bool
	// regrouped says that the host has left the group ungrouped.
	regrouped bool

	view atomic.Pointer[view]
	// successor is the same host after a refresh.
	successor atomic.Pointer[Host]
}

// view is what a host's groups and variables come to, in one generation of the inventory.
type view struct {
	generation uint64
	// layers has the strongest first.
	layers     []*value.Map
	groupNames value.List
}

// host finds a host, or makes it. As in Ansible, only the first mention sets the port.
func (inv *Inventory) host(at address, origin *value.Map) (*Host, error) {
	if h := inv.hosts[at.name]; h != nil {
		return h, nil
	}
	if len(inv.hosts) == maxHosts {
		return nil, fmt.Errorf("the inventory has more than the limit of %d hosts", maxHosts)
	}
	h := &Host{Name: at.name, inv: inv, origin: origin}
	if at.port != 0 {
		h.vars = value.NewMap(1).Set("ansible_port", value.Int(at.port))
	}
	inv.hosts[h.Name] = h
	inv.hostOrder = append(inv.hostOrder, h)
	if slices.Contains(localNames, h.Name) {
		inv.local.CompareAndSwap(nil, h)
	}
	return h, nil
}

func (h *Host) setVars(vars *value.Map) {
	if h.vars.Len() == 0 {
		h.vars = vars
	} else if vars.Len() > 0 {
		h.vars = h.inv.loader.Rule.Combine(h.vars, vars)
	}
}

// Var returns the strongest value that the inventory gives a variable.
func (h *Host) Var(name string) (value.Value, bool) {
	for _, layer := range h.current().layers {
		if v, ok := layer.Get(name); ok {
			return v, true
		}
	}
	return nil, false
}

// VarNames returns the names that [Host.Var] knows, from the weakest source to the strongest.
func (h *Host) VarNames() []string { return h.current().merged().Names() }

func (v *view) merged() *value.Map {
	merged := &value.Map{}
	for _, layer := range slices.Backward(v.layers) {
		merged.Update(layer)
	}
	return merged
}

// GroupNames returns the variable group_names: the host's groups and their
// ancestors, sorted, without all.
func (h *Host) GroupNames() value.List { return h.current().groupNames }

func (h *Host) current() *view {
	if successor := h.successor.Load(); successor != nil {
		return successor.current()
	}
	if v := h.view.Load(); v != nil && v.generation == h.inv.generation.Load() {
		return v
	}
	h.inv.mu.RLock()
	defer h.inv.mu.RUnlock()
	v := h.resolve(h.inv.varsDirs())
	h.view.Store(v)
	return v
}

func (h *Host) resolve(dirs []*varsDir) *view {
	inv := h.inv
	groups := slices.DeleteFunc(reach(h.groups, parentsOf), func(g *group) bool { return g == inv.all })
	slices.SortFunc(groups, func(a, b *group) int { return strings.Compare(a.name, b.name) })
	v := &view{generation: inv.generation.Load(), groupNames: make(value.List, len(groups))}
	for i, g := range groups {
		v.groupNames[i] = value.Text(g.name)
	}
	slices.SortStableFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.priority, b.priority))
	})

	add := func(layer *value.Map) {
		if layer.Len() > 0 {
			v.layers = append(v.layers, layer)
		}
	}
	for _, layer := range inv.groupLayers(groups, dirs) {
		add(layer)
	}
	add(h.origin)
	add(h.vars)
	for _, dir := range dirs {
		for _, from := range dir.sources {
			add(from.hosts[h.Name])
		}
	}
	if inv.loader.Rule == vars.Merge {
		v.layers = []*value.Map{vars.Merge.Combine(v.layers...)}
	}
	slices.Reverse(v.layers)
	return v
}

func originOf(file, dir value.Value) *value.Map {
	return value.NewMap(2).Set("inventory_file", file).Set("inventory_dir", dir)
}
