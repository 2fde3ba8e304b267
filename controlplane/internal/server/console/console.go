// Package console is the server's web pages. Its handlers turn forms into calls
// of the API and replies into HTML, so roles, validation and the audit trail
// live in the services. It keeps no state: live pages ask again, and any server can answer.
package console

//go:generate go tool templ generate -log-level warn -include-version=false

import (
	"context"
	"log/slog"
	"net/http"

	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/server/accounts"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Config is what the console stands on.
type Config struct {
	API      grpc.ClientConnInterface
	Guard    *authz.Guard
	Accounts *accounts.Service
	OIDC     accounts.OIDC
	// Upload stores a snapshot, which the API takes only as a stream.
	Upload func(ctx context.Context, archive []byte) (id string, err error)
	// URL is where people reach the console.
	URL string
	Log *slog.Logger
}

type console struct {
	Config
	templateAPI apiv1.LibraryServiceClient
	rollouts    apiv1.RolloutServiceClient
	nodes       apiv1.NodeServiceClient
	users       apiv1.UserServiceClient
	teams       apiv1.TeamServiceClient
	trail       apiv1.AccessServiceClient
	assets      assets
	origins     *http.CrossOriginProtection
}

// Route is one page or action.
type Route struct {
	Pattern string
	// Least is empty where nobody need be signed in. The API checks each call again.
	Least  authz.Role
	handle func(*visit) error
}

// Routes lists all that the console serves.
func Routes() []Route {
	const anyone, viewer, operator, admin = "", authz.Viewer, authz.Operator, authz.Admin
	routes := []Route{
		{"GET /static/{version}/{name}", anyone, (*visit).asset},
		{"GET /sign-in", anyone, (*visit).signInForm},
		{"POST /sign-in", anyone, (*visit).signIn},
		{"GET /oidc/begin", anyone, (*visit).beginOIDC},
		{"GET /oidc/callback", anyone, (*visit).finishOIDC},
		{"POST /sign-out", viewer, (*visit).signOut},
		{"GET /account", viewer, (*visit).account},
		{"POST /account", viewer, (*visit).changePassword},

		{"GET /{$}", viewer, (*visit).listTemplates},
		{"GET /templates", viewer, (*visit).listTemplates},
		{"GET /templates/{name}", viewer, (*visit).showTemplate},
		{"GET /templates/{name}/launch", operator, (*visit).launchForm},
		{"POST /templates/{name}/launch", operator, (*visit).launch},
		{"GET /projects", viewer, (*visit).listProjects},
		{"GET /groups", viewer, (*visit).listGroups},
		{"GET /credentials", viewer, (*visit).listCredentials},
		{"POST /rotate-key", admin, (*visit).rotateKey},

		{"GET /rollouts", viewer, (*visit).history},
		{"GET /rollouts/{id}", viewer, (*visit).showRollout},
		{"GET /rollouts/{id}/hosts", viewer, (*visit).listHosts},
		{"GET /rollouts/{id}/changes", viewer, (*visit).listChanges},
		{"GET /rollouts/{id}/log", viewer, (*visit).showLog},
		{"GET /rollouts/{id}/log/entries", viewer, (*visit).logEntries},
		{"GET /rollouts/{id}/log.txt", viewer, (*visit).downloadLog},
		{"POST /freeze", admin, (*visit).setFreeze},
		{"POST /freeze/lift", admin, (*visit).liftFreeze},
		{"POST /schedules/resume", operator, (*visit).resumeSchedules},
		{"POST /rollouts/{id}/pause", operator, (*visit).pause},
		{"POST /rollouts/{id}/resume", operator, (*visit).resume},
		{"POST /rollouts/{id}/approve", operator, (*visit).approve},
		{"POST /rollouts/{id}/cancel", operator, (*visit).cancel},
		{"GET /rollouts/{id}/retry", operator, (*visit).retryForm},
		{"POST /rollouts/{id}/retry", operator, (*visit).retry},

		{"GET /fleet", viewer, (*visit).listNodes},
		{"GET /fleet/{name}", viewer, (*visit).showNode},
		{"POST /fleet/{name}/hold", operator, (*visit).holdNode},
		{"POST /fleet/{name}/release", operator, (*visit).releaseNode},

		{"GET /teams", admin, (*visit).listTeams},
		{"POST /teams", admin, (*visit).createTeam},
		{"GET /teams/{name}", admin, (*visit).showTeam},
		{"POST /teams/{name}", admin, (*visit).updateTeam},
		{"POST /teams/{name}/members", admin, (*visit).setTeamRole},
		{"POST /teams/{name}/delete", admin, (*visit).deleteTeam},

		{"GET /people", admin, (*visit).listPeople},
		{"POST /people", admin, (*visit).createUser},
		{"GET /people/{name}", admin, (*visit).userForm},
		{"POST /people/{name}", admin, (*visit).updateUser},
		{"GET /audit", admin, (*visit).audit},
	}
	for _, e := range []editor{
		{templates.KindTemplate, (*visit).readTemplate}, {templates.KindProject, (*visit).readProject},
		{templates.KindGroup, (*visit).readGroup}, {templates.KindCredential, (*visit).readCredential},
	} {
		one := "/" + e.kind + "s/{name}"
		routes = append(routes,
			Route{"GET /new/" + e.kind, admin, e.form}, Route{"POST /new/" + e.kind, admin, e.save},
			Route{"GET " + one + "/edit", admin, e.form}, Route{"POST " + one + "/edit", admin, e.save},
			Route{"POST " + one + "/delete", admin, e.delete})
	}
	return append(routes, Route{"GET /", viewer, func(*visit) error { return errNoPage }})
}

// Register adds the console's routes to mux.
func Register(mux *http.ServeMux, config Config) error {
	c := &console{
		Config:      config,
		templateAPI: apiv1.NewLibraryServiceClient(config.API),
		rollouts:    apiv1.NewRolloutServiceClient(config.API),
		nodes:       apiv1.NewNodeServiceClient(config.API),
		users:       apiv1.NewUserServiceClient(config.API),
		teams:       apiv1.NewTeamServiceClient(config.API),
		trail:       apiv1.NewAccessServiceClient(config.API),
		origins:     http.NewCrossOriginProtection(),
	}
	for _, route := range Routes() {
		mux.HandleFunc(route.Pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(route, w, r) })
	}
	return c.assets.load()
}

func (c *console) serve(route Route, w http.ResponseWriter, r *http.Request) {
	for name, text := range map[string]string{
		"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
		"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		"Cache-Control": "no-store",
	} {
		w.Header().Set(name, text)
	}
	v := &visit{console: c, w: w, r: r, ctx: r.Context(), query: r.URL.Query(), status: http.StatusOK}
	defer v.close()
	err := v.admit(route)
	if err == nil {
		err = route.handle(v)
	}
	if err != nil && r.Context().Err() == nil {
		v.fail(err)
	}
}
