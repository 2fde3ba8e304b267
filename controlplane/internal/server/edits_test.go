package server

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/musterfleet/muster/controlplane/internal/server/edits"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

func (r *rig) save(d templates.Definition) (*apiv1.DefinitionChange, error) {
	request := &apiv1.ApplyDefinitionsRequest{Definitions: templates.Only(d)}
	reply, err := r.definitions().ApplyDefinitions(r.t.Context(), request)
	if err != nil {
		return nil, err
	}
	return reply.GetChanges()[0], nil
}

func (r *rig) definition(kind, name string) templates.Definition {
	reply := must(r.definitions().ListDefinitions(r.t.Context(), &apiv1.ListDefinitionsRequest{Kind: kind, Name: name}))
	return templates.Each(reply.GetDefinitions())[0]
}

// trailOf lists what was done to a subject, the oldest first.
func (r *rig) trailOf(subject string) string {
	var lines []string
	reply := must(r.tokens.ListAudit(r.t.Context(), &apiv1.ListAuditRequest{Subject: subject}))
	for _, entry := range slices.Backward(reply.GetEntries()) {
		lines = append(lines, entry.GetAction()+" "+entry.GetDetail())
	}
	return strings.Join(lines, "\n")
}

func TestAStaleEditOfAnyDefinitionIsAConflict(t *testing.T) {
	r := newRig(t)
	r.furnish(&apiv1.Rollout{})
	describe := func(d templates.Definition, text string) templates.Definition {
		edited := proto.Clone(d).(templates.Definition)
		m := edited.ProtoReflect()
		m.Set(m.Descriptor().Fields().ByName("description"), protoreflect.ValueOfString(text))
		return edited
	}
	for _, kind := range []string{"template", "group", "project", "credential"} {
		first := r.definition(kind, "one")
		wantEqual(t, "the version after no change", must(r.save(first)).GetVersion(), first.GetVersion())
		saved := must(r.save(describe(first, "hers")))
		_, err := r.save(describe(first, "his"))
		wantCode(t, err, codes.Aborted)
		wantError(t, err, `description: none → "hers", by `)
		wantEqual(t, "the version to go on from", edits.ConflictOf(err).GetCurrent(), saved.GetVersion())
		wantEqual(t, "the description", r.definition(kind, "one").GetDescription(), "hers")

		unversioned := describe(first, "from a file")
		templates.SetVersion(unversioned, "")
		last := must(r.save(unversioned))

		remove := &apiv1.DeleteDefinitionRequest{Kind: kind, Name: "one", Version: saved.GetVersion()}
		wantCode(t, second(r.definitions().DeleteDefinition(t.Context(), remove)), codes.Aborted)
		remove.Version = last.GetVersion()
		must(r.definitions().DeleteDefinition(t.Context(), remove))
		templates.SetVersion(unversioned, last.GetVersion())
		wantError(t, second(r.save(unversioned)), "has been deleted since")
	}
}

func TestTheTrailSaysWhatChangedInAGroupAndAnAccount(t *testing.T) {
	r := newRig(t)
	group := func(port, token string) *apiv1.VariableGroup {
		return &apiv1.VariableGroup{Name: "shop", Variables: []*apiv1.Variable{
			{Name: "port", Kind: "text", Value: port}, {Name: "token", Kind: "secret", Value: token},
		}}
	}
	for _, g := range []*apiv1.VariableGroup{group("80", "first"), group("81", ""), group("81", "first"), group("81", "next")} {
		must(r.save(g))
	}
	wantEqual(t, "the group's trail", r.trailOf("shop"), `group.create added the variable port; added the secret variable token; set token
group.update the variable port, value: "80" → "81"
group.update set token`)

	vera := r.signedIn("vera", "viewer")
	first := must(r.users().ListUsers(t.Context(), &apiv1.ListUsersRequest{})).GetUsers()[0].GetVersion()
	vera.post("/account", "present", password, "password", "one of her own", "again", "one of her own").
		want(t, http.StatusSeeOther)
	vera.post("/sign-in", "name", "vera", "password", "one of her own").want(t, http.StatusSeeOther)
	update := &apiv1.UpdateUserRequest{Name: "vera", Role: "viewer", Disabled: new(false), Password: password, Version: first}
	wantError(t, second(r.users().UpdateUser(t.Context(), update)), "password changed, by user:vera")
	update.Version = ""
	must(r.users().UpdateUser(t.Context(), update))
	must(r.users().UpdateUser(t.Context(), &apiv1.UpdateUserRequest{Name: "vera", Role: "operator"}))
	wantEqual(t, "the account's trail", r.trailOf("vera"), `user.create role viewer
user.sign-in password
user.password-change password changed
user.sign-in password
user.password-reset password reset
user.update role viewer → operator`)
}

func TestAMemberOfATeamChangesTheirOwnPassword(t *testing.T) {
	r := newRig(t)
	teams := apiv1.NewTeamServiceClient(r.dial(r.admin))
	must(teams.CreateTeam(t.Context(), &apiv1.CreateTeamRequest{Name: "web", Nodes: "web*"}))
	request := &apiv1.CreateUserRequest{Name: "vera", Role: "viewer", Team: "web", Password: password}
	must(r.users().CreateUser(t.Context(), request))
	vera := r.visitor()
	vera.post("/sign-in", "name", "vera", "password", password).want(t, http.StatusSeeOther)
	vera.csrf = regexp.MustCompile(`name="csrf" value="(\w+)"`).FindStringSubmatch(vera.get("/account").body)[1]
	vera.post("/account", "present", password, "password", "one of her own", "again", "one of her own").
		want(t, http.StatusSeeOther)
	vera.post("/sign-in", "name", "vera", "password", "one of her own").want(t, http.StatusSeeOther)
}

func TestProjectsAndDeletesAreRefusedWithTheirCause(t *testing.T) {
	r := newRig(t)
	r.furnish(&apiv1.Rollout{})
	whole := r.archiveOf("site.yml")
	short := must(r.Manager.Upload(t.Context(), whole[:len(whole)-12]))
	wantError(t, second(r.save(&apiv1.Project{Name: "short", Snapshot: short})), "project short: the archive is cut short")

	later := &apiv1.ApplyDefinitionsRequest{Definitions: &apiv1.Definitions{
		Credentials: []*apiv1.Credential{{Name: "forge", Kind: "git_token"}},
		Projects:    []*apiv1.Project{{Name: "later", Git: r.URL() + "/site.git", Credential: "forge"}},
	}}
	warning := must(r.definitions().ApplyDefinitions(t.Context(), later)).GetChanges()[1].GetWarning()
	wantEqual(t, "the warning", warning, "not checked: the credential forge has no secret yet; an admin can set it")

	must(r.save(&apiv1.Template{Name: "two", Project: "one", Playbook: "sight.yml"}))
	admin := r.signedIn("ada", "admin")
	admin.post("/templates/two/launch").want(t, http.StatusConflict, "has no file sight.yml; did you mean &#34;site.yml&#34;?")
	admin.post("/projects/one/delete").
		want(t, http.StatusConflict, "Edit one", "the template one and the template two use the project one")
}
