package actions

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

type patchArgs struct {
	Src       string     `arg:"src"`
	PatchFile string     `arg:"patchfile"`
	RemoteSrc bool       `arg:"remote_src"`
	Rest      *value.Map `arg:",rest"`
}

func patchEntry() catalog.Entry { return actionWithModule("patch", patch) }

func patch(ctx context.Context, engine Engine, invocation action.Invocation, args patchArgs) (action.Result, error) {
	src := cmp.Or(args.Src, args.PatchFile)
	if src == "" {
		return action.Result{}, errors.New("src is required")
	}
	if args.RemoteSrc {
		return forward(ctx, engine, "patch", invocation.Args, nil)
	}
	content, err := findContent(ctx, engine, src, true)
	if err != nil {
		return action.Result{}, fmt.Errorf("%w; for a file on the node, set remote_src", err)
	}
	return forward(ctx, engine, "patch", invocation.Args, content)
}
