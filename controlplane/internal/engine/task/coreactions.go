package task

import (
	"context"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// This file holds the parts of [actions.Engine] that each serve one core action.

func (h *actionHost) RunInstead(ctx context.Context, name string, args *value.Map) (action.Result, error) {
	c := h.caller
	entry, defaults, err := h.standIn(name)
	if err != nil {
		return action.Result{}, err
	}
	if defaults.Len() > 0 {
		rendered, err := h.Context(ctx).Resolve(defaults)
		if err != nil {
			return action.Result{}, err
		}
		args = rendered.(*value.Map).Clone().Update(args)
		playbook.RegisterSecrets(entry.Schema, args, c.env.Secrets)
	}
	return c.invoke(ctx, entry, action.Call{Name: name, Args: args, Forwarded: h.forwarded}, h.depth+1)
}

// standIn finds a module and its defaults. An action that another one has called knows no module_defaults.
func (h *actionHost) standIn(name string) (*catalog.Entry, *value.Map, error) {
	if h.depth > 0 {
		entry, err := h.findEntry(&action.Call{Name: name})
		return entry, nil, err
	}
	named, err := h.caller.env.Project.NameAction(h.caller.decision.task, name)
	if err != nil {
		return nil, nil, err
	}
	return named.Entry, named.Defaults, nil
}

func (h *actionHost) ReplaceFacts(facts *value.Map) {
	notes := h.caller.notes
	notes.mu.Lock()
	defer notes.mu.Unlock()
	notes.outcome.Facts = facts
}

func (h *actionHost) Hide() {
	notes := h.caller.notes
	notes.mu.Lock()
	defer notes.mu.Unlock()
	notes.noLog = true
}

func (h *actionHost) AddedHosts() []actions.AddedHost { return h.caller.attempt.input.AddedHosts }
