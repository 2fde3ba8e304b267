package sdk

import (
	"context"
	"errors"

	"github.com/musterfleet/muster/plugins/internal/feature"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
)

type (
	// Node is a module's view of the machine that it runs on.
	Node = module.Node
	// Plan is what a module would change. The zero Plan changes nothing.
	Plan = module.Plan
	// Diff is one thing before and after a change.
	Diff = module.Diff
	// Command is a program for [Node.Run].
	Command = module.Command
	// Exit is how a [Command] ended.
	Exit = module.Exit
)

// Change plans one change, described as an imperative: "create directory %s".
// [Plan.By] says how to make it.
func Change(format string, args ...any) Plan { return module.Change(format, args...) }

// NewModule makes a module: code that runs on the node, to which muster sends
// the plugin's binary once. The plan function observes the node and must not
// change it; check mode, diffs and "changed" follow from the plan. An action of
// the same name takes the module's tasks, and may pass them on with [Task.Run].
func NewModule[A any](name string, plan func(context.Context, *Node, A) (Plan, error), options ...Option) Feature {
	m := module.New(name, func(ctx context.Context, node *Node, args A) (Plan, error) {
		p, err := plan(ctx, node, args)
		if failure, ok := errors.AsType[*Failure](err); ok {
			err = &module.Failure{
				Message: err.Error(),
				Values:  MapOf(failure.Result.Values),
				Changed: failure.Result.Changed,
			}
		}
		return p, err
	}).Documented(settle(options).doc)
	return Feature(feature.New(func(p *action.Plugin) { p.Modules = append(p.Modules, m) }))
}
