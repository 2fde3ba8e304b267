package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

type teamCommands struct {
	*command.App
	server remote.Flags
	format remote.Format
}

const nodesHelp = "the `PATTERN` of the nodes that it owns, by name, group or LABEL=VALUE"

// TeamCommand returns `muster team`.
func TeamCommand(app *command.App) *cobra.Command {
	t := &teamCommands{App: app}
	cmd := command.Parent("team", "Manage the teams that share a server",
		t.create(), t.list(), t.show(), t.update(), t.grant(), t.revoke(), t.delete())
	t.server.Bind(cmd.PersistentFlags())
	t.format.Bind(cmd.PersistentFlags())
	return cmd
}

func (t *teamCommands) call(
	work func(ctx context.Context, api apiv1.TeamServiceClient, args []string) error,
) func(*cobra.Command, []string) error {
	return t.server.Call(t.App, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
		return work(ctx, apiv1.NewTeamServiceClient(conn), args)
	})
}

func teamRows(teams ...*apiv1.Team) [][]string {
	rows := [][]string{{"NAME", "PATTERN", "NODES", "SHARES NODES WITH", "MEMBERS"}}
	for _, team := range teams {
		rows = append(rows, []string{
			team.GetName(),
			team.GetNodes(),
			fmt.Sprint(team.GetNodeCount()),
			strings.Join(team.GetSharesWith(), ","),
			fmt.Sprint(len(team.GetMembers())),
		})
	}
	return rows
}

func memberRows(team *apiv1.Team) [][]string {
	rows := [][]string{{"MEMBER", "ROLE"}}
	for _, member := range team.GetMembers() {
		rows = append(rows, []string{member.GetName(), member.GetRole()})
	}
	return rows
}

func (t *teamCommands) create() *cobra.Command {
	var request apiv1.CreateTeamRequest
	cmd := &cobra.Command{
		Use:     "create NAME --nodes PATTERN",
		Short:   "Make a team that owns the nodes that match",
		Example: "muster team create shop --nodes 'shop-*,team=shop'",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: t.call(func(ctx context.Context, api apiv1.TeamServiceClient, args []string) error {
			request.Name = args[0]
			reply, err := api.CreateTeam(ctx, &request)
			if err != nil {
				return err
			}
			return t.format.Show(t.Stdout, reply, teamRows(reply.GetTeam()))
		}),
	}
	cmd.Flags().StringVar(&request.Nodes, "nodes", "", nodesHelp)
	return cmd
}

func (t *teamCommands) list() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the teams",
		Example: "muster team list",
		Args:    command.Args(cobra.NoArgs),
		RunE: t.call(func(ctx context.Context, api apiv1.TeamServiceClient, _ []string) error {
			reply, err := api.ListTeams(ctx, &apiv1.ListTeamsRequest{})
			if err != nil {
				return err
			}
			return t.format.Show(t.Stdout, reply, teamRows(reply.GetTeams()...))
		}),
	}
}

func (t *teamCommands) show() *cobra.Command {
	return &cobra.Command{
		Use:     "show NAME",
		Short:   "Show a team with its members",
		Example: "muster team show shop",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: t.call(func(ctx context.Context, api apiv1.TeamServiceClient, args []string) error {
			reply, err := api.ListTeams(ctx, &apiv1.ListTeamsRequest{})
			if err != nil {
				return err
			}
			i := slices.IndexFunc(reply.GetTeams(), func(team *apiv1.Team) bool { return team.GetName() == args[0] })
			if i < 0 {
				return fmt.Errorf("there is no team called %.64q; see `muster team list`", args[0])
			}
			team := reply.GetTeams()[i]
			return t.format.Show(t.Stdout, team, slices.Concat(teamRows(team), [][]string{{}}, memberRows(team)))
		}),
	}
}

func (t *teamCommands) update() *cobra.Command {
	var request apiv1.UpdateTeamRequest
	cmd := &cobra.Command{
		Use:     "update NAME --nodes PATTERN",
		Short:   "Change which nodes a team owns",
		Example: "muster team update shop --nodes 'team=shop,!env=prod'",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: t.call(func(ctx context.Context, api apiv1.TeamServiceClient, args []string) error {
			request.Name = args[0]
			reply, err := api.UpdateTeam(ctx, &request)
			if err != nil {
				return err
			}
			return t.format.Show(t.Stdout, reply, teamRows(reply.GetTeam()))
		}),
	}
	cmd.Flags().StringVar(&request.Nodes, "nodes", "", nodesHelp)
	return cmd
}

func (t *teamCommands) setRole(ctx context.Context, api apiv1.TeamServiceClient, team, member, role string) error {
	reply, err := api.SetTeamRole(ctx,
		&apiv1.SetTeamRoleRequest{Team: team, Member: &apiv1.TeamMember{Name: member, Role: role}})
	if err != nil {
		return err
	}
	return t.format.Show(t.Stdout, reply, memberRows(reply.GetTeam()))
}

func (t *teamCommands) grant() *cobra.Command {
	var role string
	cmd := &cobra.Command{
		Use:   "grant NAME MEMBER --role ROLE",
		Short: "Give an account, or a group of OpenID Connect, a role in a team",
		Example: "muster team grant shop user:ada --role admin\n" +
			"muster team grant shop group:shop-developers --role operator",
		Args: command.Args(cobra.ExactArgs(2)),
		RunE: t.call(func(ctx context.Context, api apiv1.TeamServiceClient, args []string) error {
			if role == "" {
				return command.Exit(command.ExitUsage, errors.New("--role must be viewer, operator or admin"))
			}
			return t.setRole(ctx, api, args[0], args[1], role)
		}),
	}
	cmd.Flags().StringVar(&role, "role", "", "the `ROLE`: viewer, operator or admin")
	return cmd
}

func (t *teamCommands) revoke() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke NAME MEMBER",
		Short:   "Take away a member's role in a team",
		Example: "muster team revoke shop user:ada",
		Args:    command.Args(cobra.ExactArgs(2)),
		RunE: t.call(func(ctx context.Context, api apiv1.TeamServiceClient, args []string) error {
			return t.setRole(ctx, api, args[0], args[1], "")
		}),
	}
}

func (t *teamCommands) delete() *cobra.Command {
	return &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a team that has no definitions left, and revoke its tokens",
		Example: "muster team delete shop",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: t.call(func(ctx context.Context, api apiv1.TeamServiceClient, args []string) error {
			reply, err := api.DeleteTeam(ctx, &apiv1.DeleteTeamRequest{Name: args[0]})
			if err != nil {
				return err
			}
			return t.format.Show(t.Stdout, reply, [][]string{{"deleted " + args[0]}})
		}),
	}
}
