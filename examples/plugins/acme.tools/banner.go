package main

import (
	"context"

	"github.com/musterfleet/muster/plugins/sdk"
)

type bannerArgs struct {
	Template string `arg:"template,required" doc:"Rendered on the control plane."`
	Dest     string `arg:"dest" default:"/etc/motd" doc:"The file on the node."`
}

func banner(ctx context.Context, task *sdk.Task, args bannerArgs) (sdk.Result, error) {
	text, err := task.RenderFile(ctx, args.Template)
	if err != nil {
		return sdk.Result{}, err
	}
	return task.Run(ctx, "copy", sdk.Args{"content": text, "dest": args.Dest})
}

func bannerAction() sdk.Feature {
	return sdk.NewAction("banner", banner, sdk.Resumable(), sdk.Doc{
		Summary:  "Render a template and make it the node's banner.",
		Examples: `- acme.tools.banner: {template: motd.j2}`,
		Returns:  []sdk.Return{{Name: "dest", Type: "str", Doc: "The file on the node."}},
	})
}
