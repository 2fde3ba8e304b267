package console

import (
	"slices"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

var teamRoleChoices = []choice{
	{"viewer", "viewer: reads"},
	{"operator", "operator: launches and steers"},
	{"admin", "admin: manages the definitions"},
}

// These pages concern the whole server, so they leave the team in which the visitor acts.
func (v *visit) allTeams() ([]*apiv1.Team, error) {
	if err := v.leaveTeam(); err != nil {
		return nil, err
	}
	reply, err := v.teams.ListTeams(v.ctx, &apiv1.ListTeamsRequest{})
	return reply.GetTeams(), err
}

func (v *visit) listTeams() error {
	teams, err := v.allTeams()
	if err != nil {
		return err
	}
	return v.render(teamsPage(v, teams))
}

func (v *visit) createTeam() error {
	f := v.form()
	request := &apiv1.CreateTeamRequest{Name: f.text("name"), Nodes: f.text("nodes")}
	if _, err := v.teams.CreateTeam(v.ctx, request); err != nil {
		v.note(err)
		return v.listTeams()
	}
	return v.redirect(link(pathTo("teams", request.GetName()), "done", "saved"))
}

func (v *visit) showTeam() error {
	teams, err := v.allTeams()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(teams, func(team *apiv1.Team) bool { return team.GetName() == v.r.PathValue("name") })
	if i < 0 {
		return errNoPage
	}
	return v.render(teamPage(v, teams[i]))
}

// afterTeamChange shows the team's page again, with what was wrong if the change was refused.
func (v *visit) afterTeamChange(err error) error {
	if err != nil {
		v.note(err)
		return v.showTeam()
	}
	return v.redirect(link(pathTo("teams", v.r.PathValue("name")), "done", "saved"))
}

func (v *visit) updateTeam() error {
	f := v.form()
	version, err := strconv.ParseUint(f.text("version"), 10, 64)
	if err != nil {
		return v.afterTeamChange(status.Error(codes.Aborted, "the form is out of date; reload the page"))
	}
	_, err = v.teams.UpdateTeam(v.ctx,
		&apiv1.UpdateTeamRequest{Name: v.r.PathValue("name"), Nodes: f.text("nodes"), Version: version})
	return v.afterTeamChange(err)
}

func (v *visit) setTeamRole() error {
	f := v.form()
	member := &apiv1.TeamMember{Name: f.text("kind") + f.text("member"), Role: f.text("role")}
	_, err := v.teams.SetTeamRole(v.ctx, &apiv1.SetTeamRoleRequest{Team: v.r.PathValue("name"), Member: member})
	return v.afterTeamChange(err)
}

func (v *visit) deleteTeam() error {
	if _, err := v.teams.DeleteTeam(v.ctx, &apiv1.DeleteTeamRequest{Name: v.r.PathValue("name")}); err != nil {
		return v.afterTeamChange(err)
	}
	return v.redirect(link("/teams", "done", "deleted"))
}
