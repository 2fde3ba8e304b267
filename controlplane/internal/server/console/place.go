package console

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/proto/enrolment"
)

// Each request acts in one team, or on the whole server. A cookie remembers which, but tabs share that. So forms,
// links and live pages name the team that they were drawn for, and nothing lands in another team's namesake.

const (
	teamCookie   = "__Host-muster-team"
	teamLifetime = 365 * 24 * time.Hour
	// teamField names the team in a query or a form, where wholeServer stands for none.
	teamField   = "team"
	wholeServer = "-"
)

// enterPlace gives the visit its caller.
func (v *visit) enterPlace() (err error) {
	named := cmp.Or(v.r.PostForm.Get(teamField), v.r.Header.Get(enrolment.TeamHeader), v.query.Get(teamField))
	team := teamCalled(cmp.Or(named, v.cookie(teamCookie)))
	if all := v.places.All(); named == "" && !slices.Contains(all, team) {
		team = all[0]
	}
	caller, err := v.places.Enter(team)
	if err != nil {
		caller, _ = v.places.Enter(v.places.All()[0]) // For the page that says so.
	}
	v.caller = caller
	v.ctx = authz.WithCaller(v.ctx, v.caller)
	polling := v.fromScript() && v.r.Method != http.MethodPost
	if err == nil && named != "" && !polling && len(v.places.All()) > 1 {
		v.setCookie(teamCookie, named, teamLifetime)
	}
	return err
}

// leaveTeam has the visit act on the whole server, which only its admins may manage.
func (v *visit) leaveTeam() error {
	if err := v.Guard.AuthoriseOnServer(v.ctx, v.r.Pattern, authz.Admin); err != nil {
		return err
	}
	v.caller = v.places.Caller
	v.ctx = authz.WithCaller(v.ctx, v.caller)
	return nil
}

func teamCalled(name string) string {
	if name == wholeServer {
		return ""
	}
	return name
}

func nameOfPlace(team string) string { return cmp.Or(team, wholeServer) }

// isOnServer reports whether the caller has a role that no team can give.
func (v *visit) isOnServer(role authz.Role) bool { return v.caller.OnServer().Role.Includes(role) }
func (v *visit) isServerAdmin() bool             { return v.isOnServer(authz.Admin) }

// isAdminAnywhere is known before the form that names the team has been read.
func (v *visit) isAdminAnywhere() bool {
	isAdmin := func(team string) bool { return v.places.Teams[team] == authz.Admin }
	return v.places.Caller.Role == authz.Admin || slices.ContainsFunc(v.places.All(), isAdmin)
}

// linkIn is [link] to something that a team has, and takes the visitor there if they act elsewhere.
func (v *visit) linkIn(team, path string, pairs ...string) string {
	if team == v.caller.Team {
		return link(path, pairs...)
	}
	return link(path, append(pairs, teamField, nameOfPlace(team))...)
}

func placeLabel(team string) string {
	if team == "" {
		return "Whole server"
	}
	return "Team " + team
}

func placeChoices(teams []string) (choices []choice) {
	for _, team := range teams {
		choices = append(choices, choice{nameOfPlace(team), placeLabel(team)})
	}
	return choices
}
