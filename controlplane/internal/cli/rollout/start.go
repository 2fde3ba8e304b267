package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/client"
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
	command.GroupFlags(flags, StartGroup, func(flags *pflag.FlagSet) {
		flags.StringVar(&f.rollout.Name, "name", "", "a `NAME` to list it under (default its playbooks)")
		flags.StringVar(&f.rollout.Project, "project", "",
			"the `DIR` to upload (default the current one if it holds the playbook, or else the playbook's)")
		flags.StringArrayVar(&f.rollout.Env, "env", nil,
			"let lookup('env') read your variable of this `NAME`; may be repeated")
	})
	f.policy.Bind(flags)
	f.run.BindRun(flags)
	_ = cmd.RegisterFlagCompletionFunc("env", completeVariables) // The flag exists, and this is its only function.
}

func (r *commands) start() *cobra.Command {
	var flags startFlags
	var follow, preview, everyHost bool
	cmd := &cobra.Command{
		Use:   "start PLAYBOOK...",
		Short: "Upload a project, and roll it out; without -i, to the enrolled nodes",
		Long: "Upload a project to the server, which runs its playbooks in waves and goes on if you leave.\n" +
			"Without -i, the hosts are the enrolled nodes. It prints the ID that the other rollout commands take.",
		Example: "muster rollout start site.yml --waves 1,10%,100% --follow\n" +
			"muster rollout start site.yml --waves 1,10%,100% --spread zone --preview\n" +
			"muster rollout start site.yml --waves 1,25% --soak 10m --rollback rollback.yml \\\n" +
			`  --gate 'error_ratio{node=~"{{ hosts }}"} < 0.01'`,
		Args: command.Args(cobra.MinimumNArgs(1)),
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
	command.GroupFlags(cmd.Flags(), StartGroup, func(flags *pflag.FlagSet) {
		flags.BoolVar(&follow, "follow", false, FollowHelp)
		flags.BoolVar(&preview, "preview", false, "print the plays, their waves and their hosts, and start nothing")
		flags.BoolVar(&everyHost, "hosts", false, "with --preview, list every host of a large wave")
	})
	flags.bind(cmd)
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
	names := slices.DeleteFunc(client.VariableNames(), func(name string) bool {
		return !strings.HasPrefix(name, typed)
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}
