package client

import (
	"context"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Rollout is one as its user describes it, with paths on the user's machine.
type Rollout struct {
	// Name is what it is listed under.
	Name string
	// Project is the directory to upload. If it is empty, one is chosen that holds the first playbook.
	Project string
	// Env names the variables of this process that the playbooks may read.
	Env []string
	// Run says what to converge. [worker.Options] carries it to the worker.
	Run runner.Request
	// Policy says how the change spreads. The server stores it as it is, and drives the waves by it.
	Policy *apiv1.RolloutPolicy
}

// Upload sends the project, and returns the request that would start the rollout.
func (r Rollout) Upload(ctx context.Context, api apiv1.RolloutServiceClient) (*apiv1.StartRolloutRequest, error) {
	passed, withheld, err := parseEnvironment(os.Environ()).divide(r.Env)
	if err != nil {
		return nil, err
	}
	packer, err := r.packer()
	if err != nil {
		return nil, err
	}
	policy := proto.CloneOf(r.Policy)
	if policy.GetRollbackPlaybook() != "" {
		policy.RollbackPlaybook = packer.Place(policy.GetRollbackPlaybook())
	}
	run := r.Run
	run.Playbooks = nil
	playbooks := r.placePlaybooks(packer)
	options := worker.Options(placeFiles(run, packer), packer.Place)
	options.Playbooks = playbooks
	options.Environment = passed
	options.WithheldEnvironment = withheld
	options.Login.PrivateKey, err = takeKey(r.Run.Login.KeyFile, packer)
	if err != nil {
		return nil, err
	}
	id, err := upload(ctx, api, packer)
	if err != nil {
		return nil, err
	}
	name := r.Run.Secrets.Hide(r.Name)
	return &apiv1.StartRolloutRequest{ProjectId: id, Name: name, Options: options, Policy: policy}, nil
}
