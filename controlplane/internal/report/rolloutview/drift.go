package rolloutview

import (
	"cmp"
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Drifted is the word for a host that a why-run would change.
const Drifted = "drifted"

// DriftWord says what is known of a host's drift, or how the check ended that could not tell.
func DriftWord(d *apiv1.Drift) string {
	switch {
	case d.GetResources() > 0:
		return Drifted
	case d.GetRepaired():
		return "repaired"
	case d.GetState() == apiv1.HostState_HOST_STATE_SUCCEEDED:
		return "converged"
	}
	return strings.ToLower(strings.TrimPrefix(d.GetState().String(), "HOST_STATE_"))
}

// DriftSource names the template or the playbooks that a host was checked against.
func DriftSource(d *apiv1.Drift) string { return cmp.Or(d.GetTemplate(), d.GetPlaybooks()) }
