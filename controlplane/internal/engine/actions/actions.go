// Package actions holds the core actions, which run inside the control plane.
package actions

import (
	"context"
	"errors"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// Engine is what core actions may ask for beyond what plugins may.
type Engine interface {
	action.Host
	// Context evaluates expressions with the task's variables.
	Context(context.Context) *jinja.Context
	RenderFile(ctx context.Context, name string, syntax jinja.Syntax, variables *value.Map) (string, error)
	// Inventory is for reading. Changes go through Affect.
	Inventory() *inventory.Inventory
	Versions() Versions
	// Behaviour is what ansible.cfg says.
	Behaviour() *config.Behaviour
	// Sleep waits, and does not hold up a server that is stopping.
	Sleep(ctx context.Context, length time.Duration) error
	// ManyCalls must come before the first of several forwarded calls, so that a loop's next item waits for all of
	// them.
	ManyCalls()
	// Affect adds to the changes that the task's outcome will make to the run.
	Affect(change func(*Effects))
	// Ask waits for the operator. In a rollout that is an approval, which has no text.
	Ask(ctx context.Context, question string, private bool) (answer string, answered bool, err error)
	// NodeVariable reads a connection variable of the host that the calls go to. It is empty if not set.
	NodeVariable(name string) (string, error)
	// NodePython returns the Python that is set for the host that the calls go to. If that is for the node to find,
	// it returns "" and how to search, which is empty for the usual way. Afresh ignores what it has found before.
	NodePython(afresh bool) (command string, search *value.Map, err error)
	// RunInstead runs a module as if the task had named it, with args over its module_defaults.
	RunInstead(ctx context.Context, name string, args *value.Map) (action.Result, error)
	// ReplaceFacts takes the place of all that the task's calls have reported.
	ReplaceFacts(facts *value.Map)
	// NoteJobEnded says that a background job has been seen to finish.
	NoteJobEnded(id string)
	// Hide keeps the task's result from being shown, as no_log does.
	Hide()
	// AddedHosts are those of the loop's earlier items, which the inventory does not have yet.
	AddedHosts() []AddedHost
	// Route says how the task reaches its node.
	Route() (Route, error)
	// Probe runs a module for the action's own use: also in check mode, and without
	// adding to the task's outcome. A node that is not back, or gives no answer
	// within patience, is an error, after which the next call logs in afresh.
	Probe(ctx context.Context, name string, args *value.Map, patience time.Duration) (action.Result, error)
}

// Route is the connection of a task.
type Route struct {
	// Runner is where its calls go. That is Host, unless the task is delegated.
	Host, Runner transport.Target
	Delegated    bool
	// BecomeUser is empty without become.
	BecomeUser, BecomeMethod string
	// Clients runs the programs that reach a node by themselves.
	Clients transport.Clients
}

// Expressions is an argument of bare expressions, which only a playbook can write.
type Expressions []*jinja.Expr

// Kind implements [value.Value].
func (Expressions) Kind() value.Kind { return value.KindOpaque }

// expressionsOf refuses text, which would have come from a variable, a node or a plugin.
func expressionsOf(name string, v value.Value) (Expressions, error) {
	expressions, ok := v.(Expressions)
	if !ok {
		return nil, errors.New(name + " must be written in the task itself: text from elsewhere is never evaluated")
	}
	return expressions, nil
}

// All lists the core actions, and the tasks that the compiler and the engine serve themselves.
func All() []catalog.Entry {
	return append(controlEntries(), debugEntry(), assertEntry(), failEntry(), pauseEntry(), setFactEntry(),
		includeVarsEntry(), validateEntry(), addHostEntry(), groupByEntry(), setStatsEntry(), copyEntry(),
		templateEntry(), gatherFactsEntry(), asyncStatusEntry(), assembleEntry(), fetchEntry(),
		scriptEntry(), unarchiveEntry(), uriEntry(), synchronizeEntry(), rebootEntry(), waitForConnectionEntry(),
		patchEntry(), pythonEntry("setup", true), pythonEntry("pip", false))
}

func entry[A any](
	name string,
	doc module.Doc,
	traits catalog.Traits,
	run func(context.Context, Engine, action.Invocation, A) (action.Result, error),
) catalog.Entry {
	a := action.New(
		name,
		doc,
		func(ctx context.Context, host action.Host, invocation action.Invocation, args A) (action.Result, error) {
			return run(ctx, host.(Engine), invocation, args)
		},
	)
	a.Resumable = true
	return catalog.Entry{Name: name, Doc: doc, Schema: a.Schema, Action: &a, Traits: traits}
}
