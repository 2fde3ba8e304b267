// Command relay is the plugin that bench measures: one action that calls one module.
package main

import (
	"context"

	"github.com/musterfleet/muster/plugins/sdk"
)

type pingArgs struct {
	Data string `arg:"data" doc:"What to echo."`
}

func ping(ctx context.Context, task *sdk.Task, args pingArgs) (sdk.Result, error) {
	return task.Run(ctx, "ansible.builtin.ping", sdk.Args{"data": args.Data})
}

func main() { sdk.Serve("bench.relay", sdk.NewAction("ping", ping)) }
