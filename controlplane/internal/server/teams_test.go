package server

import (
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/console"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// All that the other team has is called theirs, and holds the word hush. Nothing is called absent.
const theirs, absent, hush = "theirs", "absent", "hush"

type twoTeams struct {
	*rig
	owner, outsider *grpc.ClientConn
	outsiderToken   string
	snapshot        string
}

func (r *rig) teams() apiv1.TeamServiceClient { return apiv1.NewTeamServiceClient(r.dial(r.admin)) }

func (r *rig) teamToken(name, role, team string) string {
	request := &apiv1.CreateTokenRequest{Name: name, Role: role, Team: team}
	return must(r.tokens.CreateToken(r.t.Context(), request)).GetSecret()
}

func (r *rig) signedInTo(team, name, role string) *visitor {
	request := &apiv1.CreateUserRequest{Name: name, Role: role, Team: team, Password: password}
	must(r.users().CreateUser(r.t.Context(), request))
	return r.signIn(name)
}

func newTwoTeams(t *testing.T) *twoTeams {
	r := &twoTeams{rig: newRig(t)}
	ctx := t.Context()
	r.enrol(theirs, hush)
	r.enrol("own")
	must(r.teams().CreateTeam(ctx, &apiv1.CreateTeamRequest{Name: theirs, Nodes: hush}))
	must(r.teams().CreateTeam(ctx, &apiv1.CreateTeamRequest{Name: "mine", Nodes: "own"}))
	r.owner = r.dial(r.teamToken(theirs, "admin", theirs))
	r.outsiderToken = r.teamToken("outsider", "admin", "mine")
	r.outsider = r.dial(r.outsiderToken)
	must(r.users().CreateUser(ctx, &apiv1.CreateUserRequest{Name: theirs, Role: "admin", Team: theirs, Password: password}))

	inTeam := authz.WithCaller(ctx, authz.Caller{Name: theirs, Role: authz.Admin}.Entering(theirs, authz.Admin))
	project := t.TempDir()
	wantError(t, enrolment.WritePrivate(project+"/hush.yml", []byte("- hosts: all\n")), "")
	r.snapshot = must(r.Manager.Upload(inTeam, must((&snapshot.Packer{Root: project}).Pack())))
	must(apiv1.NewLibraryServiceClient(r.owner).ApplyDefinitions(ctx, &apiv1.ApplyDefinitionsRequest{
		Definitions: &apiv1.Definitions{
			Credentials: []*apiv1.Credential{{Name: theirs, Kind: "webhook_secret", Secret: "a-secret-that-signs"}},
			Projects:    []*apiv1.Project{{Name: theirs, Snapshot: r.snapshot}},
			Groups:      []*apiv1.VariableGroup{{Name: theirs, Description: hush}},
			Templates:   []*apiv1.Template{{Name: theirs, Project: theirs, Playbook: "hush.yml", Webhook: theirs}},
		},
	}))
	must(apiv1.NewNodeServiceClient(r.owner).HoldNode(ctx,
		&apiv1.HoldNodeRequest{Name: theirs, Reason: hush, Lifetime: durationpb.New(day)}))

	// The rollout is another server's, so nothing runs it.
	rollout := &apiv1.Rollout{
		Id: theirs, Name: hush, Team: theirs, State: apiv1.RolloutState_ROLLOUT_STATE_RUNNING,
		Launch: &apiv1.Launch{Template: theirs},
	}
	must(r.Store.DB.Exec(`
		INSERT INTO rollouts (id, team, project_id, schedule_id, state, created_at, owner, lease_expires_at, document)
		VALUES ($1, $1, $2, '', 'running', 0, 'other', $3, $4)`,
		theirs, r.snapshot, store.At(r.now().Add(365*day)), must(proto.Marshal(rollout))))
	must(r.Store.DB.Exec(`INSERT INTO rollout_log SELECT $1, 1, 0, 0, $1, 't', $2, '', NULL`, theirs, hush))
	must(r.Store.DB.Exec(`INSERT INTO gate_samples (rollout_id, wave, at, sample) VALUES ($1, 0, 0, $2)`,
		theirs, must(proto.Marshal(&apiv1.GateSample{Error: hush}))))
	return r
}

// theirRows are all the rows that mention the other team, or anything of it.
func (r *twoTeams) theirRows() string {
	var kept []string
	for _, table := range []string{
		"teams", "team_nodes", "team_members", "definitions", "secrets", "users", "nodes", "rollouts", "rollout_log",
		"projects", "tokens", "schedules", "template_schedules",
	} {
		rows := must(r.Store.Reader.Query(`SELECT * FROM ` + table))
		cells := make([]any, len(must(rows.Columns())))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		for rows.Next() {
			wantError(r.t, rows.Scan(cells...), "")
			row := table
			for _, cell := range cells {
				row += "|" + cell.(*sql.NullString).String
			}
			if strings.Contains(row, theirs) {
				kept = append(kept, fmt.Sprintf("%q", row))
			}
		}
		wantError(r.t, rows.Close(), "")
	}
	slices.Sort(kept)
	return strings.Join(kept, "\n")
}

func (r *twoTeams) methods() (all []protoreflect.MethodDescriptor) {
	for name := range r.grpc.api.GetServiceInfo() {
		service := must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name)))
		methods := service.(protoreflect.ServiceDescriptor).Methods()
		for i := range methods.Len() {
			all = append(all, methods.Get(i))
		}
	}
	return all
}

// requestsNaming returns the empty request, and one for each field of text in which that alone holds the name.
func requestsNaming(kind protoreflect.MessageDescriptor, name string, depth int) []*dynamicpb.Message {
	requests := []*dynamicpb.Message{dynamicpb.NewMessage(kind)}
	for i := range kind.Fields().Len() {
		field := kind.Fields().Get(i)
		var values []protoreflect.Value
		switch {
		case field.IsMap() || field.Name() == "page_token":
		case field.Kind() == protoreflect.StringKind:
			values = append(values, protoreflect.ValueOfString(name))
		case field.Kind() == protoreflect.MessageKind && depth > 0:
			for _, inner := range requestsNaming(field.Message(), name, depth-1) {
				values = append(values, protoreflect.ValueOfMessage(inner))
			}
		}
		for _, value := range values {
			request := dynamicpb.NewMessage(kind)
			if field.IsList() {
				request.Mutable(field).List().Append(value)
			} else {
				request.Set(field, value)
			}
			requests = append(requests, request)
		}
	}
	return requests
}

// answer gives the first reply to a call, or its error, as text.
func answer(ctx context.Context, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, request proto.Message) string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	path := fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name())
	stream := must(conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, path))
	_ = stream.SendMsg(request)
	_ = stream.CloseSend()
	reply := dynamicpb.NewMessage(method.Output())
	if err := stream.RecvMsg(reply); err != nil {
		return err.Error()
	}
	return prototext.Format(reply)
}

// alike makes two answers equal if they differ only in which name they repeat.
var alike = strings.NewReplacer(theirs, "NAME", absent, "NAME", "Theirs", "NAME", "Absent", "NAME").Replace

func TestEveryMethodTellsAnotherTeamNothingAndChangesNothing(t *testing.T) {
	r := newTwoTeams(t)
	before := r.theirRows()
	intruding := metadata.AppendToOutgoingContext(t.Context(), enrolment.TeamHeader, theirs)
	for _, method := range r.methods() {
		others := requestsNaming(method.Input(), absent, 1)
		for i, request := range requestsNaming(method.Input(), theirs, 1) {
			r.advance(time.Second) // Past the limit on refusals.
			got := answer(t.Context(), r.outsider, method, request)
			isEmpty := i == 0
			if strings.Contains(got, hush) || isEmpty && strings.Contains(got, theirs) {
				t.Errorf("%s{%v} tells: %s", method.Name(), request, got)
			}
			// The trail lists the outsider's own refused calls, and an upload gets an id of its own.
			if isEmpty || method.Name() == "ListAudit" || method.Name() == "UploadProject" {
				continue
			}
			if other := answer(t.Context(), r.outsider, method, others[i]); alike(got) != alike(other) {
				t.Errorf("%s{%v} tells that it exists:\n%s\n%s", method.Name(), request, got, other)
			}
		}
		if got := answer(intruding, r.outsider, method, others[0]); !strings.Contains(got, "PermissionDenied") {
			t.Errorf("%s in the other team: %s", method.Name(), got)
		}
	}
	r.wantNamedThingsOutOfReach()
	wantEqual(t, "the other team's rows", r.theirRows(), before)

	// The same calls must show its own to the owner, or they would prove nothing.
	var telling []string
	for _, method := range r.methods() {
		for _, request := range requestsNaming(method.Input(), theirs, 1) {
			r.advance(time.Second)
			reads := regexp.MustCompile(`^(List|Get|Read)`).MatchString(string(method.Name()))
			if reads && strings.Contains(answer(t.Context(), r.owner, method, request), hush) {
				telling = append(telling, string(method.Name()))
			}
		}
	}
	for _, method := range []string{
		"GetNode", "GetRollout", "ListAudit", "ListDefinitions", "ListGateSamples", "ListNodes", "ListRolloutLog",
		"ListRollouts", "ListTeams", "ReadRolloutLog",
	} {
		wantEqual(t, "the owner reads through "+method, slices.Contains(telling, method), true)
	}
}

// wantNamedThingsOutOfReach makes the calls that need several fields to get as far as the thing that they name.
func (r *twoTeams) wantNamedThingsOutOfReach() {
	t, ctx := r.t, r.t.Context()
	hold := &apiv1.HoldNodeRequest{Name: theirs, Reason: "mine", Lifetime: durationpb.New(time.Hour)}
	wantCode(t, second(apiv1.NewNodeServiceClient(r.outsider).HoldNode(ctx, hold)), codes.NotFound)
	library := apiv1.NewLibraryServiceClient(r.outsider)
	for _, kind := range []string{"template", "project", "group", "credential"} {
		request := &apiv1.DeleteDefinitionRequest{Kind: kind, Name: theirs}
		wantCode(t, second(library.DeleteDefinition(ctx, request)), codes.NotFound)
	}
	for what, borrowing := range map[string]*apiv1.Definitions{
		"snapshot":   {Projects: []*apiv1.Project{{Name: "p", Snapshot: r.snapshot}}},
		"credential": {Projects: []*apiv1.Project{{Name: "p", Git: "https://127.0.0.1:1/p", Credential: theirs}}},
		"project":    {Templates: []*apiv1.Template{{Name: "t", Project: theirs, Playbook: "site.yml"}}},
	} {
		_, err := library.ApplyDefinitions(ctx, &apiv1.ApplyDefinitionsRequest{Definitions: borrowing})
		if code := status.Code(err); code == codes.OK || code == codes.Internal {
			t.Errorf("borrowing their %s: %v", what, err)
		}
	}
	code, targets := r.get("/prometheus/targets", r.outsiderToken)
	if code != http.StatusOK || strings.Contains(targets, theirs) || !strings.Contains(targets, `"own"`) {
		t.Errorf("service discovery: %d %s", code, targets)
	}
	code, _ = r.get("/prometheus/targets?team="+theirs, r.outsiderToken)
	wantEqual(t, "service discovery in the other team", code, http.StatusForbidden)
}

func TestEveryRouteTellsAnotherTeamNothingAndChangesNothing(t *testing.T) {
	r := newTwoTeams(t)
	outsider := r.signedInTo("mine", "mia", "admin")
	owner := r.signedInTo(theirs, "theo", "admin")
	before := r.theirRows()
	parameter := regexp.MustCompile(`\{\w+\}`)
	fields := []string{"reason", "x", "lifetime", "1h", "role", "admin", "kind", "user:", "member", "mia", "version", "1"}
	shown := 0
	for _, route := range console.Routes() {
		method, pattern, _ := strings.Cut(route.Pattern, " ")
		if route.Least == "" || pattern == "/sign-out" {
			continue
		}
		visit := func(v *visitor, name, query string) reply {
			r.advance(time.Second) // Past the limit on refusals.
			path := parameter.ReplaceAllString(strings.TrimSuffix(pattern, "{$}"), name) + query
			if method == http.MethodGet {
				return v.get(path)
			}
			return v.post(path, fields...)
		}
		page := visit(outsider, theirs, "")
		named := parameter.MatchString(pattern)
		if strings.Contains(page.body, hush) || !named && strings.Contains(page.body, theirs) {
			t.Errorf("%s tells:\n%s", route.Pattern, page.body)
		}
		if other := visit(outsider, absent, ""); named && alike(page.body) != alike(other.body) {
			t.Errorf("%s tells that it exists:\n%s\n%s", route.Pattern, page.body, other.body)
		}
		for _, place := range []string{theirs, "-"} {
			visit(outsider, theirs, "?team="+place).want(t, http.StatusForbidden)
		}
		if method == http.MethodGet && strings.Contains(visit(owner, theirs, "").body, hush) {
			shown++
		}
	}
	if shown < 10 {
		t.Errorf("only %d pages show the owner what they must not show others", shown)
	}
	for _, path := range []string{"/teams", "/teams/mine", "/people"} {
		outsider.get(path).want(t, http.StatusForbidden)
	}
	outsider.post("/teams/mine", "nodes", "all", "version", "1").want(t, http.StatusForbidden)
	wantEqual(t, "the other team's rows", r.theirRows(), before)
}

func TestAStaleEditOfATeamKeepsWhatWasTyped(t *testing.T) {
	r := newRig(t)
	r.enrol("web1")
	admin := r.signedIn("ada", "admin")
	admin.post("/teams", "name", "shop", "nodes", "web 1").want(t, http.StatusBadRequest, `value="web 1"`)
	admin.post("/teams", "name", "shop", "nodes", "db*").want(t, http.StatusSeeOther)
	admin.post("/teams/shop", "nodes", "web*", "version", "1").want(t, http.StatusSeeOther)
	admin.post("/teams/shop", "nodes", "mail*", "version", "1").
		want(t, http.StatusConflict, "nodes to web*", `value="mail*"`, "1 node")
	admin.post("/teams/shop/members", "kind", "user:", "member", "nobody", "role", "admin").
		want(t, http.StatusNotFound, "no account called")
	admin.post("/teams/shop/members", "kind", "group:", "member", "devs", "role", "operator").want(t, http.StatusSeeOther)
	admin.get("/teams/shop?team=shop").want(t, http.StatusOK, "group:devs", "matches <a")
	admin.post("/teams/shop/delete").want(t, http.StatusSeeOther)
	admin.get("/teams/shop").want(t, http.StatusNotFound)
}

func TestWhatConcernsTheWholeServerIsRefusedInATeam(t *testing.T) {
	r := newTwoTeams(t)
	admin := r.dial(r.admin)
	inMine := metadata.AppendToOutgoingContext(t.Context(), enrolment.TeamHeader, "mine")
	before := r.theirRows()
	rollouts := apiv1.NewRolloutServiceClient(admin)
	nodes := apiv1.NewNodeServiceClient(admin)
	for _, err := range []error{
		second(rollouts.SetFreeze(inMine, &apiv1.SetFreezeRequest{Reason: "only mine"})),
		second(nodes.RevokeNode(inMine, &apiv1.RevokeNodeRequest{Name: theirs})),
		second(nodes.CreateJoinToken(inMine, &apiv1.CreateJoinTokenRequest{})),
	} {
		wantError(t, err, "cannot be kept to the team mine")
	}
	wantEqual(t, "the other team's rows", r.theirRows(), before)
	wantEqual(t, "the freeze", must(rollouts.GetFreeze(inMine, &apiv1.GetFreezeRequest{})).GetFreeze().GetReason(), "")
	must(r.tokens.CreateToken(inMine, &apiv1.CreateTokenRequest{Name: "ci", Role: "viewer", Team: "mine"}))
}

func TestSchedulesStopForAMemberWhoCanOnlyViewNow(t *testing.T) {
	r := newRig(t)
	ctx := t.Context()
	must(r.teams().CreateTeam(ctx, &apiv1.CreateTeamRequest{Name: "shop", Nodes: "web*"}))
	must(r.users().CreateUser(ctx, &apiv1.CreateUserRequest{Name: "ada", Role: "viewer", Password: password}))
	for _, step := range []struct {
		role    string
		stopped bool
	}{{"admin", false}, {"viewer", true}, {"operator", false}, {"", true}} {
		member := &apiv1.TeamMember{Name: "user:ada", Role: step.role}
		must(r.teams().SetTeamRole(ctx, &apiv1.SetTeamRoleRequest{Team: "shop", Member: member}))
		gone := must(authz.Withdrawn(ctx, r.Store.Reader, "shop", "user:ada"))
		wantEqual(t, "stopped with the role "+step.role, gone != "", step.stopped)
	}
}

// trailIn lists what a team's admin finds in the audit trail about a node.
func trailIn(t *testing.T, conn *grpc.ClientConn, node string) (trail string) {
	reply := must(apiv1.NewAccessServiceClient(conn).ListAudit(t.Context(), &apiv1.ListAuditRequest{Subject: node}))
	for _, entry := range slices.Backward(reply.GetEntries()) {
		trail += entry.GetAction() + " "
		if strings.Contains(entry.GetDetail(), hush) {
			trail += "(hush) "
		}
	}
	return strings.TrimSpace(trail)
}

func TestAHoldAndItsTrailStayWithTheirTeamWhenANodeIsSharedOrMoves(t *testing.T) {
	r := newTwoTeams(t)
	ctx := t.Context()
	admin := apiv1.NewNodeServiceClient(r.dial(r.admin))
	owner := apiv1.NewNodeServiceClient(r.owner)
	mine := apiv1.NewNodeServiceClient(r.outsider)
	hold := func(reason string) *apiv1.HoldNodeRequest {
		return &apiv1.HoldNodeRequest{Name: "both", Reason: reason, Lifetime: durationpb.New(day)}
	}
	release := &apiv1.ReleaseNodeRequest{Name: "both"}
	seenBy := func(nodes apiv1.NodeServiceClient) string {
		held := must(nodes.GetNode(ctx, &apiv1.GetNodeRequest{Name: "both"})).GetNode().GetHold()
		return held.GetBy() + ": " + held.GetReason()
	}

	r.enrol("both", hush)
	must(owner.HoldNode(ctx, hold(hush)))
	must(admin.UpdateNode(ctx, &apiv1.UpdateNodeRequest{Name: "both", AddGroups: []string{"own"}}))
	wantEqual(t, "the hold, in the other team", seenBy(mine), "another team: its reason is not shown")
	wantEqual(t, "the hold, in its rollouts", must(r.Fleet.Held(ctx, "mine"))[0].Hold.By, "another team")
	wantError(t, second(mine.ReleaseNode(ctx, release)), "held by another team")
	wantError(t, second(mine.HoldNode(ctx, hold("shorter"))), "held by another team")
	wantEqual(t, "the hold, in its team", seenBy(owner), "theirs: hush")
	wantEqual(t, "the hold, on the server", seenBy(admin), "theirs: hush")
	must(admin.ReleaseNode(ctx, release))

	must(admin.HoldNode(ctx, hold("new disk")))
	wantEqual(t, "the server's hold", seenBy(mine), "admin: new disk")

	// A team that has lost the node no longer keeps its new one from it.
	must(owner.HoldNode(ctx, hold(hush)))
	must(admin.UpdateNode(ctx, &apiv1.UpdateNodeRequest{Name: "both", RemoveGroups: []string{hush}}))
	must(mine.ReleaseNode(ctx, release))
	wantEqual(t, "the new team's trail", trailIn(t, r.outsider, "both"),
		"team.gain-node node.hold node.update (hush) node.release")
	wantEqual(t, "the old team's trail", trailIn(t, r.owner, "both"),
		"node.join (hush) node.hold (hush) node.update node.release (hush) node.hold node.hold (hush) team.lose-node")
}

func TestLinksAndSearchesStayInTheTeamOfTheirPage(t *testing.T) {
	r := newTwoTeams(t)
	admin := r.signedIn("ada", "admin")
	admin.get("/templates?team=theirs").want(t, http.StatusOK, `href="/templates/theirs/launch?team=theirs"`)
	admin.get("/fleet?team=mine").want(t, http.StatusOK, `role="search"><input type="hidden" name="team" value="mine">`)
	admin.get("/templates/theirs/launch?team=theirs").want(t, http.StatusOK, `data-team="theirs"`)
}
