package rollout

import (
	"cmp"
	"context"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/proto/mask"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
	"github.com/musterfleet/muster/proto/value"
)

// realFacts is empty for a node whose facts are stored only masked.
func (m *Manager) realFacts(ctx context.Context, node string) (*journalv1.Facts, error) {
	facts := &journalv1.Facts{}
	sealed, err := m.fleet.SealedFacts(ctx, node)
	if err != nil || len(sealed) == 0 {
		return facts, err
	}
	if err := m.unseal("the facts of node "+node, sealed, facts); err != nil {
		return nil, workerLost{err}
	}
	return facts, nil
}

// ReadFacts implements the gRPC service.
func (s *session) ReadFacts(
	ctx context.Context, request *workerv1.ReadFactsRequest,
) (*workerv1.ReadFactsResponse, error) {
	reply := &workerv1.ReadFactsResponse{}
	return reply, s.driver.persist(ctx, func(bool) (err error) {
		reply.Facts, err = s.driver.realFacts(ctx, request.GetNode())
		return err
	})
}

// SaveFacts implements the gRPC service.
func (s *session) SaveFacts(
	ctx context.Context, request *workerv1.SaveFactsRequest,
) (*workerv1.SaveFactsResponse, error) {
	d := s.driver
	return &workerv1.SaveFactsResponse{}, d.persist(ctx, func(bool) error {
		byNode := map[string]fleet.StoredFacts{}
		for _, gathered := range request.GetNodes() {
			if !d.roster.Load().mayCall(gathered.GetNode()) {
				continue
			}
			merged, err := d.mergeFacts(ctx, gathered)
			if err != nil {
				return err
			}
			byNode[gathered.GetNode()] = merged
		}
		return d.fleet.SaveFacts(ctx, byNode)
	})
}

// mergeFacts lays new facts over the stored ones, both the real and the masked.
func (m *Manager) mergeFacts(ctx context.Context, gathered *workerv1.NodeFacts) (fleet.StoredFacts, error) {
	node := gathered.GetNode()
	older, err := m.realFacts(ctx, node)
	if err != nil {
		return fleet.StoredFacts{}, err
	}
	shown, err := m.fleet.Facts(ctx, node)
	if err != nil {
		return fleet.StoredFacts{}, err
	}
	facts := value.MapFromProto(older.GetFacts()).Update(value.MapFromProto(gathered.GetReal().GetFacts()))
	shown.Update(value.MapFromProto(cmp.Or(gathered.GetShown(), gathered.GetReal().GetFacts())))

	// A secret that an earlier run knew of may still be in them, though this run has not masked it.
	secrets := mask.NewSet()
	for _, secret := range slices.Concat(older.GetSecrets(), gathered.GetReal().GetSecrets()) {
		secrets.Add(string(secret))
	}
	merged := &journalv1.Facts{Facts: value.MapToProto(facts), Secrets: worker.SecretsIn(secrets, facts)}
	sealed, err := m.sealed("the facts of node "+node, merged)
	return fleet.StoredFacts{Shown: secrets.Value(shown), Sealed: sealed}, err
}
