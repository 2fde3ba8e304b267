package rollout

import (
	"context"
	"errors"
	"os"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// startFlags describe a rollout, be it started now or on a schedule.
type startFlags struct {
	run        run.Flags
	policy     PolicyFlags
	name, root string
	env        []string
}

func (f *startFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.run.BindRun(flags)
	f.policy.Bind(flags)
	flags.StringVar(&f.name, "name", "", "a `NAME` to list it under (default its playbooks)")
	flags.StringVar(&f.root, "project", "",
		"the `DIR` to upload (default the current one if it holds the playbook, or else the playbook's)")
	flags.StringArrayVar(&f.env, "env", nil, "let lookup('env') read your variable of this `NAME`; may be repeated")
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
			request, err := r.submit(ctx, api, &flags, playbooks)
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

// submit reads the flags as `run` does, and uploads the files that they name.
func (r *commands) submit(
	ctx context.Context, api apiv1.RolloutServiceClient, f *startFlags, playbooks []string,
) (*apiv1.StartRolloutRequest, error) {
	policy, err := f.policy.Read()
	if err != nil {
		return nil, err
	}
	passed, withheld, err := parseEnvironment(os.Environ()).divide(f.env)
	if err != nil {
		return nil, err
	}
	run, err := f.run.RequestForServer(ctx, r.App, playbooks)
	if err != nil {
		return nil, err
	}
	packer, err := newPacker(f.root, playbooks[0])
	if err != nil {
		return nil, err
	}
	if policy.RollbackPlaybook != "" {
		policy.RollbackPlaybook = packer.Place(policy.GetRollbackPlaybook())
	}
	options := worker.Options(placeFiles(run, packer), packer.Place)
	options.Login.PrivateKey, err = takeKey(run.Login.KeyFile, packer)
	if err != nil {
		return nil, err
	}
	options.Environment = passed
	options.WithheldEnvironment = withheld
	archive, err := packer.Pack()
	if err != nil {
		return nil, err
	}
	id, err := Upload(ctx, api, archive)
	return &apiv1.StartRolloutRequest{
		ProjectId: id,
		Name:      run.Secrets.Hide(f.name),
		Options:   options,
		Policy:    policy,
	}, err
}
