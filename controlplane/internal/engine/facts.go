package engine

import (
	"cmp"
	"maps"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// FactCache keeps the facts of hosts from one run to the next.
type FactCache interface {
	// Load returns nil for a host whose facts are missing or stale.
	Load(host string) *value.Map
	Save(host string, facts *value.Map) error
}

// wereGathered reports whether facts come from a gathering, and not only from tasks that report a few.
func wereGathered(facts *value.Map) bool {
	return facts.Bool("module_setup") || facts.Bool(actions.GatheredFact)
}

// recallFacts gives a new host what was known of it before the run.
func (all *hosts) recallFacts(h *host) {
	fleet := all.run.engine.Fleet
	cache := all.run.engine.Options.FactCache
	switch {
	case fleet != nil && fleet.Enrolled(h.name):
		h.store.SetStoredFacts(func() *value.Map { return fleet.Facts(h.name) })
	case cache != nil:
		facts := cache.Load(h.name)
		h.store.AddFacts(facts)
		h.gathered = wereGathered(facts)
		h.store.TakeNewFacts()
	}
}

// noteFacts keeps, for the verdict, what an enrolled node has said of itself in a task of h.
func (all *hosts) noteFacts(h *host, o *task.Outcome) {
	fleet := all.run.engine.Fleet
	name := cmp.Or(o.FactsHost, h.name)
	facts := o.Facts
	// The server is the cache of its nodes, so it keeps what a fact cache would.
	if o.Effects.Cacheable && all.run.engine.Options.FactCache != nil {
		facts = vars.Replace.Combine(facts, o.Set)
	}
	if facts.Len() == 0 || fleet == nil || !fleet.Enrolled(name) {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.reported[name] = append(all.reported[name], facts)
}

// noteGathered keeps the names of a host's facts, which a host that has none would be expected to have too.
func (all *hosts) noteGathered(facts *value.Map) {
	if all.run.engine.Scheduler == nil {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for name := range facts.All() {
		all.gathered[name] = true
	}
	for _, name := range vars.ConnectionFacts(facts) {
		delete(all.gathered, name)
	}
}

func (all *hosts) isGathered(name string) bool {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return all.gathered[name]
}

func (all *hosts) gatheredNames() []string {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return slices.Sorted(maps.Keys(all.gathered))
}

func (all *hosts) reportedFacts() map[string]*value.Map {
	byHost := make(map[string]*value.Map, len(all.reported))
	for name, facts := range all.reported {
		byHost[name] = vars.Replace.Combine(facts...)
	}
	return byHost
}

func (all *hosts) saveFacts() {
	cache := all.run.engine.Options.FactCache
	if cache == nil {
		return
	}
	for name, h := range all.byName {
		facts, changed := h.store.TakeNewFacts()
		if !changed {
			continue
		}
		if err := cache.Save(name, facts); err != nil {
			all.run.env.Say(event.Warning, "the facts could not be cached: %s", err)
			return
		}
	}
}

// injected is the layer of facts as variables of their own.
func (r *run) injected(store *vars.Store) vars.Layer {
	layer := store.Layer(vars.Gathered)
	if !r.engine.Behaviour.NoInjectedFacts {
		return layer
	}
	const kept = "ansible_local"
	return vars.Funcs{
		Lookup: func(name string) (value.Value, bool) {
			if name != kept {
				return nil, false
			}
			return layer.Get(name)
		},
		List: func() []string { return defined(layer, []string{kept}) },
	}
}
