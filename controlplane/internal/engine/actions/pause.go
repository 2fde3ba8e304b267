package actions

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type pauseArgs struct {
	Minutes *float64 `arg:"minutes" exclusive:"length" doc:"How long to wait."`
	Seconds *float64 `arg:"seconds" exclusive:"length" doc:"How long to wait."`
	Prompt  string   `arg:"prompt" doc:"What to ask, or to say while waiting."`
	Echo    bool     `arg:"echo" default:"true" doc:"Show what is typed. When false, the answer becomes a secret."`
}

func pauseEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Wait for a time, or for the operator's answer.",
		ReadOnly: true,
		Examples: "- pause: {seconds: 10}\n- pause: {prompt: One-time code, echo: false}\n  register: code\n",
		Returns: []module.Return{
			{
				Name: "user_input",
				Type: value.TypeText,
				Doc:  "What was typed. A rollout waits for an approval instead, so there it is empty.",
			},
		},
	}
	return entry("pause", doc, catalog.Traits{Once: true, EachWave: true, Waits: true}, pause)
}

func pause(ctx context.Context, engine Engine, _ action.Invocation, args pauseArgs) (action.Result, error) {
	start := time.Now()
	answer, err := args.wait(ctx, engine)
	if err == nil && !args.Echo {
		err = engine.RegisterSecret(ctx, answer)
	}
	const layout = "2006-01-02 15:04:05.000000"
	stop := time.Now()
	return action.Result{
		Values: value.NewMap(8).Set("user_input", value.Text(answer)).Set("echo", value.Bool(args.Echo)).
			Set("start", value.Text(start.Format(layout))).Set("stop", value.Text(stop.Format(layout))).
			Set("delta", value.Int(stop.Sub(start).Seconds())).Set("rc", value.Int(0)).Set("stderr", value.Text("")).
			Set("stdout", value.Text(fmt.Sprintf("Paused for %.2f seconds", stop.Sub(start).Seconds()))),
	}, err
}

func (args pauseArgs) wait(ctx context.Context, engine Engine) (string, error) {
	if length := cmp.Or(args.Seconds, args.Minutes); length != nil {
		unit := time.Second
		if args.Minutes != nil {
			unit = time.Minute
		}
		wait := max(time.Second, time.Duration(*length*float64(unit)))
		if err := engine.Log(ctx, action.Info, fmt.Sprintf("pausing for %s %s", wait, args.Prompt)); err != nil {
			return "", err
		}
		return "", engine.Sleep(ctx, wait)
	}
	answer, answered, err := engine.Ask(ctx, cmp.Or(args.Prompt, "Press enter to continue, Ctrl+C to interrupt"),
		!args.Echo)
	if err == nil && !answered {
		err = engine.Log(ctx, action.Warning, "not waiting for an answer, since there is no terminal")
	}
	return answer, err
}

// Sleep waits, unless ctx ends first.
func Sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
