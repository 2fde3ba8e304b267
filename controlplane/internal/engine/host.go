package engine

import (
	"slices"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/inventory"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// host is what a run knows of one machine.
type host struct {
	name string
	// listed is nil for a delegate that the inventory lacks.
	listed    *inventory.Host
	inventory vars.Layer
	store     *vars.Store
	// own is the host's entry in hostvars.
	own        func() value.Value
	prediction *prediction

	counts              event.Counts
	updated, resources  int
	failed, unreachable bool
	played, gathered    bool
	// owed names the handlers that never ran. Debts also holds those that failed, and inherited those of an earlier run.
	owed             []string
	debts, inherited []Debt
}

func (h *host) out() bool { return h.failed || h.unreachable }

// prediction is what a why-run expects earlier tasks to have done.
type prediction struct {
	paths [][]byte
	// anything is set once a change could have been to anything at all.
	anything bool
	// guesses are the variables that hold, or come from, the output of a command that did not run.
	guesses []string
}

func (p *prediction) clone() *prediction {
	return &prediction{slices.Clone(p.paths), p.anything, slices.Clone(p.guesses)}
}

func (p *prediction) add(o *Outcome) {
	// Beyond this many, sending them with every call costs more than it tells.
	const mostPaths = 200
	if o.Blind {
		p.guesses = slices.Concat(p.guesses, o.Registered.Names(), o.Set.Names())
	}
	if !o.Changed {
		return
	}
	for _, path := range o.Paths {
		p.paths = append(p.paths, []byte(path))
	}
	p.anything = p.anything || o.Blind || len(o.Paths) == 0 || len(p.paths) > mostPaths
	p.paths = p.paths[max(0, len(p.paths)-mostPaths):]
}

// member is a host within one batch of a play, or within a custom resource.
type member struct {
	*host
	// halted is set by a failure, until a rescue takes it up.
	halted bool
	ended  bool
	// leaving is the role that end_role has ended.
	leaving *playbook.Role
	// skippedBy is set while the host is in a block whose guard skipped it.
	skippedBy string
	// notices are the names that tasks have notified, and notified the keys of the handlers that are due.
	notices  []string
	notified map[string]bool
	ranRoles map[string]bool

	varsFiles []*value.Map
	// varsFilesSettled is set once the name of every vars file is known.
	varsFilesSettled bool

	// within is the call of the custom resource that the member exists for.
	within *turn
}

func (m *member) active() bool { return !m.halted && !m.ended && !m.unreachable && m.leaving == nil }

func where(members []*member, keep func(*member) bool) []*member {
	if !slices.ContainsFunc(members, func(m *member) bool { return !keep(m) }) {
		return members
	}
	return slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return !keep(m) })
}

func (r *run) host(name string) *host {
	r.mu.RLock()
	h, ok := r.hosts[name]
	r.mu.RUnlock()
	if ok && h.listed != nil {
		return h
	}
	listed, inInventory := r.Inventory.Host(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	known, ok := r.hosts[name]
	if ok && (known.listed != nil || !inInventory) {
		return known
	}
	h = &host{name: name, inventory: (*value.Map)(nil), store: &vars.Store{}, prediction: &prediction{}, inherited: slices.Clone(r.Owed[name])}
	if ok { // add_host has listed a former delegate.
		h.store = known.store
	} else {
		r.recallFacts(h)
	}
	if inInventory {
		h.listed, h.inventory = listed, vars.Funcs{Lookup: listed.Var, List: listed.VarNames}
	}
	h.own = sync.OnceValue(func() value.Value { return r.ownScope(h) })
	r.hosts[name] = h
	return h
}

// count adds a task's outcome to the recap.
func (h *host) count(o *Outcome, resource, rescuable bool) {
	c := &h.counts
	switch {
	case o.Status == event.Skipped:
		c.Skipped++
	case !o.failed() || o.Ignored:
		c.OK++
		if o.Changed {
			c.Changed++
		}
		if o.Ignored {
			c.Ignored++
		}
	case o.Status == event.Unreachable:
		c.Unreachable++
	case rescuable:
		c.Rescued++
	default:
		c.Failed++
	}
	if resource {
		h.resources++
		if o.Changed {
			h.updated++
		}
	}
}
