package std

import (
	"context"
	"errors"
	"strings"

	"github.com/musterfleet/muster/plugins/sdk"
)

type mergeArgs struct {
	Sources []string  `arg:"sources,required" doc:"Templates on the control plane, found as the template module finds its src."`
	Dest    string    `arg:"dest,required" doc:"The file on the node."`
	Mode    sdk.Value `arg:"mode" doc:"Its permissions, such as \"0640\" or u=rw,g=r."`
	Owner   string    `arg:"owner" doc:"The user who owns it."`
	Group   string    `arg:"group" doc:"The group that owns it."`
}

func mergeConfigs() sdk.Feature {
	return sdk.NewAction("merge_configs", merge, sdk.Resumable(), sdk.Doc{
		Summary: "Render several templates, join them with a newline, and deliver them as one file.",
		Examples: `- name: Build the configuration from its layers
  muster.std.merge_configs:
    sources: [base.conf.j2, "{{ stage }}.conf.j2"]
    dest: /etc/app/app.conf
    mode: "0640"
`,
		Returns: []sdk.Return{
			{Name: "dest", Type: "str", Doc: "The file on the node."},
			{Name: "checksum", Type: "str", Doc: "The SHA-1 of the joined text."},
		},
	})
}

func merge(ctx context.Context, task *sdk.Task, args mergeArgs) (_ sdk.Result, err error) {
	if len(args.Sources) == 0 {
		return sdk.Result{}, errors.New("sources is empty; name at least one template")
	}
	parts := make([]string, len(args.Sources))
	for i, source := range args.Sources {
		parts[i], err = task.RenderFile(ctx, source)
		if err != nil {
			return sdk.Result{}, err
		}
	}
	call := sdk.Args{"content": strings.Join(parts, "\n"), "dest": args.Dest}
	if args.Mode != nil {
		call["mode"] = args.Mode
	}
	if args.Owner != "" {
		call["owner"] = args.Owner
	}
	if args.Group != "" {
		call["group"] = args.Group
	}
	return task.Run(ctx, "ansible.builtin.copy", call)
}
