package main

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/musterfleet/muster/plugins/sdk"
)

type stampArgs struct {
	Path    string `arg:"path,required,path" doc:"The file on the node."`
	Release string `arg:"release" doc:"The default is the variable app_release."`
}

// planStamp runs on the node.
func planStamp(_ context.Context, _ *sdk.Node, args stampArgs) (sdk.Plan, error) {
	previous, err := os.ReadFile(args.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sdk.Plan{}, err
	}
	var plan sdk.Plan
	if string(previous) != args.Release {
		plan = sdk.Change("stamp %s with %s", args.Path, args.Release).
			By(func(context.Context) error { return os.WriteFile(args.Path, []byte(args.Release), 0o644) })
	}
	return plan.Returning(sdk.MapOf(sdk.Values{"previous": string(previous)})), nil
}

// stamp runs on the control plane, where the variables are.
func stamp(ctx context.Context, task *sdk.Task, args stampArgs) (sdk.Result, error) {
	if args.Release == "" {
		if err := task.Var(ctx, "app_release", &args.Release); err != nil {
			return sdk.Result{}, err
		}
	}
	return task.Run(ctx, "stamp", sdk.Args{"path": args.Path, "release": args.Release})
}

func stampModule() sdk.Feature { return sdk.NewModule("stamp", planStamp) }

func stampAction() sdk.Feature {
	return sdk.NewAction("stamp", stamp, sdk.Resumable(), sdk.Doc{
		Summary:  "Record on the node which release it runs.",
		Examples: `- acme.tools.stamp: {path: /srv/app/RELEASE}`,
		Returns:  []sdk.Return{{Name: "previous", Type: "str", Doc: "The release that it ran before."}},
	})
}
