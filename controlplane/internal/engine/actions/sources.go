package actions

import (
	"context"
	"fmt"
	"os"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// actionWithModule is the control plane's half of a module, whose schema and documentation it takes.
func actionWithModule[A any](
	name string, run func(context.Context, Engine, action.Invocation, A) (action.Result, error),
) catalog.Entry {
	e := entry(name, module.Doc{}, catalog.Traits{CarriesGuards: true}, run)
	e.Schema = &value.Schema{Of: name}
	return e
}

func forward(
	ctx context.Context, engine Engine, name string, args *value.Map, content *action.Content,
) (action.Result, error) {
	return engine.Run(ctx, action.Call{Name: name, Module: true, Args: args, Content: content, Forwarded: true})
}

// findContent offers a file from under files/.
func findContent(ctx context.Context, engine Engine, name string, decrypt bool) (*action.Content, error) {
	path, err := engine.FindFile(ctx, "files", name)
	if err != nil {
		return nil, err
	}
	return contentAt(ctx, engine, path, decrypt)
}

func contentAt(ctx context.Context, engine Engine, path string, decrypt bool) (*action.Content, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if decrypt && project.IsVault(path) {
		data, err := engine.ReadFile(ctx, path)
		return &action.Content{Data: data}, err
	}
	return &action.Content{Path: path}, nil
}

func existsOnNode(ctx context.Context, engine Engine, path string) (bool, error) {
	args := value.NewMap(5).Set("path", value.Text(path)).Set("follow", value.Bool(true))
	for _, detail := range []string{"get_checksum", "get_mime", "get_attributes"} {
		args.Set(detail, value.Bool(false))
	}
	result, err := engine.Run(ctx, action.Call{Name: "stat", Module: true, Args: args})
	return result.Values.Map("stat").Bool("exists"), err
}

func skipped(format string, args ...any) action.Result {
	return action.Result{Skipped: true, Message: fmt.Sprintf(format, args...)}
}
