package actions

import (
	"context"
	"fmt"
	"os"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module/fragment"
	"github.com/musterfleet/muster/proto/value"
)

type assembleArgs struct {
	Src       string `arg:"src,required"`
	RemoteSrc bool   `arg:"remote_src" default:"true"`
	Decrypt   bool   `arg:"decrypt" default:"true"`
	fragment.Args
	Rest *value.Map `arg:",rest"`
}

func assembleEntry() catalog.Entry { return actionWithModule("assemble", assemble) }

func assemble(
	ctx context.Context, engine Engine, invocation action.Invocation, args assembleArgs,
) (action.Result, error) {
	if args.RemoteSrc {
		return forward(ctx, engine, "assemble", invocation.Args, nil)
	}
	dir, err := engine.FindFile(ctx, "files", args.Src)
	if err != nil {
		return action.Result{}, fmt.Errorf("%w; for a directory on the node, set remote_src", err)
	}
	read := os.ReadFile
	if args.Decrypt {
		read = func(path string) ([]byte, error) { return engine.ReadFile(ctx, path) }
	}
	joined, err := args.Join(dir, read)
	if err != nil {
		return action.Result{}, err
	}
	result, err := send(ctx, engine, args.Rest, &action.Content{Data: joined})
	// Where copy gives a list of diffs, assemble gives the one.
	diffs, _ := result.Values.Get("diff")
	if list, isList := diffs.(value.List); isList && len(list) > 0 {
		result.Values.Set("diff", list[0])
	} else {
		result.Values.Delete("diff")
	}
	return result, err
}
