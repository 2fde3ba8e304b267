package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/controlplane/internal/server/templates"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/manifest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// libraryCommands are those of one kind of definition.
type libraryCommands struct {
	*rolloutCommands
	kind string
}

type libraryClient struct {
	apiv1.LibraryServiceClient
	rollouts rolloutClient
}

func (l *libraryCommands) call(
	work func(ctx context.Context, api libraryClient, args []string) error,
) func(*cobra.Command, []string) error {
	return l.withServer(&l.client, func(ctx context.Context, conn *grpc.ClientConn, args []string) error {
		return work(ctx, libraryClient{apiv1.NewLibraryServiceClient(conn), apiv1.NewRolloutServiceClient(conn)}, args)
	})
}

func (a *app) libraryCommand(kind, short string, more ...func(*libraryCommands) *cobra.Command) *cobra.Command {
	l := &libraryCommands{&rolloutCommands{app: a}, kind}
	cmd := commandGroup(kind, short, l.list(), l.show(), l.delete())
	for _, command := range more {
		cmd.AddCommand(command(l))
	}
	l.client.bind(cmd.PersistentFlags())
	l.format.bind(cmd.PersistentFlags())
	return cmd
}

func (a *app) consoleCommands() []*cobra.Command {
	return []*cobra.Command{
		a.libraryCommand(templates.KindTemplate,
			"List and launch a server's task templates; `muster server apply` makes them", (*libraryCommands).launch),
		a.libraryCommand(templates.KindProject, "Manage a server's projects", (*libraryCommands).setProject),
		a.libraryCommand(templates.KindGroup, "Manage a server's variable groups", (*libraryCommands).setGroup),
		a.libraryCommand(templates.KindCredential, "Manage a server's credentials", (*libraryCommands).setCredential),
		a.userCommand(),
	}
}

func (l *libraryCommands) list() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the " + l.kind + "s", Args: usage(cobra.NoArgs),
		RunE: l.call(func(ctx context.Context, api libraryClient, _ []string) error {
			reply, err := api.ListDefinitions(ctx, &apiv1.ListDefinitionsRequest{Kind: l.kind})
			if err != nil {
				return err
			}
			rows := [][]string{slices.Concat([]string{"NAME"}, map[string][]string{
				templates.KindTemplate: {"PROJECT", "PLAYBOOK", "YOU MAY LAUNCH", "NEXT RUN"}, templates.KindProject: {"SOURCE", "REF"},
				templates.KindGroup: {"VARIABLES", "SECRETS"}, templates.KindCredential: {"KIND", "SECRET"},
			}[l.kind], []string{"DESCRIPTION"})}
			for _, d := range templates.Each(reply.GetDefinitions()) {
				rows = append(rows, slices.Concat([]string{d.GetName()}, definitionCells(d, reply.GetLaunchable()),
					[]string{d.GetDescription()}))
			}
			return l.showReply(&l.format, reply, rows)
		}),
	}
}

func either(first bool, one, other string) string {
	if first {
		return one
	}
	return other
}

func definitionCells(d templates.Definition, launchable []string) []string {
	switch d := d.(type) {
	case *apiv1.Template:
		var next []string
		for _, s := range d.GetSchedules() {
			next = append(next,
				timeCell(s.GetNextRun())+either(s.GetLastError() != "", " (last: "+s.GetLastError()+")", ""))
		}
		return []string{
			d.GetProject(),
			d.GetPlaybook(),
			either(slices.Contains(launchable, d.GetName()), "yes", "no"),
			strings.Join(next, ", "),
		}
	case *apiv1.Project:
		return []string{either(d.GetGit() != "", d.GetGit(), "upload "+d.GetSnapshot()), d.GetRef()}
	case *apiv1.VariableGroup:
		var plain, secret []string
		for _, v := range d.GetVariables() {
			if name := either(templateinput.IsEnvironment(v), "$", "") + v.GetName(); templateinput.IsSecret(v) {
				secret = append(secret, name+either(v.GetMissing(), " (missing)", ""))
			} else {
				plain = append(plain, name)
			}
		}
		return []string{strings.Join(plain, ","), strings.Join(secret, ",")}
	case *apiv1.Credential:
		return []string{d.GetKind(), either(d.GetMissing(), "missing", "set")}
	}
	return nil
}

func (l *libraryCommands) show() *cobra.Command {
	return &cobra.Command{
		Use:   "show NAME",
		Short: "Show a " + l.kind + " as `muster server apply` takes it",
		Args:  usage(cobra.ExactArgs(1)),
		RunE: l.call(func(ctx context.Context, api libraryClient, args []string) error {
			reply, err := api.ListDefinitions(ctx, &apiv1.ListDefinitionsRequest{Kind: l.kind, Name: args[0]})
			if err != nil {
				return err
			} else if l.format.json {
				return l.showReply(&l.format, reply, nil)
			}
			_, err = io.WriteString(l.stdout, report.Neutralise(manifest.Write(reply.GetDefinitions())))
			return err
		}),
	}
}

func (l *libraryCommands) delete() *cobra.Command {
	return &cobra.Command{
		Use: "delete NAME", Short: "Delete a " + l.kind + " that nothing uses", Args: usage(cobra.ExactArgs(1)),
		RunE: l.call(func(ctx context.Context, api libraryClient, args []string) error {
			reply, err := api.DeleteDefinition(ctx, &apiv1.DeleteDefinitionRequest{Kind: l.kind, Name: args[0]})
			if err != nil {
				return err
			}
			return l.showReply(&l.format, reply, [][]string{{l.kind, args[0], "deleted"}})
		}),
	}
}

func (l *libraryCommands) apply(ctx context.Context, api libraryClient, request *apiv1.ApplyDefinitionsRequest) error {
	reply, err := api.ApplyDefinitions(ctx, request)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, change := range reply.GetChanges() {
		rows = append(rows, []string{
			change.GetKind(),
			change.GetName(),
			either(request.GetCheck(), "would be ", "") + change.GetOutcome(),
		})
	}
	return l.showReply(&l.format, reply, rows)
}

func (a *app) rotateKeyCommand() *cobra.Command {
	l := &libraryCommands{rolloutCommands: &rolloutCommands{app: a}}
	cmd := &cobra.Command{
		Use:   "rotate-key",
		Short: "Have the running server encrypt all secrets under a new key, and destroy the old",
		Args:  usage(cobra.NoArgs),
		RunE: l.call(func(ctx context.Context, api libraryClient, _ []string) error {
			reply, err := api.RotateKey(ctx, &apiv1.RotateKeyRequest{})
			if err != nil {
				return err
			}
			return l.showReply(&l.format, reply,
				[][]string{{fmt.Sprintf("secrets under the new key: %d", reply.GetSecrets())}})
		}),
	}
	l.client.bind(cmd.Flags())
	l.format.bind(cmd.Flags())
	return cmd
}
