package actions

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// JobDirectory is where a host keeps the results of background jobs.
func JobDirectory(ctx context.Context, engine Engine) (string, error) {
	dir, defined, err := engine.Var(ctx, "ansible_async_dir")
	if !defined {
		return cmp.Or(engine.Behaviour().AsyncDir, "~/.ansible_async"), err
	}
	return value.String(dir), nil
}

type asyncStatusArgs struct {
	ID   string `arg:"jid,required" doc:"The ansible_job_id of a task with async and poll: 0."`
	Mode string `arg:"mode" default:"status" choices:"status,cleanup" doc:"Report on the job, or remove its result from the node."`
}

func asyncStatusEntry() catalog.Entry {
	doc := module.Doc{
		Summary:  "Ask how a background job is doing. Once it has finished, this gives its result.",
		ReadOnly: true,
		Examples: "- async_status: {jid: \"{{ job.ansible_job_id }}\"}\n  register: status\n  until: status is finished\n  retries: 60\n",
		Returns:  []module.Return{{Name: "finished", Type: value.TypeBool, Doc: "Whether it has ended."}},
	}
	return entry("async_status", doc, catalog.Traits{CarriesGuards: true}, asyncStatus)
}

func asyncStatus(ctx context.Context, engine Engine, _ action.Invocation, args asyncStatusArgs) (action.Result, error) {
	dir, err := JobDirectory(ctx, engine)
	if err != nil {
		return action.Result{}, err
	}
	if filepath.Base(args.ID) != args.ID || args.ID[0] == '.' {
		return action.Result{}, fmt.Errorf("%q is not the id of a job", args.ID)
	}
	path := value.Text(dir + "/" + args.ID)
	values := value.NewMap(8).Set("ansible_job_id", value.Text(args.ID)).Set("results_file", path)
	// A loop that waits for the job may read its output before there is any.
	values.Set("stdout", value.Text("")).Set("stdout_lines", value.List{})
	values.Set("stderr", value.Text("")).Set("stderr_lines", value.List{})
	read, err := engine.Run(ctx, action.Call{Name: "slurp", Args: value.NewMap(1).Set("src", path)})
	if err != nil || read.Failed {
		return action.Result{
			Failed:  true,
			Message: "could not find job",
			Values:  values.Set("started", value.Bool(true)).Set("finished", value.Bool(true)),
		}, err
	}
	path = value.Text(read.Values.Text("source")) // The node has expanded ~.
	values.Set("results_file", path)
	if args.Mode == "cleanup" {
		values.Set("started", value.Bool(false)).Set("finished", value.Bool(false))
		removed, err := engine.Run(ctx,
			action.Call{Name: "file", Args: value.NewMap(2).Set("path", path).Set("state", value.Text("absent"))})
		return action.Result{Failed: removed.Failed, Message: removed.Message, Values: values.Set("erased", path)}, err
	}
	data, _ := base64.StdEncoding.DecodeString(read.Values.Text("content")) // What is damaged will not parse.
	parsed, _ := value.ParseJSON(data)
	state, ok := parsed.(*value.Map)
	if !ok {
		return action.Result{}, fmt.Errorf("%s does not hold the result of a job", path)
	}
	if state.Bool("finished") {
		engine.NoteJobEnded(args.ID)
	}
	warnings, _ := state.Get("warnings")
	value.EachScalar(warnings, func(warning string) { _ = engine.Log(ctx, action.Warning, warning) })
	state.Delete("warnings")
	return action.Result{
		Changed: state.Bool("changed"),
		Failed:  state.Bool("failed"),
		Skipped: state.Bool("skipped"),
		Values:  values.Update(state),
	}, nil
}
