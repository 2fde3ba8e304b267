package actions

import (
	"context"
	"path"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

type forwardedArgs struct {
	Rest *value.Map `arg:",rest"`
}

// pythonEntry is for a module whose work depends on the node's Python. How to find that goes as the call's
// content, which no task can write, and which an executor of the last release ignores.
// Unless the module searches, it hears only of a Python that has been named.
func pythonEntry(name string, searches bool) catalog.Entry {
	run := func(ctx context.Context, engine Engine, invocation action.Invocation, _ forwardedArgs) (action.Result, error) {
		command, search, err := engine.NodePython(true)
		switch {
		case err != nil && searches: // Gathering must be able to run before the facts that these variables need exist.
			search = nil
		case err != nil:
			return action.Result{}, err
		case command != "":
			search = searchFor(command)
		case !searches:
			search = nil
		}
		var content *action.Content
		if search != nil {
			content = &action.Content{Data: value.JSONFormat{}.Append(nil, search)}
		}
		return forward(ctx, engine, name, invocation.Args, content)
	}
	e := actionWithModule(name, run)
	e.Detachable = true
	e.OneCall = true
	return e
}

// searchFor finds only the program of ansible_python_interpreter, which may have options, or env before it.
func searchFor(command string) *value.Map {
	var candidates value.List
	for word := range strings.FieldsSeq(command) {
		if path.Base(word) != "env" && !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			candidates = value.List{value.Text(word)}
			break
		}
	}
	return value.NewMap(2).Set("candidates", candidates).Set("unreported", value.Bool(true))
}
