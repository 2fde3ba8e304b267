// Package template has the commands for task templates, and for their projects, variable groups and credentials.
package template

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/manifest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// commands are those of one kind of definition.
type commands struct {
	*command.App
	server remote.Flags
	format remote.Format
	kind   string
}

// exampleNames gives each kind a name for the examples in help.
var exampleNames = map[string]string{
	templates.KindTemplate:   "deploy",
	templates.KindProject:    "shop",
	templates.KindGroup:      "production",
	templates.KindCredential: "deploy-key",
}

// columns are those that a list has between the name and the description.
var columns = map[string][]string{
	templates.KindTemplate:   {"PROJECT", "PLAYBOOK", "YOU MAY LAUNCH", "NEXT RUN", "NOTIFICATIONS"},
	templates.KindProject:    {"SOURCE", "REF"},
	templates.KindGroup:      {"VARIABLES", "SECRETS"},
	templates.KindCredential: {"KIND", "SECRET"},
}

// services are the parts of the API that these commands call. The one for definitions is named Library there.
type services struct {
	apiv1.LibraryServiceClient
	rollouts apiv1.RolloutServiceClient
}

func (t *commands) call(
	work func(ctx context.Context, api services, args []string) error,
) func(*cobra.Command, []string) error {
	return t.server.Call(t.App, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
		return work(ctx, services{apiv1.NewLibraryServiceClient(conn), apiv1.NewRolloutServiceClient(conn)}, args)
	})
}

// kindCommand puts the one command that is the kind's own before those that all kinds have.
func kindCommand(app *command.App, kind, short string, own func(*commands) *cobra.Command) *cobra.Command {
	t := &commands{App: app, kind: kind}
	cmd := command.Parent(kind, short, own(t), t.list(), t.show(), t.delete())
	t.server.Bind(cmd.PersistentFlags())
	t.format.Bind(cmd.PersistentFlags())
	return cmd
}

// Command returns `muster template`.
func Command(app *command.App) *cobra.Command {
	return kindCommand(app, templates.KindTemplate,
		"List and launch a server's task templates; `muster server apply` makes them", (*commands).launch)
}

// ProjectCommand returns `muster project`.
func ProjectCommand(app *command.App) *cobra.Command {
	return kindCommand(app, templates.KindProject, "Manage a server's projects", (*commands).setProject)
}

// GroupCommand returns `muster group`.
func GroupCommand(app *command.App) *cobra.Command {
	return kindCommand(app, templates.KindGroup, "Manage a server's variable groups", (*commands).setGroup)
}

// CredentialCommand returns `muster credential`.
func CredentialCommand(app *command.App) *cobra.Command {
	return kindCommand(app, templates.KindCredential, "Manage a server's credentials", (*commands).setCredential)
}

func (t *commands) list() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the " + t.kind + "s",
		Example: "muster " + t.kind + " list",
		Args:    command.Args(cobra.NoArgs),
		RunE: t.call(func(ctx context.Context, api services, _ []string) error {
			reply, err := api.ListDefinitions(ctx, &apiv1.ListDefinitionsRequest{Kind: t.kind})
			if err != nil {
				return err
			}
			rows := [][]string{slices.Concat([]string{"NAME"}, columns[t.kind], []string{"DESCRIPTION"})}
			for _, d := range templates.Each(reply.GetDefinitions()) {
				rows = append(rows, slices.Concat([]string{d.GetName()}, definitionCells(d, reply.GetLaunchable()),
					[]string{d.GetDescription()}))
			}
			if len(reply.GetOfTeams()) > 0 {
				rows = append(rows, nil, []string{"NAME", "TEAM"})
			}
			for _, d := range reply.GetOfTeams() {
				rows = append(rows, []string{d.GetName(), d.GetTeam()})
			}
			return t.format.Show(t.Stdout, reply, rows)
		}),
	}
}

func definitionCells(d templates.Definition, launchable []string) []string {
	switch d := d.(type) {
	case *apiv1.Template:
		var next []string
		for _, s := range d.GetSchedules() {
			next = append(next,
				remote.TimeCell(s.GetNextRun())+
					remote.Either(s.GetLastError() != "", " (last: "+s.GetLastError()+")", ""))
		}
		return []string{
			d.GetProject(),
			d.GetPlaybook(),
			remote.Either(slices.Contains(launchable, d.GetName()), "yes", "no"),
			strings.Join(next, ", "),
			notificationsCell(d),
		}
	case *apiv1.Project:
		return []string{remote.Either(d.GetGit() != "", d.GetGit(), "upload "+d.GetSnapshot()), d.GetRef()}
	case *apiv1.VariableGroup:
		var plain, secret []string
		for _, v := range d.GetVariables() {
			if name := remote.Either(templateinput.IsEnvironment(v), "$", "") + v.GetName(); templateinput.IsSecret(v) {
				secret = append(secret, name+remote.Either(v.GetMissing(), " (missing)", ""))
			} else {
				plain = append(plain, name)
			}
		}
		return []string{strings.Join(plain, ","), strings.Join(secret, ",")}
	case *apiv1.Credential:
		return []string{d.GetKind(), remote.Either(d.GetMissing(), "missing", "set")}
	}
	return nil
}

func (t *commands) show() *cobra.Command {
	return &cobra.Command{
		Use:     "show NAME",
		Short:   "Show a " + t.kind + " as `muster server apply` takes it",
		Example: "muster " + t.kind + " show " + exampleNames[t.kind],
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: t.call(func(ctx context.Context, api services, args []string) error {
			reply, err := api.ListDefinitions(ctx, &apiv1.ListDefinitionsRequest{Kind: t.kind, Name: args[0]})
			if err != nil {
				return err
			} else if t.format.JSON {
				return t.format.Show(t.Stdout, reply, nil)
			}
			_, err = io.WriteString(t.Stdout, report.Neutralise(manifest.Write(reply.GetDefinitions())))
			return err
		}),
	}
}

func (t *commands) delete() *cobra.Command {
	return &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a " + t.kind + " that nothing uses",
		Example: "muster " + t.kind + " delete " + exampleNames[t.kind],
		Args:    command.Args(cobra.ExactArgs(1)),
		RunE: t.call(func(ctx context.Context, api services, args []string) error {
			reply, err := api.DeleteDefinition(ctx, &apiv1.DeleteDefinitionRequest{Kind: t.kind, Name: args[0]})
			if err != nil {
				return err
			}
			return t.format.Show(t.Stdout, reply, [][]string{{t.kind, args[0], "deleted"}})
		}),
	}
}

func (t *commands) apply(ctx context.Context, api services, request *apiv1.ApplyDefinitionsRequest) error {
	reply, err := api.ApplyDefinitions(ctx, request)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, change := range reply.GetChanges() {
		rows = append(rows, []string{
			change.GetKind(),
			change.GetName(),
			remote.Either(request.GetCheck(), "would be ", "") + change.GetOutcome() +
				remote.Either(change.GetWarning() != "", ", but "+change.GetWarning(), ""),
		})
	}
	return t.format.Show(t.Stdout, reply, rows)
}

func notificationsCell(t *apiv1.Template) string {
	var failures []string
	for i, n := range t.GetNotifications() {
		if n.GetLastError() != "" {
			failures = append(failures, fmt.Sprintf("number %d is failing (%s)", i+1, n.GetLastError()))
		}
	}
	if len(failures) > 0 || len(t.GetNotifications()) == 0 {
		return strings.Join(failures, ", ")
	}
	return strconv.Itoa(len(t.GetNotifications()))
}
