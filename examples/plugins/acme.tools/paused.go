package main

import (
	"context"

	"github.com/musterfleet/muster/plugins/sdk"
)

type pausedArgs struct {
	Cmd  string `arg:"cmd,required,freeform" doc:"The command to run."`
	Flag string `arg:"flag" default:"/run/maintenance" doc:"A file that exists only while it runs."`
}

func paused(ctx context.Context, task *sdk.Task, args pausedArgs) (sdk.Result, error) {
	task.Defer(func(ctx context.Context) error {
		_, err := task.Run(ctx, "file", sdk.Args{"path": args.Flag, "state": "absent"})
		return err
	})
	if _, err := task.Run(ctx, "copy", sdk.Args{"content": "", "dest": args.Flag}); err != nil {
		return sdk.Result{}, err
	}
	return task.Run(ctx, "command", sdk.Args{"cmd": args.Cmd})
}

func pausedAction() sdk.Feature {
	return sdk.NewAction("paused", paused, sdk.Resumable(), sdk.Doc{
		Summary:  "Run a command while the node shows that it is under maintenance.",
		Examples: `- acme.tools.paused: ./reindex`,
	})
}
