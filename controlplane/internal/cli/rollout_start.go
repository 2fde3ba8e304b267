package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/config"
	"github.com/musterfleet/muster/controlplane/internal/project"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	followHelp  = "show its log until it ends, and exit with 2 unless it succeeds"
	uploadChunk = 1 << 20
)

// policyFlags say how fast a change spreads, and what stops it.
type policyFlags struct {
	policy                       apiv1.RolloutPolicy
	soak, grace, delay, interval span
	gates                        []string
	gateErrors                   uint32
	approve, approveByOther      bool
	onFailure                    string
}

func (f *policyFlags) bind(flags *pflag.FlagSet) {
	f.grace, f.interval = span(rollout.DefaultGrace), span(rollout.DefaultGateInterval)
	flags.StringSliceVar(&f.policy.Waves, "waves", nil, "the `SIZES` of the waves, such as 1,5%,25%,100%; the last repeats (default one wave)")
	flags.StringVar(&f.policy.MaxFailures, "max-failures", "0", "how many hosts may fail, as a `NUMBER` or a percentage")
	flags.Var(&f.soak, "soak", "how long to watch each wave before the next")
	flags.BoolVar(&f.approve, "approve", false, "wait for approval before each wave after the first")
	flags.BoolVar(&f.approveByOther, "approve-by-other", false, "the same, and by somebody other than you")
	flags.StringVar(&f.policy.RollbackPlaybook, "rollback", "", "the `PLAYBOOK` that undoes the change on the hosts already touched")
	flags.StringVar(&f.onFailure, "on-failure", "", "the `REACTION` to a failed gate or a spent budget: pause, rollback or stop (default rollback, given --rollback)")
	flags.StringArrayVar(&f.gates, "gate", nil, "a PromQL `CONDITION` that must hold through each soak; {{ hosts }} matches the wave's hosts")
	flags.Var(&f.delay, "gate-delay", "how long into the soak the first sample is taken")
	flags.Var(&f.interval, "gate-interval", "the time between samples")
	flags.Uint32Var(&f.policy.GateFailureLimit, "gate-failures", 0, "let `N` samples of a gate fail in one soak")
	flags.Uint32Var(&f.gateErrors, "gate-errors", rollout.DefaultGateErrors, "pause when more than `N` queries in a row get no answer")
	flags.Var(&f.grace, "grace", "how long to wait for an enrolled node that is not connected")
	flags.StringVar(&f.policy.Delegates, "delegates", "", "a `PATTERN` of further enrolled nodes that tasks may be delegated to")
}

func (f *policyFlags) read() (*apiv1.RolloutPolicy, error) {
	p := &f.policy
	p.Soak, p.Grace, p.GateDelay, p.GateInterval, p.GateErrorLimit = f.soak.proto(), f.grace.proto(), f.delay.proto(), f.interval.proto(), &f.gateErrors
	if f.approveByOther {
		p.Approval = apiv1.Approval_APPROVAL_OTHER
	} else if f.approve {
		p.Approval = apiv1.Approval_APPROVAL_ANYONE
	}
	if p.OnFailure = apiv1.Reaction(apiv1.Reaction_value["REACTION_"+strings.ToUpper(f.onFailure)]); p.OnFailure == 0 && f.onFailure != "" {
		return nil, exit{exitUsage, fmt.Errorf("--on-failure must be pause, rollback or stop, not %q", f.onFailure)}
	}
	for _, text := range f.gates {
		condition, err := gate.Parse(text)
		if err != nil {
			return nil, exit{exitUsage, err}
		}
		p.Gates = append(p.Gates, condition)
	}
	return p, nil
}

// startFlags describe a rollout, be it started now or on a schedule.
type startFlags struct {
	run        runFlags
	policy     policyFlags
	name, root string
}

func (f *startFlags) bind(flags *pflag.FlagSet) {
	f.run.bindRun(flags)
	f.policy.bind(flags)
	flags.StringVar(&f.name, "name", "", "a `NAME` to list it under (default its playbooks)")
	flags.StringVar(&f.root, "project", "", "the `DIR` to upload (default the current one if it holds the playbook, or else the playbook's)")
}

func (r *rolloutCommands) start() *cobra.Command {
	var flags startFlags
	var follow bool
	cmd := &cobra.Command{
		Use: "start PLAYBOOK...", Short: "Upload a project, and roll it out; without -i, to the enrolled nodes", Args: usage(cobra.MinimumNArgs(1)),
		RunE: r.call(func(ctx context.Context, api rolloutClient, playbooks []string) error {
			request, err := r.submit(ctx, api, &flags, playbooks)
			if err != nil {
				return err
			}
			reply, err := api.StartRollout(ctx, request)
			if err != nil {
				return err
			}
			return r.started(ctx, api, reply.GetRollout(), follow)
		}),
	}
	flags.bind(cmd.Flags())
	cmd.Flags().BoolVar(&follow, "follow", false, followHelp)
	return cmd
}

// started waits until the server has compiled the project, so that a fault in it is shown at once.
func (r *rolloutCommands) started(ctx context.Context, api rolloutClient, state *apiv1.Rollout, follow bool) error {
	if follow {
		fmt.Fprintln(r.stderr, "rollout", state.GetId(), "has started, and goes on if you leave")
		return r.readLog(ctx, api, &apiv1.ReadRolloutLogRequest{Id: state.GetId(), Follow: true})
	}
	for len(state.GetWaves()) == 0 && state.GetFinished() == nil {
		time.Sleep(50 * time.Millisecond)
		reply, err := api.GetRollout(ctx, &apiv1.GetRolloutRequest{Id: state.GetId()})
		if err != nil { // The rollout is stored, and needs nobody to watch it.
			break
		}
		state = reply.GetRollout()
	}
	if len(state.GetWaves()) == 0 && state.GetFinished() != nil {
		return exit{exitBadInput, errors.New(state.GetReason())}
	}
	return r.showReply(&r.format, &apiv1.StartRolloutResponse{Rollout: state}, [][]string{{state.GetId()}})
}

// submit reads the flags as `run` does, and uploads the files that they name.
func (r *rolloutCommands) submit(ctx context.Context, api rolloutClient, f *startFlags, playbooks []string) (*apiv1.StartRolloutRequest, error) {
	policy, err := f.policy.read()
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
	if run.Options, err = local.options(ctx, &f.run.converge, settings); err != nil {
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
	archive, err := packer.Pack()
	if err != nil {
		return nil, err
	}
	id, err := upload(ctx, api, archive)
	return &apiv1.StartRolloutRequest{ProjectId: id, Name: local.secrets.Hide(f.name), Options: options, Policy: policy}, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// staysBehind keeps a server's or a node's keys from travelling with a project that happens to lie around them.
func staysBehind(dir string) bool {
	return filepath.Base(dir) == ".git" || exists(filepath.Join(dir, "muster.db")) || exists(filepath.Join(dir, "node.key"))
}

func newPacker(root, playbook string) (*snapshot.Packer, error) {
	if _, err := source.ReadBytes(playbook); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(root)
	packer := &snapshot.Packer{Root: dir, Skip: staysBehind}
	if err != nil || packer.Holds(playbook) {
		return packer, err
	} else if root != "" {
		return nil, exit{exitUsage, fmt.Errorf("--project %s does not hold %s", root, playbook)}
	}
	packer.Root, err = filepath.Abs(filepath.Dir(playbook))
	return packer, err
}

// placeFiles points the arguments that may name files into the snapshot.
func placeFiles(run runner.Request, packer *snapshot.Packer) runner.Request {
	named := func(arguments []string) []string {
		placed := slices.Clone(arguments)
		for i, argument := range arguments {
			if path, isFile := strings.CutPrefix(strings.TrimSpace(argument), "@"); isFile {
				placed[i] = "@" + packer.Place(project.ExpandHome(path))
			}
		}
		return placed
	}
	run.ExtraVars, run.LimitPattern = named(run.ExtraVars), strings.Join(named(strings.Split(run.LimitPattern, ",")), ",")
	run.Inventories = slices.Clone(run.Inventories)
	for i, name := range run.Inventories {
		switch {
		case filepath.Base(name) == worker.EnrolledSource && (name == worker.EnrolledSource || !exists(name)): // ansible.cfg makes a path of it.
			run.Inventories[i] = worker.EnrolledSource
		case exists(name):
			run.Inventories[i] = "./" + packer.Place(name)
			for _, beside := range []string{"group_vars", "host_vars"} {
				if dir := filepath.Join(filepath.Dir(name), beside); exists(dir) {
					packer.Place(dir)
				}
			}
		}
	}
	missing := func(path string) bool { return !exists(path) }
	run.RolesPath, run.CollectionsPath = slices.DeleteFunc(run.RolesPath, missing), slices.DeleteFunc(run.CollectionsPath, missing)
	for _, dirs := range []*[]string{&run.Bridge.Library, &run.Bridge.ModuleUtils, &run.Bridge.FilterPlugins, &run.Bridge.TestPlugins} {
		*dirs = slices.DeleteFunc(*dirs, missing)
	}
	run.Login.KeyFile = project.ExpandHome(run.Login.KeyFile)
	return run
}

func upload(ctx context.Context, api rolloutClient, archive []byte) (id string, err error) {
	stream, err := api.UploadProject(ctx)
	if err != nil {
		return "", err
	}
	for chunk := range slices.Chunk(archive, uploadChunk) {
		if err := stream.Send(&apiv1.UploadProjectRequest{Chunk: chunk}); errors.Is(err, io.EOF) {
			break // The reply says why.
		} else if err != nil {
			return "", err
		}
	}
	reply, err := stream.CloseAndRecv()
	return reply.GetProjectId(), err
}
