package modules

import (
	"context"
	"errors"

	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type pingArgs struct {
	Data string `arg:"data" default:"pong" doc:"The text to send back. The word crash fails the task instead."`
}

func ping() module.Module {
	return module.New("ping", planPing).Documented(module.Doc{
		Summary:  "Prove that a node can be reached and can run modules.",
		Examples: "- name: Check the connection\n  ping:\n",
		Returns:  []module.Return{{Name: "ping", Type: value.TypeText, Doc: "The value of data."}},
		ReadOnly: true,
	})
}

func planPing(_ context.Context, _ *module.Node, args pingArgs) (module.Plan, error) {
	if args.Data == "crash" {
		return module.Plan{}, errors.New("boom")
	}
	return module.Plan{}.Returning(value.NewMap(1).Set("ping", value.Text(args.Data))), nil
}
