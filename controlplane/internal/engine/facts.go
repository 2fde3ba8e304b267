package engine

import (
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// FactCache keeps the facts of hosts from one run to the next.
type FactCache interface {
	// Load returns nil for a host whose facts are missing or stale.
	Load(host string) *value.Map
	Save(host string, facts *value.Map) error
}

// recallFacts gives a new host what was known of it before the run.
func (r *run) recallFacts(h *host) {
	switch {
	case r.Fleet != nil:
		h.store.AddFacts(r.Fleet.Facts(h.name))
	case r.FactCache != nil:
		facts := r.FactCache.Load(h.name)
		h.store.AddFacts(facts)
		h.gathered = facts.Bool("module_setup")
		h.store.TakeNewFacts()
	}
}

func (r *run) saveFacts() {
	if r.FactCache == nil {
		return
	}
	for name, h := range r.hosts {
		if facts, changed := h.store.TakeNewFacts(); changed {
			if err := r.FactCache.Save(name, facts); err != nil {
				r.say(event.Warning, "the facts could not be cached: %s", err)
				return
			}
		}
	}
}

// injected is the layer of facts as variables of their own.
func (r *run) injected(store *vars.Store) vars.Layer {
	layer := store.Layer(vars.Gathered)
	if !r.Compiler.Behaviour.NoInjectedFacts {
		return layer
	}
	const kept = "ansible_local"
	return vars.Funcs{
		Lookup: func(name string) (value.Value, bool) {
			v, ok := layer.Get(name)
			return v, ok && name == kept
		},
		List: func() []string { return defined(layer, []string{kept}) },
	}
}
