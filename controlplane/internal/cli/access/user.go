package access

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

type userCommands struct {
	*command.App
	server remote.Flags
	format remote.Format
}

const passwordFileHelp = "read the password from this `FILE`, or - for standard input, and do not ask"

// UserCommand returns `muster user`.
func UserCommand(app *command.App) *cobra.Command {
	u := &userCommands{App: app}
	cmd := command.Parent("user", "Manage the accounts that sign in to a server's console", u.create(), u.list(),
		u.update(), u.changePassword())
	u.server.Bind(cmd.PersistentFlags())
	u.format.Bind(cmd.PersistentFlags())
	return cmd
}

func (u *userCommands) call(
	work func(ctx context.Context, api apiv1.UserServiceClient, args []string) error,
) func(*cobra.Command, []string) error {
	return u.server.Call(u.App, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
		return work(ctx, apiv1.NewUserServiceClient(conn), args)
	})
}

// newPassword asks twice at a terminal.
func (u *userCommands) newPassword(ctx context.Context, path string) (string, error) {
	password, err := remote.ReadSecret(ctx, u.App, "new password", path)
	if err != nil || path != "" || !term.IsTerminal(int(u.Stdin.Fd())) {
		return password, err
	}
	again, err := u.AskPassword(ctx, "once more: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ")
	}
	return password, err
}

func userRows(users ...*apiv1.User) [][]string {
	rows := [][]string{{"NAME", "ROLE", "SIGNS IN", "GROUPS", "LAST SIGNED IN", "TEAMS"}}
	for _, user := range users {
		how := remote.Either(user.GetDisabled(), "disabled",
			remote.Either(user.GetFederated(), "OpenID Connect", "password"))
		rows = append(rows, []string{
			user.GetName(),
			user.GetRole(),
			how,
			strings.Join(user.GetGroups(), ","),
			remote.TimeCell(user.GetSignedInAt()),
			remote.LabelsCell(user.GetTeams()),
		})
	}
	return rows
}

func (u *userCommands) create() *cobra.Command {
	var request apiv1.CreateUserRequest
	var path string
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Make a local account",
		Example: "muster user create ada --role admin\nmuster user create bo --role operator --team shop",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: u.call(func(ctx context.Context, api apiv1.UserServiceClient, args []string) (err error) {
			request.Name = args[0]
			request.Team = u.server.Team()
			request.Password, err = u.newPassword(ctx, path)
			if err != nil {
				return err
			}
			reply, err := api.CreateUser(ctx, &request)
			if err != nil {
				return err
			}
			return u.format.Show(u.Stdout, reply, userRows(reply.GetUser()))
		}),
	}
	cmd.Flags().StringVar(&request.Role, "role", "viewer", "the `ROLE`: viewer, operator or admin")
	cmd.Flags().StringVar(&path, "password-file", "", passwordFileHelp)
	return cmd
}

func (u *userCommands) list() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the accounts",
		Example: "muster user list",
		Args:    command.Args(cobra.NoArgs),
		RunE: u.call(func(ctx context.Context, api apiv1.UserServiceClient, _ []string) error {
			reply, err := api.ListUsers(ctx, &apiv1.ListUsersRequest{})
			if err != nil {
				return err
			}
			return u.format.Show(u.Stdout, reply, userRows(reply.GetUsers()...))
		}),
	}
}

func (u *userCommands) update() *cobra.Command {
	var request apiv1.UpdateUserRequest
	var path string
	var ask, disable, enable bool
	cmd := &cobra.Command{
		Use:   "update NAME",
		Short: "Change an account's role or password, or disable it",
		Example: "muster user update ada --role operator\n" +
			"muster user update ada --disable",
		Args: command.Args(cobra.ExactArgs(1)),
		RunE: u.call(func(ctx context.Context, api apiv1.UserServiceClient, args []string) (err error) {
			request.Name = args[0]
			if request.GetRole() != "" && u.server.Team() != "" {
				return command.Exit(command.ExitUsage, errors.New(
					"--role is the role on the whole server; for one in a team, use `muster team grant`"))
			}
			if disable || enable {
				request.Disabled = &disable
			}
			if ask || path != "" {
				request.Password, err = u.newPassword(ctx, path)
				if err != nil {
					return err
				}
			}
			reply, err := api.UpdateUser(ctx, &request)
			if err != nil {
				return err
			}
			return u.format.Show(u.Stdout, reply, userRows(reply.GetUser()))
		}),
	}
	cmd.Flags().StringVar(&request.Role, "role", "", "the `ROLE` on the whole server: viewer, operator, admin or none")
	cmd.Flags().BoolVar(&ask, "ask-password", false, "ask for a new password")
	cmd.Flags().StringVar(&path, "password-file", "", passwordFileHelp)
	cmd.Flags().BoolVar(&disable, "disable", false, "end its sessions, and refuse it from now on")
	cmd.Flags().BoolVar(&enable, "enable", false, "undo --disable")
	cmd.MarkFlagsMutuallyExclusive("disable", "enable")
	return cmd
}

func (u *userCommands) changePassword() *cobra.Command {
	return &cobra.Command{
		Use:     "password NAME",
		Short:   "Change your own password; it asks for the present one",
		Example: "muster user password ada",
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: u.call(func(ctx context.Context, api apiv1.UserServiceClient, args []string) (err error) {
			request := &apiv1.ChangePasswordRequest{Name: args[0]}
			request.Present, err = remote.ReadSecret(ctx, u.App, "present password", "")
			if err != nil {
				return err
			}
			request.Password, err = u.newPassword(ctx, "")
			if err != nil {
				return err
			}
			reply, err := api.ChangePassword(ctx, request)
			if err != nil {
				return err
			}
			return u.format.Show(u.Stdout, reply, [][]string{{args[0], "changed"}})
		}),
	}
}
