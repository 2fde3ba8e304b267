package client

import (
	"context"
	_ "embed" // For the playbook.
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/execstream"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

//go:embed upgrade.yml
var upgradePlaybook []byte

const upgradePlaybookName = "upgrade.yml"

// Upgrade is a rollout that replaces the executors of enrolled nodes.
type Upgrade struct {
	// Executors is the directory that holds the new ones.
	Executors string
	// Limit is a pattern of the nodes, or empty for all.
	Limit  string
	Policy *apiv1.RolloutPolicy
}

// Upload sends a project of the executors and a playbook, and returns the request that would start the rollout.
func (u Upgrade) Upload(ctx context.Context, api apiv1.RolloutServiceClient) (*apiv1.StartRolloutRequest, error) {
	dir, err := os.MkdirTemp("", "muster-upgrade-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := u.writeProject(dir); err != nil {
		return nil, err
	}
	id, err := upload(ctx, api, newPacker(dir))
	if err != nil {
		return nil, err
	}
	return &apiv1.StartRolloutRequest{
		ProjectId: id,
		Name:      "node upgrade",
		Policy:    u.Policy,
		Options:   &apiv1.RunOptions{Playbooks: []string{upgradePlaybookName}, Limit: u.Limit},
	}, nil
}

func (u Upgrade) writeProject(dir string) error {
	from, err := filepath.Abs(u.Executors)
	if err != nil {
		return err
	}
	executors := transport.LinuxExecutors(from)
	if len(executors) == 0 {
		return ArgumentError{fmt.Errorf("%s holds no muster-executor-linux-ARCH, and no muster-executor for Linux; "+
			"name a directory that does with --executors", from)}
	}
	if err := os.Mkdir(filepath.Join(dir, "executors"), 0o755); err != nil {
		return err
	}
	digests := map[string]string{}
	for platform, path := range executors {
		binary, err := execstream.ReadBinary(path)
		if err != nil {
			return err
		}
		digests[platform.String()] = hex.EncodeToString(binary.SHA256)
		if err := os.Symlink(path, filepath.Join(dir, "executors", platform.String())); err != nil {
			return err
		}
	}
	variables, err := json.Marshal(map[string]map[string]string{"muster_digests": digests})
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "executors.json"), variables, 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, upgradePlaybookName), upgradePlaybook, 0o644)
}
