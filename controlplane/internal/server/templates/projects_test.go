package templates

import (
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func TestOnlyATeamsSourceIsConfined(t *testing.T) {
	for team, want := range map[string]bool{"": false, "shop": true} {
		if got := sourceOf(authz.InTeam(t.Context(), team), &apiv1.Project{}, nil).Confined; got != want {
			t.Errorf("in the team %q: got %v", team, got)
		}
	}
}
