package server

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (r *rig) detailsOf(t *testing.T, action string) string {
	var details []string
	for _, entry := range must(r.tokens.ListAudit(t.Context(), &apiv1.ListAuditRequest{Action: action})).GetEntries() {
		details = append(details, entry.GetDetail())
	}
	return strings.Join(details, "\n")
}

func TestEditsOfANodeLoseNothingAndAreAuditedAsChanges(t *testing.T) {
	r := newRig(t)
	r.enrol("a", "web")
	change := &apiv1.UpdateNodeRequest{Name: "a", RemoveGroups: []string{"web"}, SetLabels: map[string]string{"rack": "r1"}}
	must(r.nodes.UpdateNode(t.Context(), change))
	must(r.nodes.UpdateNode(t.Context(), change))
	wantEqual(t, "the trail", r.detailsOf(t, "node.update"), `group web removed; label rack set to "r1"`)

	var editors sync.WaitGroup
	for i := range 8 {
		editors.Go(func() {
			name := fmt.Sprint("n", i)
			request := &apiv1.UpdateNodeRequest{Name: "a", AddGroups: []string{name}, SetLabels: map[string]string{name: "x"}}
			must(r.nodes.UpdateNode(t.Context(), request))
		})
	}
	editors.Wait()
	a := must(r.Fleet.Node(t.Context(), "a"))
	wantEqual(t, "groups and labels", fmt.Sprint(len(a.Groups), len(a.Labels)), "8 9")
}

func TestAStalePageNeitherReplacesNorEndsAHold(t *testing.T) {
	r := newRig(t)
	r.enrol("a", "web")
	version := func() string {
		return must(r.nodes.GetNode(t.Context(), &apiv1.GetNodeRequest{Name: "a"})).GetNode().GetHoldVersion()
	}
	ada, bob := r.signedIn("ada", "operator"), r.signedIn("bob", "operator")
	unheld := version()
	ada.post("/fleet/a/hold", "reason", "disk", "lifetime", "2 days", "hold_version", unheld).want(t, http.StatusSeeOther)
	first := version()
	bob.post("/fleet/a/hold", "reason", "fan", "lifetime", "1h", "hold_version", unheld).
		want(t, http.StatusConflict, "held by user:ada", `value="fan"`, `value="`+first+`"`)
	bob.post("/fleet/a/hold", "reason", "fan", "lifetime", "1w", "hold_version", first).want(t, http.StatusSeeOther)
	ada.post("/fleet/a/release", "hold_version", first).want(t, http.StatusConflict, "held by user:bob")
	wantEqual(t, "the hold", must(r.Fleet.Node(t.Context(), "a")).Hold.Reason, "fan")

	second := version()
	for range 2 {
		ada.post("/fleet/a/release", "hold_version", second).want(t, http.StatusSeeOther)
	}
	wantEqual(t, "releases in the trail", strings.Count(r.detailsOf(t, "node.release"), "it was held by user:bob"), 1)
}
