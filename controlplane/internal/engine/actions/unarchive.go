package actions

import (
	"context"
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

type unarchiveArgs struct {
	Src       string     `arg:"src,required"`
	RemoteSrc bool       `arg:"remote_src"`
	Copy      bool       `arg:"copy" default:"true"`
	Creates   string     `arg:"creates"`
	Decrypt   bool       `arg:"decrypt" default:"true"`
	Rest      *value.Map `arg:",rest"`
}

func unarchiveEntry() catalog.Entry { return actionWithModule("unarchive", unarchive) }

func unarchive(
	ctx context.Context, engine Engine, invocation action.Invocation, args unarchiveArgs,
) (action.Result, error) {
	if args.Creates != "" {
		if exists, err := existsOnNode(ctx, engine, args.Creates); exists || err != nil {
			return skipped("skipped, since %s exists", args.Creates), err
		}
	}
	if args.RemoteSrc || !args.Copy {
		return forward(ctx, engine, "unarchive", invocation.Args, nil)
	}
	content, err := findContent(ctx, engine, args.Src, args.Decrypt)
	if err != nil {
		return action.Result{}, fmt.Errorf("%w; for a URL or a file on the node, set remote_src", err)
	}
	return forward(ctx, engine, "unarchive", invocation.Args, content)
}
