package rollout

import (
	"testing"

	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	"github.com/musterfleet/muster/proto/value"
)

func TestEachTeamKeepsItsOwnEnvironmentAndSecretFacts(t *testing.T) {
	stored := &journalv1.Facts{}
	gather := func(team, secret string, pairs ...string) {
		older := factsOfTeam(stored, team)
		facts := value.MapFromProto(older.GetFacts())
		for i := 0; i < len(pairs); i += 2 {
			facts.Set(pairs[i], value.Text(pairs[i+1]))
		}
		stored = &journalv1.Facts{
			Facts: value.MapToProto(facts), Secrets: append(older.GetSecrets(), []byte(secret)),
			Team: team, Private: privateToOthers(stored, team),
		}
	}
	gather("shop", "Kq7vZp2mLx9", environmentFact, "shop's", "key", "Kq7vZp2mLx9", "kernel", "old")
	gather("blog", "", environmentFact, "blog's")
	gather("blog", "", "kernel", "new")
	for team, want := range map[string]string{
		"shop":  `{'ansible_env': "shop's", 'key': 'Kq7vZp2mLx9', 'kernel': 'new'}`,
		"blog":  `{'kernel': 'new', 'ansible_env': "blog's"}`,
		"":      `{'kernel': 'new', 'ansible_env': "blog's"}`,
		"third": `{'kernel': 'new'}`,
	} {
		given := factsOfTeam(stored, team)
		if got := value.Repr(value.MapFromProto(given.GetFacts())); got != want || given.GetPrivate() != nil {
			t.Errorf("%q is given %s, and want %s", team, got, want)
		}
	}
	if secrets := factsOfTeam(stored, "third").GetSecrets(); secrets != nil {
		t.Errorf("another team is told the secrets %q", secrets)
	}
}
