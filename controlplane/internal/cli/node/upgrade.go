package node

import (
	"context"
	_ "embed" // For the playbook.
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/cli/rollout"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/proto/execstream"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

//go:embed upgrade.yml
var upgradePlaybook []byte

const upgradePlaybookName = "upgrade.yml"

// upgrading is one run of `muster node upgrade`.
type upgrading struct {
	*command.App
	format           remote.Format
	policy           rollout.PolicyFlags
	executors, limit string
	follow           bool
}

func (n *nodeCommands) upgrade() *cobra.Command {
	u := &upgrading{App: n.App}
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Replace the nodes' executors in waves, keeping the old one where the new cannot connect",
		Args:  command.Args(cobra.NoArgs),
		RunE: n.client.Call(n.App, func(ctx context.Context, conn *grpc.ClientConn, _ []string) error {
			return u.rollOut(ctx, apiv1.NewRolloutServiceClient(conn))
		}),
	}
	flags := cmd.Flags()
	// Of a rollout's policy, it takes all that does not need a playbook of the user's.
	var ofRollout cobra.Command
	u.policy.Bind(ofRollout.Flags())
	for _, name := range []string{
		"max-failures", "soak", "approve", "approve-by-other", "on-failure",
		"gate", "compare", "gate-hosts", "gate-delay", "gate-interval", "gate-failures", "gate-errors", "grace",
		"spread", "by", "max-per", "window", "task-timeout", "wave-timeout", "stall-after",
	} {
		flags.AddFlag(ofRollout.Flags().Lookup(name))
	}
	flags.StringSliceVar(&u.policy.Policy.Waves, "waves", []string{"1", "10%", "25%"},
		"the `SIZES` of the waves; the last repeats")
	flags.StringVarP(&u.limit, "limit", "l", "", "only the nodes that match this `PATTERN`")
	flags.StringVar(&u.executors, "executors", "", "the `DIR` that holds the new executors (default that of muster)")
	flags.BoolVar(&u.follow, "follow", false, rollout.FollowHelp)
	u.format.Bind(flags)
	return cmd
}

func (u *upgrading) rollOut(ctx context.Context, api apiv1.RolloutServiceClient) error {
	policy, err := u.policy.Read()
	if err != nil {
		return err
	}
	archive, err := u.pack()
	if err != nil {
		return err
	}
	project, err := rollout.Upload(ctx, api, archive)
	if err != nil {
		return err
	}
	reply, err := api.StartRollout(ctx, &apiv1.StartRolloutRequest{
		ProjectId: project,
		Name:      "node upgrade",
		Policy:    policy,
		Options:   &apiv1.RunOptions{Playbooks: []string{upgradePlaybookName}, Limit: u.limit},
	})
	if err != nil {
		return err
	}
	watcher := rollout.Watcher{App: u.App, API: api, Format: u.format}
	return watcher.Started(ctx, reply.GetRollout(), u.follow)
}

func (u *upgrading) pack() ([]byte, error) {
	from, err := filepath.Abs(u.executors)
	if u.executors == "" {
		from = filepath.Dir(u.Linked.Self)
	}
	if err != nil {
		return nil, err
	}
	executors := transport.LinuxExecutors(from)
	if len(executors) == 0 {
		return nil, command.Exit(
			command.ExitUsage,
			fmt.Errorf(
				"%s holds no muster-executor-linux-ARCH, and no muster-executor for Linux; name a directory that does with --executors",
				from))

	}
	dir, err := os.MkdirTemp("", "muster-upgrade-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	digests := map[string]string{}
	err = os.Mkdir(filepath.Join(dir, "executors"), 0o755)
	for platform, path := range executors {
		binary, readErr := execstream.ReadBinary(path)
		digests[platform.String()] = hex.EncodeToString(binary.SHA256)
		err = errors.Join(err, readErr, os.Symlink(path, filepath.Join(dir, "executors", platform.String())))
	}
	variables, encodeErr := json.Marshal(map[string]map[string]string{"muster_digests": digests})
	err = errors.Join(err, encodeErr, os.WriteFile(filepath.Join(dir, "executors.json"), variables, 0o644),
		os.WriteFile(filepath.Join(dir, upgradePlaybookName), upgradePlaybook, 0o644))
	if err != nil {
		return nil, err
	}
	return (&snapshot.Packer{Root: dir, Skip: rollout.StaysBehind}).Pack()
}
