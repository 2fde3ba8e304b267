package actions

import (
	"context"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

type setupArgs struct {
	Rest *value.Map `arg:",rest"`
}

func setupEntry() catalog.Entry {
	e := actionWithModule("setup", setup)
	e.Detachable = true
	e.OneCall = true
	return e
}

// setup has the node look for its Python too, unless one is set. The search goes as the call's content,
// which no task can write, and which an executor of the last release ignores.
func setup(ctx context.Context, engine Engine, invocation action.Invocation, _ setupArgs) (action.Result, error) {
	var content *action.Content
	// Gathering must be able to run before the facts that these variables need exist.
	if _, search, err := engine.NodePython(true); err == nil && search != nil {
		content = &action.Content{Data: value.JSONFormat{}.Append(nil, search)}
	}
	return forward(ctx, engine, "setup", invocation.Args, content)
}
