package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/client"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"

	"github.com/spf13/cobra"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// startFlags describe a rollout, be it started now or on a schedule. A flag takes one of two ways:
//
//   - One that says how the change spreads is bound in policy.go, to a field of RolloutPolicy in the API's schema.
//     The server's rollout package reads that.
//   - One that `muster run` has too is bound in cli/run/flags.go, and becomes a field of runner.Request.
//     In server/rollout/worker/request.go, Options copies that to the API's RunOptions, and request copies it back.
type startFlags struct {
	policy  PolicyFlags
	run     run.Flags
	rollout client.Rollout
}

func (f *startFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.run.BindRun(flags)
	f.policy.Bind(flags)
	flags.StringVar(&f.rollout.Name, "name", "", "a `NAME` to list it under (default its playbooks)")
	flags.StringVar(&f.rollout.Project, "project", "",
		"the `DIR` to upload (default the current one if it holds the playbook, or else the playbook's)")
	flags.StringArrayVar(&f.rollout.Env, "env", nil, "let lookup('env') read your variable of this `NAME`; may be repeated")
	_ = cmd.RegisterFlagCompletionFunc("env", completeVariables) // The flag exists, and this is its only function.
}

func (r *commands) start() *cobra.Command {
	var flags startFlags
	var follow, preview, everyHost bool
	cmd := &cobra.Command{
		Use:   "start PLAYBOOK...",
		Short: "Upload a project, and roll it out; without -i, to the enrolled nodes",
		Args:  command.Args(cobra.MinimumNArgs(1)),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case preview && follow:
				return command.UsageError(cmd, errors.New("--preview starts nothing, so there is nothing to --follow"))
			case everyHost && !preview:
				return command.UsageError(cmd,
					errors.New("--hosts lists the hosts of a --preview; to choose hosts, use --limit"))
			}
			return nil
		},
		RunE: r.call(func(ctx context.Context, api apiv1.RolloutServiceClient, playbooks []string) error {
			request, err := flags.upload(ctx, r.App, api, playbooks)
			if err != nil {
				return err
			}
			if preview {
				return r.preview(ctx, api, request, everyHost)
			}
			reply, err := api.StartRollout(ctx, request)
			if err != nil {
				return err
			}
			return r.watcher(api).Started(ctx, reply.GetRollout(), follow)
		}),
	}
	flags.bind(cmd)
	cmd.Flags().BoolVar(&follow, "follow", false, FollowHelp)
	cmd.Flags().BoolVar(&preview, "preview", false, "print the plays, their waves and their hosts, and start nothing")
	cmd.Flags().BoolVar(&everyHost, "hosts", false, "with --preview, list every host of a large wave")
	return cmd
}

// upload reads the flags, sends the files that they name, and returns the request that would start the rollout.
func (f *startFlags) upload(
	ctx context.Context, app *command.App, api apiv1.RolloutServiceClient, playbooks []string,
) (request *apiv1.StartRolloutRequest, err error) {
	f.rollout.Policy, err = f.policy.Read()
	if err != nil {
		return nil, err
	}
	f.rollout.Run, err = f.run.RequestForServer(ctx, app, playbooks)
	if err != nil {
		return nil, err
	}
	return f.rollout.Upload(ctx, api)
}

func completeVariables(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	names := slices.DeleteFunc(client.VariableNames(), func(name string) bool { return !strings.HasPrefix(name, typed) })
	return names, cobra.ShellCompDirectiveNoFileComp
}
