package template

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/client"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// definitionGroup is the heading of the flags that set stores.
const definitionGroup = "What to set"

// set makes a command that lays its flags over a definition, which edit must add if it is not there.
func (t *commands) set(
	edit func(ctx context.Context, api services, name string, stored *apiv1.Definitions, flags *pflag.FlagSet) error,
) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Create a " + t.kind + ", or change what the flags name",
		Args:  command.Args(cobra.ExactArgs(1)),
	}
	cmd.RunE = t.call(func(ctx context.Context, api services, args []string) error {
		reply, err := api.ListDefinitions(ctx, &apiv1.ListDefinitionsRequest{Kind: t.kind, Name: args[0]})
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
		// What is stored carries its version, so an edit by somebody else in the meantime is a conflict.
		stored := cmp.Or(reply.GetDefinitions(), &apiv1.Definitions{})
		request := &apiv1.ApplyDefinitionsRequest{Definitions: stored, CreateOnly: err != nil}
		request.NoFetch, _ = cmd.Flags().GetBool("no-fetch") // Only a project has the flag.
		if err := edit(ctx, api, args[0], stored, cmd.Flags()); err != nil {
			return err
		}
		return t.apply(ctx, api, request)
	})
	command.GroupFlags(cmd.Flags(), definitionGroup, func(flags *pflag.FlagSet) {
		flags.String("description", "", "a line of `TEXT` about it")
	})
	return cmd
}

func only[T any](list *[]*T) *T {
	if len(*list) == 0 {
		*list = []*T{new(T)}
	}
	return (*list)[0]
}

// takeFlags stores the flags that were given.
func takeFlags(flags *pflag.FlagSet, into map[string]*string) {
	flags.Visit(func(flag *pflag.Flag) {
		if field := into[flag.Name]; field != nil {
			*field = flag.Value.String()
		}
	})
}

func (t *commands) setProject() *cobra.Command {
	var dir string
	cmd := t.set(
		func(
			ctx context.Context, api services, name string, stored *apiv1.Definitions, flags *pflag.FlagSet,
		) (err error) {
			p := only(&stored.Projects)
			p.Name = name
			if dir != "" {
				p.Git = ""
				p.Ref = ""
				p.Credential = ""
				p.Snapshot, err = client.UploadDirectory(ctx, api.rollouts, dir)
			} else if flags.Changed("git") {
				p.Snapshot = ""
			}
			takeFlags(flags, map[string]*string{
				"description": &p.Description,
				"git":         &p.Git,
				"ref":         &p.Ref,
				"credential":  &p.Credential,
			})
			return err
		},
	)
	cmd.Example = "muster project set shop --git https://git.example.org/ops/shop.git --ref main\n" +
		"muster project set shop --upload ."
	command.GroupFlags(cmd.Flags(), definitionGroup, func(flags *pflag.FlagSet) {
		flags.String("git", "", "the `URL` of its repository")
		flags.String("ref", "", "the branch, tag or commit `NAME` (default the repository's own)")
		flags.String("credential", "", "the `NAME` of the ssh_key or git_token that fetches it")
		flags.StringVar(&dir, "upload", "", "upload a snapshot of this `DIR` instead")
		flags.Bool("no-fetch", false, noFetchHelp)
	})
	return cmd
}

func (t *commands) setCredential() *cobra.Command {
	var secretFile, hostsFile string
	var ask bool
	cmd := t.set(
		func(
			ctx context.Context, _ services, name string, stored *apiv1.Definitions, flags *pflag.FlagSet,
		) (err error) {
			c := only(&stored.Credentials)
			takeFlags(flags, map[string]*string{
				"description": &c.Description,
				"kind":        &c.Kind,
				"user":        &c.User,
				"vault-id":    &c.VaultId,
			})
			if secretFile != "" || ask {
				c.From = ""
			}
			takeFlags(flags, map[string]*string{"from": &c.From})
			if hostsFile != "" {
				file, err := remote.ReadFileOrInput(t.App, hostsFile)
				if err != nil {
					return err
				}
				c.KnownHosts = file.Text
			}
			c.Name = name
			if secretFile != "" || ask {
				c.Secret, err = remote.ReadSecret(ctx, t.App, "the secret of "+name, secretFile)
			}
			return err
		},
	)
	cmd.Example = "muster credential set deploy-key --kind ssh_key --user deploy --secret-file id_ed25519"
	command.GroupFlags(cmd.Flags(), definitionGroup, func(flags *pflag.FlagSet) {
		flags.String("kind", "", "its `KIND`: ssh_key, ssh_password, become_password, "+
			"vault_password, git_token, webhook_secret or secret_store")
		flags.String("user", "", "the `USER` to log in as, or to become")
		flags.String("vault-id", "", "the `LABEL` of a vault password")
		flags.StringVar(&hostsFile, "known-hosts", "", "a `FILE` with the keys of the hosts that it logs in to")
	})
	command.GroupFlags(cmd.Flags(), "Its secret", func(flags *pflag.FlagSet) {
		flags.StringVar(&secretFile, "secret-file", "", "read its secret from this `FILE`, or - for standard input")
		flags.BoolVar(&ask, "ask-secret", false, "ask for its secret")
		flags.String("from", "", "read its secret at each launch from a secret store, as `STORE:MOUNT/PATH#FIELD`")
	})
	return cmd
}

func (t *commands) setGroup() *cobra.Command {
	kinds := []struct {
		flag, kind, help string
		from             bool
		given            []string
	}{
		{flag: "var", kind: templateinput.Text, help: "set a variable, as `NAME=TEXT`"},
		{flag: "yaml", kind: templateinput.YAML, help: "set a number, a list or a map, as `NAME=YAML`"},
		{flag: "env", kind: templateinput.Environment, help: "set an environment value, as `NAME=TEXT`"},
		{
			flag: "secret",
			kind: templateinput.Secret,
			help: "set a secret variable: `NAME=@FILE`, NAME=@- for standard input, or NAME to be asked",
		},
		{
			flag: "secret-env",
			kind: templateinput.SecretEnvironment,
			help: "set a secret environment value, as `NAME=@FILE` and so on",
		},
		{
			flag: "secret-from",
			kind: templateinput.Secret,
			help: "read a secret variable from a store, as `NAME=STORE:MOUNT/PATH#FIELD`",
			from: true,
		},
	}
	var removed []string
	cmd := t.set(
		func(ctx context.Context, _ services, name string, stored *apiv1.Definitions, flags *pflag.FlagSet) error {
			g := only(&stored.Groups)
			g.Name = name
			takeFlags(flags, map[string]*string{"description": &g.Description})
			for _, unwanted := range removed {
				before := len(g.GetVariables())
				g.Variables = slices.DeleteFunc(g.Variables,
					func(v *apiv1.Variable) bool { return v.GetName() == unwanted })
				if len(g.GetVariables()) == before {
					return fmt.Errorf("the group %s has no %s to remove", name, unwanted)
				}
			}
			for _, k := range kinds {
				for _, argument := range k.given {
					if err := setVariable(ctx, t.App, g, &apiv1.Variable{Kind: k.kind}, argument, k.from); err != nil {
						return err
					}
				}
			}
			return nil
		},
	)
	cmd.Example = "muster group set production --var region=eu --secret db_password=@password.txt"
	command.GroupFlags(cmd.Flags(), definitionGroup, func(flags *pflag.FlagSet) {
		for i, k := range kinds {
			flags.StringArrayVar(&kinds[i].given, k.flag, nil, k.help)
		}
		flags.StringArrayVar(&removed, "remove", nil, "remove what has this `NAME`")
	})
	return cmd
}

func setVariable(
	ctx context.Context, app *command.App, g *apiv1.VariableGroup, v *apiv1.Variable, argument string, from bool,
) (err error) {
	switch {
	case from:
		v.Name, v.From, err = splitPair(argument)
	case templateinput.IsSecret(v):
		v.Name, v.Value, err = remote.NamedSecret(ctx, app, argument)
	default:
		v.Name, v.Value, err = splitPair(argument)
	}
	i := slices.IndexFunc(g.GetVariables(), func(old *apiv1.Variable) bool {
		return old.GetName() == v.GetName() && templateinput.IsEnvironment(old) == templateinput.IsEnvironment(v)
	})
	if i >= 0 {
		g.Variables[i] = v
	} else {
		g.Variables = append(g.Variables, v)
	}
	return err
}

func splitPair(argument string) (name, text string, err error) {
	name, text, isPair := strings.Cut(argument, "=")
	if !isPair {
		err = command.Exit(command.ExitUsage, fmt.Errorf("write %q as NAME=VALUE", argument))
	}
	return name, text, err
}
