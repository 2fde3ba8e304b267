package server

import (
	"crypto/tls"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const password = "correct horse battery"

// visitor is a browser without scripts, which follows no redirect by itself.
type visitor struct {
	*rig
	client *http.Client
	header http.Header
	csrf   string
}

type reply struct {
	code   int
	header http.Header
	body   string
}

func (r *rig) visitor() *visitor {
	transport := &http.Transport{
		TLSClientConfig:   &tls.Config{RootCAs: r.authority.ServerTLS().ClientCAs, Time: r.now},
		ForceAttemptHTTP2: true,
	}
	r.t.Cleanup(transport.CloseIdleConnections)
	r.browsers = append(r.browsers, transport)
	return &visitor{rig: r, header: http.Header{}, client: &http.Client{
		Transport:     transport,
		Jar:           must(cookiejar.New(nil)),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (r *rig) users() apiv1.UserServiceClient { return apiv1.NewUserServiceClient(r.dial(r.admin)) }
func (r *rig) definitions() apiv1.LibraryServiceClient {
	return apiv1.NewLibraryServiceClient(r.dial(r.admin))
}

func (r *rig) signedIn(name, role string) *visitor {
	must(r.users().CreateUser(r.t.Context(), &apiv1.CreateUserRequest{Name: name, Role: role, Password: password}))
	return r.signIn(name)
}

func (r *rig) signIn(name string) *visitor {
	v := r.visitor()
	wantEqual(r.t, "signing in", v.post("/sign-in", "name", name, "password", password).code, http.StatusSeeOther)
	v.csrf = regexp.MustCompile(`name="csrf" value="(\w+)"`).FindStringSubmatch(v.get("/").body)[1]
	return v
}

func (v *visitor) send(method, address string, form url.Values) reply {
	if strings.HasPrefix(address, "/") {
		address = v.URL() + address
	}
	request := must(http.NewRequestWithContext(v.t.Context(), method, address, strings.NewReader(form.Encode())))
	request.Header = v.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := v.client.Do(request)
	wantError(v.t, err, "")
	defer response.Body.Close()
	return reply{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func (v *visitor) get(address string) reply { return v.send(http.MethodGet, address, nil) }

func (v *visitor) post(path string, pairs ...string) reply {
	form := url.Values{"csrf": {v.csrf}}
	for i := 0; i < len(pairs); i += 2 {
		form.Add(pairs[i], pairs[i+1])
	}
	return v.send(http.MethodPost, path, form)
}

func (r reply) want(t *testing.T, code int, parts ...string) {
	t.Helper()
	whole := fmt.Sprint(r.header, r.body)
	for _, part := range append(parts, "") {
		if r.code != code || !strings.Contains(whole, part) {
			t.Fatalf("want %d and %q, got %d: %s", code, part, r.code, whole)
		}
	}
}

// archiveOf holds a play without tasks under each name.
func (r *rig) archiveOf(names ...string) []byte {
	root := r.t.TempDir()
	for _, name := range names {
		path := filepath.Join(root, name)
		wantError(r.t, os.MkdirAll(filepath.Dir(path), 0o700), "")
		wantError(r.t, os.WriteFile(path, []byte("- hosts: all\n"), 0o600), "")
	}
	return must((&snapshot.Packer{Root: root}).Pack())
}

func (r *rig) upload(names ...string) string {
	return must(r.Manager.Upload(r.t.Context(), r.archiveOf(names...)))
}

// furnish makes something called "one" of every kind. The rollout is another server's, so nothing runs it.
func (r *rig) furnish(rollout *apiv1.Rollout) {
	r.enrol("one")
	must(r.teams().CreateTeam(r.t.Context(), &apiv1.CreateTeamRequest{Name: "one", Nodes: "one"}))
	must(r.users().
		CreateUser(r.t.Context(), &apiv1.CreateUserRequest{Name: "one", Role: "operator", Password: password}))
	snapshot := r.upload("site.yml")
	must(r.definitions().ApplyDefinitions(r.t.Context(), &apiv1.ApplyDefinitionsRequest{Definitions: &apiv1.Definitions{
		Credentials: []*apiv1.Credential{{Name: "one", Kind: "webhook_secret", Secret: "a-secret-that-signs"}},
		Projects:    []*apiv1.Project{{Name: "one", Snapshot: snapshot}},
		Groups: []*apiv1.VariableGroup{
			{Name: "one", Variables: []*apiv1.Variable{{Name: "token", Kind: "secret", Value: "a-stored-token"}}},
		},
		Templates: []*apiv1.Template{
			{Name: "one", Project: "one", Playbook: "site.yml", Groups: []string{"one"}, Webhook: "one"},
		},
	}}))
	rollout.Id = "one"
	rollout.Name = "one"
	rollout.State = apiv1.RolloutState_ROLLOUT_STATE_RUNNING
	rollout.Launch = &apiv1.Launch{Template: "one"}
	must(r.Store.DB.Exec(
		`INSERT INTO rollouts (id, project_id, schedule_id, state, created_at, owner, lease_expires_at, document) VALUES ('one', $1, '', 'running', 0, 'other', $2, $3)`,
		snapshot, store.At(r.now().Add(day)), must(proto.Marshal(rollout))))
}

// state is every row that a person can change.
func (r *rig) state() (all string) {
	for _, table := range []string{"definitions", "secrets", "secrets_key", "users", "nodes", "rollouts", "projects", "tokens", "template_schedules", "teams", "team_members"} {
		rows := must(r.Store.Reader.Query(`SELECT * FROM ` + table))
		cells := make([]any, len(must(rows.Columns())))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		for rows.Next() {
			wantError(r.t, rows.Scan(cells...), "")
			for _, cell := range cells {
				all += cell.(*sql.NullString).String + "|"
			}
		}
		wantError(r.t, rows.Close(), "")
	}
	return all
}
