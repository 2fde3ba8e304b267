package rollout

import (
	"cmp"
	"context"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
	"github.com/musterfleet/muster/proto/value"
)

// storedFacts returns those of all teams. It is empty for a node whose facts are stored only masked.
func (m *Manager) storedFacts(ctx context.Context, node string) (*journalv1.Facts, error) {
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

// factsFor answers for another team's node as for one that has no facts.
func (m *Manager) factsFor(ctx context.Context, team, node string) (*journalv1.Facts, error) {
	if owns, err := m.fleet.Owns(ctx, team, node); !owns {
		return &journalv1.Facts{}, err
	}
	stored, err := m.storedFacts(ctx, node)
	return factsOfTeam(stored, team), err
}

// ReadFacts implements the gRPC service.
func (s *session) ReadFacts(
	ctx context.Context, request *workerv1.ReadFactsRequest,
) (*workerv1.ReadFactsResponse, error) {
	reply := &workerv1.ReadFactsResponse{}
	return reply, s.driver.persist(ctx, func(bool) (err error) {
		reply.Facts, err = s.driver.factsFor(ctx, s.driver.team, request.GetNode())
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
			owns, err := d.fleet.Owns(ctx, d.team, gathered.GetNode())
			if err != nil {
				return err
			}
			if !owns || !d.roster.Load().mayCall(gathered.GetNode()) {
				continue
			}
			merged, err := d.mergeFacts(ctx, d.team, gathered)
			if err != nil {
				return err
			}
			byNode[gathered.GetNode()] = merged
		}
		return d.fleet.SaveFacts(ctx, byNode)
	})
}

// mergeFacts lays new facts over the stored ones, both the real and the masked.
func (m *Manager) mergeFacts(
	ctx context.Context, team string, gathered *workerv1.NodeFacts,
) (fleet.StoredFacts, error) {
	node := gathered.GetNode()
	stored, err := m.storedFacts(ctx, node)
	if err != nil {
		return fleet.StoredFacts{}, err
	}
	older := factsOfTeam(stored, team)
	shown, err := m.fleet.Facts(ctx, node)
	if err != nil {
		return fleet.StoredFacts{}, err
	}
	facts := value.MapFromProto(older.GetFacts()).Update(value.MapFromProto(gathered.GetReal().GetFacts()))
	newlyShown := value.MapFromProto(cmp.Or(gathered.GetShown(), gathered.GetReal().GetFacts()))
	if team != "" { // Every team that has the node is shown the same.
		newlyShown.Delete(environmentFact)
	}
	shown.Update(newlyShown)

	// A secret that an earlier run knew of may still be in them, though this run has not masked it.
	secrets := secretSet(slices.Concat(older.GetSecrets(), gathered.GetReal().GetSecrets()))
	merged := &journalv1.Facts{
		Facts: value.MapToProto(facts), Secrets: worker.SecretsIn(secrets, facts),
		Team: team, Private: privateToOthers(stored, team),
	}
	sealed, err := m.sealed("the facts of node "+node, merged)
	return fleet.StoredFacts{Shown: secrets.Value(shown), Sealed: sealed}, err
}
