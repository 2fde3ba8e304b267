package server

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

// findNodes reads one node a page.
func findNodes(t *testing.T, nodes apiv1.NodeServiceClient, query string) string {
	var names []string
	request := &apiv1.ListNodesRequest{Query: query, PageSize: 1}
	for more := true; more; more = request.GetPageToken() != "" {
		page := must(nodes.ListNodes(t.Context(), request))
		for _, node := range page.GetNodes() {
			names = append(names, node.GetName())
		}
		request.PageToken = page.GetNextPageToken()
	}
	return strings.Join(names, " ")
}

func TestQueriesFindNodesWithinTheTeam(t *testing.T) {
	r := newRig(t)
	const secret = "a-secret-in-a-fact"
	secrets := mask.NewSet()
	secrets.Add(secret)
	for _, n := range []struct{ name, group, rack, env, system string }{
		{"app1-eu", "app", "r1", "prod", "Debian"},
		{"app2-us", "app", "r10", "staging", "Fedora"},
		{"pg1-eu", "db", "r1", "staging", "Debian"},
		{"pg2-eu", "db", "r2", "prod", ""},
	} {
		r.enrol(n.name, n.group)
		must(r.nodes.UpdateNode(t.Context(),
			&apiv1.UpdateNodeRequest{Name: n.name, SetLabels: map[string]string{"rack": n.rack, "env": n.env}}))
		if n.system == "" {
			continue
		}
		facts := value.NewMap(3).Set("ansible_distribution", value.Text(n.system)).Set("token", value.Text(secret)).
			Set("ansible_default_ipv4", value.NewMap(1).Set("address", value.Text("10.0."+n.rack[1:]+".7")))
		wantError(t, r.Fleet.SaveFacts(t.Context(), map[string]fleet.StoredFacts{n.name: {Shown: secrets.Value(facts)}}), "")
	}
	for query, want := range map[string]string{
		"":                     "app1-eu app2-us pg1-eu pg2-eu",
		"Debian":               "app1-eu pg1-eu",
		"10.0.10.7":            "app2-us",
		"rack=r1":              "app1-eu pg1-eu",
		"db env=staging":       "pg1-eu",
		"eu app":               "app1-eu",
		"distribution!=debian": "app2-us pg2-eu",
		"state=connected":      "",
		"token=a-secret*":      "",
	} {
		wantEqual(t, query, findNodes(t, r.nodes, query), want)
	}
	// An earlier release has left facts without briefs.
	must(r.Store.DB.Exec(`DELETE FROM node_briefs`))
	wantEqual(t, "without briefs", findNodes(t, r.nodes, "distribution=Fedora"), "app2-us")
	eventually(t, "the briefs are made", func() bool {
		var briefs int
		return r.Store.Reader.QueryRow(`SELECT count(*) FROM node_briefs`).Scan(&briefs) == nil && briefs == 3
	})
	upgraded := secrets.Value(value.NewMap(1).Set("ansible_distribution", value.Text("Rocky")))
	wantError(t, r.Fleet.SaveFacts(t.Context(), map[string]fleet.StoredFacts{"app2-us": {Shown: upgraded}}), "")
	wantEqual(t, "after new facts", findNodes(t, r.nodes, "distribution=Rocky"), "app2-us")
	wantCode(t, second(r.nodes.ListNodes(t.Context(), &apiv1.ListNodesRequest{Query: "rack="})), codes.InvalidArgument)

	must(apiv1.NewTeamServiceClient(r.dial(r.admin)).
		CreateTeam(t.Context(), &apiv1.CreateTeamRequest{Name: "data", Nodes: "pg*"}))
	member := must(r.tokens.CreateToken(t.Context(), &apiv1.CreateTokenRequest{Name: "m", Role: "viewer", Team: "data"}))
	wantEqual(t, "a team's", findNodes(t, apiv1.NewNodeServiceClient(r.dial(member.GetSecret())), "Debian"), "pg1-eu")

	v := r.signedIn("ada", "viewer")
	v.get("/fleet?q="+url.QueryEscape("<b> or")).want(t, http.StatusBadRequest, "is no operator", `value="&lt;b&gt; or"`)
}

func TestHistoryIsFilteredByHostOutcomeAndDate(t *testing.T) {
	r := newRig(t)
	project := must(r.Manager.Upload(t.Context(), []byte("files")))
	noon := time.Now().UTC().Truncate(day).Add(-5*day + 12*time.Hour)
	for i, one := range []struct{ id, state, host, message string }{
		{"tolerated", "succeeded", "failed", "no space"},
		{"undone", "rolled_back", "rolled_back", "no space"},
		{"bystander", "rolled_back", "rolled_back", ""},
		{"broken", "failed", "missed", ""},
		{"fine", "succeeded", "succeeded", ""},
	} {
		must(r.Store.DB.Exec(`
			INSERT INTO rollouts (id, project_id, schedule_id, state, created_at, finished_at, document)
			VALUES ($1, $2, '', $3, $4, $4, $5)`, one.id, project, one.state, store.At(noon.Add(time.Duration(i)*day)),
			must(proto.Marshal(&apiv1.Rollout{Id: one.id, Name: one.id}))))
		must(r.Store.DB.Exec(`
			INSERT INTO rollout_hosts (rollout_id, position, wave, name, state, message, updated)
			VALUES ($1, 0, 0, 'web17', $2, $3, 0), ($1, 1, 0, 'web1', 'succeeded', '', 2)`, one.id, one.host, one.message))
	}
	api := apiv1.NewRolloutServiceClient(r.dial(r.admin))
	want := func(request *apiv1.ListRolloutsRequest, want string) {
		t.Helper()
		reply := must(api.ListRollouts(t.Context(), request))
		var got []string
		for _, rollout := range reply.GetRollouts() {
			got = append(got, rollout.GetId())
		}
		for _, noted := range reply.GetHosts() {
			got = append(got, noted.GetRolloutId()+":"+noted.GetHost().GetName())
		}
		wantEqual(t, request.String(), strings.Join(got, " "), want)
	}
	want(&apiv1.ListRolloutsRequest{Outcome: "failed"}, "broken undone tolerated undone:web17 tolerated:web17")
	want(&apiv1.ListRolloutsRequest{Outcome: "failed", Host: "WEB17 ", Before: "undone"}, "tolerated tolerated:web17")
	want(&apiv1.ListRolloutsRequest{Outcome: "failed", Host: "web1"}, "")
	want(&apiv1.ListRolloutsRequest{Outcome: "changed", Host: "web1", Limit: 1}, "fine fine:web1")
	want(&apiv1.ListRolloutsRequest{Outcome: "Unchanged"}, "fine")
	want(&apiv1.ListRolloutsRequest{Host: "web%"}, "")
	want(&apiv1.ListRolloutsRequest{
		Since: timestamppb.New(noon.Add(2 * day)), Until: timestamppb.New(noon.Add(4 * day)),
	}, "broken bystander")
	wantError(t, second(api.ListRollouts(t.Context(), &apiv1.ListRolloutsRequest{Outcome: "bad"})), "one of changed")

	// Noon in UTC is already the next day on Kiritimati.
	v := r.signedIn("ada", "viewer")
	date := noon.Add(4 * day).Format(time.DateOnly)
	v.get("/rollouts?since="+date+"&until="+date).want(t, http.StatusOK, ">fine<")
	v.get("/rollouts?zone=Pacific/Kiritimati&since="+date+"&until="+date).want(t, http.StatusOK, ">broken<")
	v.get("/rollouts?since="+date+"&until=2001-01-01").want(t, http.StatusBadRequest, "swap the two", date)
	v.get("/rollouts?state=odd").want(t, http.StatusBadRequest, "no rollout has the state")
}

func TestTheAuditTrailIsFilteredByActionRolloutAndDate(t *testing.T) {
	r := newRig(t)
	const id = "abcdefgh23"
	trail := authz.Trail{Store: r.Store, Now: r.now}
	since := r.now().Add(time.Minute)
	for _, entry := range [][3]string{
		{"template.launch", "site", "rollout " + id},
		{"rollout.pause", id, "site"},
		{"rollout.pause", "zzzzzzzzzz", "site"},
		{"rollout.cancel", id, "site"},
	} {
		r.advance(time.Hour)
		wantError(t, trail.Record(t.Context(), r.Store.DB, entry[0], entry[1], entry[2]), "")
	}
	want := func(request *apiv1.ListAuditRequest, want string) {
		t.Helper()
		var got []string
		for _, entry := range must(r.tokens.ListAudit(t.Context(), request)).GetEntries() {
			got = append(got, entry.GetAction())
		}
		wantEqual(t, request.String(), strings.Join(got, " "), want)
	}
	want(&apiv1.ListAuditRequest{Rollout: id}, "rollout.cancel rollout.pause template.launch")
	want(&apiv1.ListAuditRequest{Action: " Rollout"}, "rollout.cancel rollout.pause rollout.pause")
	want(&apiv1.ListAuditRequest{Action: "rollout.pause", Rollout: id}, "rollout.pause")
	want(&apiv1.ListAuditRequest{Action: "roll"}, "")
	want(&apiv1.ListAuditRequest{Since: timestamppb.New(since), Until: timestamppb.New(since.Add(time.Hour))},
		"template.launch")
	wantCode(t, second(r.tokens.ListAudit(t.Context(), &apiv1.ListAuditRequest{Rollout: "%"})), codes.InvalidArgument)
}
