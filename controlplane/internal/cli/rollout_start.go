package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const followHelp = "show its log until it ends, and exit with 2 unless it succeeds"

// startFlags describe a rollout, be it started now or on a schedule.
type startFlags struct {
	run        runFlags
	policy     policyFlags
	name, root string
	env        []string
}

func (f *startFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.run.bindRun(flags)
	f.policy.bind(flags)
	flags.StringVar(&f.name, "name", "", "a `NAME` to list it under (default its playbooks)")
	flags.StringVar(&f.root, "project", "",
		"the `DIR` to upload (default the current one if it holds the playbook, or else the playbook's)")
	flags.StringArrayVar(&f.env, "env", nil, "let lookup('env') read your variable of this `NAME`; may be repeated")
	_ = cmd.RegisterFlagCompletionFunc("env", completeVariables) // The flag exists, and this is its only function.
}

func (r *rolloutCommands) start() *cobra.Command {
	var flags startFlags
	var follow, preview, everyHost bool
	cmd := &cobra.Command{
		Use:   "start PLAYBOOK...",
		Short: "Upload a project, and roll it out; without -i, to the enrolled nodes",
		Args:  usage(cobra.MinimumNArgs(1)),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case preview && follow:
				return usageError(cmd, errors.New("--preview starts nothing, so there is nothing to --follow"))
			case everyHost && !preview:
				return usageError(cmd,
					errors.New("--hosts lists the hosts of a --preview; to choose hosts, use --limit"))
			}
			return nil
		},
		RunE: r.call(func(ctx context.Context, api rolloutClient, playbooks []string) error {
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
			return r.started(ctx, api, reply.GetRollout(), follow)
		}),
	}
	flags.bind(cmd)
	cmd.Flags().BoolVar(&follow, "follow", false, followHelp)
	cmd.Flags().BoolVar(&preview, "preview", false, "print the plays, their waves and their hosts, and start nothing")
	cmd.Flags().BoolVar(&everyHost, "hosts", false, "with --preview, list every host of a large wave")
	return cmd
}

// started waits until the server has compiled the project, so that a fault in it is shown at once.
func (r *rolloutCommands) started(ctx context.Context, api rolloutClient, state *apiv1.Rollout, follow bool) error {
	if follow {
		fmt.Fprintln(r.stderr, "rollout", state.GetId(), "has started, and goes on if you leave")
		return r.readLog(ctx, api, &apiv1.ReadRolloutLogRequest{Id: state.GetId(), Follow: true})
	}
	for !rolloutview.Compiled(state) && state.GetFinished() == nil {
		time.Sleep(50 * time.Millisecond)
		reply, err := api.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: state.GetId()})
		if err != nil { // The rollout is stored, and needs nobody to watch it.
			break
		}
		state = reply.GetRollout()
	}
	succeeded := state.GetState() == apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED
	if len(state.GetWaves()) == 0 && state.GetFinished() != nil && !succeeded {
		return exit{exitBadInput, errors.New(state.GetReason())}
	}
	for _, warning := range state.GetGateWarnings() {
		fmt.Fprintln(r.stderr, "warning:", report.Neutralise(warning))
	}
	return r.showReply(&r.format, &apiv1.StartRolloutResponse{Rollout: state}, [][]string{{state.GetId()}})
}

// submit reads the flags as `run` does, and uploads the files that they name.
func (r *rolloutCommands) submit(
	ctx context.Context, api rolloutClient, f *startFlags, playbooks []string,
) (*apiv1.StartRolloutRequest, error) {
	policy, err := f.policy.read()
	if err != nil {
		return nil, err
	}
	passed, withheld, err := parseEnvironment(os.Environ()).divide(f.env)
	if err != nil {
		return nil, err
	}
	settings, err := config.Load()
	if err != nil {
		return nil, err
	}
	// The API token is among the secrets so far, and the project must not be given it.
	local := *r.app
	local.secrets = mask.NewSet()
	run, err := local.request(ctx, &f.run.project, settings, playbooks)
	if err != nil {
		return nil, err
	}
	run.Options, err = local.options(ctx, &f.run.converge, settings)
	if err != nil {
		return nil, err
	}
	packer, err := newPacker(f.root, playbooks[0])
	if err != nil {
		return nil, err
	}
	run.Verbosity, run.Inventories = f.run.project.verbosity, firstList(f.run.project.inventories, settings.Inventory)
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
	id, err := upload(ctx, api, archive)
	return &apiv1.StartRolloutRequest{
		ProjectId: id,
		Name:      local.secrets.Hide(f.name),
		Options:   options,
		Policy:    policy,
	}, err
}
