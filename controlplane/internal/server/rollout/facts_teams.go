package rollout

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	"github.com/musterfleet/muster/proto/mask"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	"github.com/musterfleet/muster/proto/value"
)

// Teams that have had a node share its stored facts, but for the private ones: the environment, which is that of the
// task that gathered it, and those that hold a secret. Each team keeps its own of those.

const environmentFact = "ansible_env"

// splitFacts divides what one team has stored.
func splitFacts(stored *journalv1.Facts) (shared *value.Map, private *journalv1.Facts) {
	secrets := secretSet(stored.GetSecrets())
	shared = &value.Map{}
	own := &value.Map{}
	for name, fact := range value.MapFromProto(stored.GetFacts()).All() {
		if name == environmentFact || len(worker.SecretsIn(secrets, value.NewMap(1).Set(name, fact))) > 0 {
			own.Set(name, fact)
		} else {
			shared.Set(name, fact)
		}
	}
	return shared, &journalv1.Facts{Facts: value.MapToProto(own), Secrets: stored.GetSecrets(), Team: stored.GetTeam()}
}

// factsOfTeam returns those of a node's stored facts that a team may have. A rollout of no team gets the last ones.
func factsOfTeam(stored *journalv1.Facts, team string) *journalv1.Facts {
	if team == "" || team == stored.GetTeam() {
		return &journalv1.Facts{Facts: stored.GetFacts(), Secrets: stored.GetSecrets()}
	}
	var own *journalv1.Facts
	for _, private := range stored.GetPrivate() {
		if private.GetTeam() == team {
			own = private
		}
	}
	shared, _ := splitFacts(stored)
	facts := value.MapFromProto(own.GetFacts()).Update(shared)
	return &journalv1.Facts{Facts: value.MapToProto(facts), Secrets: own.GetSecrets()}
}

// privateToOthers returns what must be kept for the other teams when one stores facts.
func privateToOthers(stored *journalv1.Facts, team string) []*journalv1.Facts {
	isOwn := func(private *journalv1.Facts) bool { return private.GetTeam() == team }
	kept := slices.DeleteFunc(slices.Clone(stored.GetPrivate()), isOwn)
	if stored.GetTeam() == "" || stored.GetTeam() == team {
		return kept
	}
	_, private := splitFacts(stored)
	return append(kept, private)
}

func secretSet(secrets [][]byte) *mask.Set {
	set := mask.NewSet()
	for _, secret := range secrets {
		set.Add(string(secret))
	}
	return set
}
