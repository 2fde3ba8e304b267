package node

import (
	"cmp"
	"context"
	_ "embed" // For the playbook.
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/lang/yaml"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	"github.com/musterfleet/muster/proto/value"
)

//go:embed bootstrap.yml
var bootstrapPlaybook string

// bootstrapLifetime matters only if the command is killed: it revokes its tokens as it ends.
const bootstrapLifetime = 2 * time.Hour

// bootstrapping is one run of `muster node bootstrap`.
type bootstrapping struct {
	*nodeCommands
	run               run.Flags
	grants            grantFlags
	advertise, prefix string
	noStart           bool
	// tokens are the ids of the join tokens that it has made.
	tokens []string
}

func (n *nodeCommands) bootstrap() *cobra.Command {
	b := &bootstrapping{nodeCommands: n}
	cmd := &cobra.Command{
		Use:   "bootstrap -i INVENTORY",
		Short: "Enrol the hosts of an inventory over SSH, and install the executor as a service",
		Args:  command.Args(cobra.NoArgs),
		RunE:  n.call(b.enrol),
	}
	flags := cmd.Flags()
	flags.SetNormalizeFunc(command.OtherSpellings)
	// Of run's flags, it takes those that say which hosts there are and how to log in.
	var ofRun cobra.Command
	b.run.Bind(ofRun.Flags())
	for name := range strings.FieldsSeq(`inventory limit extra-vars verbose output forks connection user private-key ssh-common-args ssh-extra-args
		timeout ask-pass connection-password-file become become-user become-method ask-become-pass become-password-file
		vault-id vault-password-file ask-vault-pass`) {
		flags.AddFlag(ofRun.Flags().Lookup(name))
	}
	b.grants.bind(flags)
	flags.StringVar(&b.advertise, "advertise", "",
		"the server's `HOST:PORT` as the nodes reach it (default: as this command does)")
	flags.StringVar(&b.prefix, "prefix", "", "install beneath this `DIR` instead of /, and start nothing")
	flags.BoolVar(&b.noStart, "no-start", false, "install the service, but neither enable nor start it")
	return cmd
}

func (b *bootstrapping) enrol(ctx context.Context, nodes apiv1.NodeServiceClient, _ []string) error {
	if !regexp.MustCompile(`^(/[\w.+-]*)*$`).MatchString(b.prefix) {
		return command.Exit(
			command.ExitUsage,
			errors.New(
				"--prefix goes into a service unit, so it must be an absolute path of letters, digits and _ . + -"))

	}
	own, _ := b.client.Address() // The call has got this far with it.
	address, err := enrolment.ServerAddress(cmp.Or(b.advertise, own))
	if err != nil {
		return command.Exit(command.ExitUsage, err)
	}
	session, err := run.Open(ctx, b.App, &b.run, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	root, err := yaml.Parse(&source.File{Path: "muster node bootstrap", Text: bootstrapPlaybook})
	if err != nil {
		return err
	}
	plan, err := session.Compiler.CompileText(root, ".")
	if err != nil {
		return err
	}
	defer b.revokeTokens(context.WithoutCancel(ctx), nodes)
	if err := b.grantTokens(ctx, nodes, session, address); err != nil {
		return err
	}
	_, err = run.Converge(ctx, session.Engine(), plan)
	return err
}

// grantTokens gives each host a token for its own name and groups alone, so that no host can enrol as another.
func (b *bootstrapping) grantTokens(
	ctx context.Context, nodes apiv1.NodeServiceClient, session *runner.Session, address string,
) error {
	hosts, err := session.Inventory.Hosts(cmp.Or(session.Engine().Options.Limit, "all"))
	if err != nil {
		return err
	}
	if len(hosts) == 0 {
		return errors.New("there are no hosts to enrol; give an inventory with -i")
	}
	for _, host := range hosts {
		reply, err := nodes.CreateJoinToken(ctx, &apiv1.CreateJoinTokenRequest{
			Names:    host.Name,
			Groups:   b.groupsOf(host),
			Labels:   b.grants.labels,
			Uses:     1,
			Lifetime: durationpb.New(bootstrapLifetime),
		})
		if err != nil {
			return fmt.Errorf("%s: %w", host.Name, remote.PlainStatus(enrolment.Explain(address, err)))
		}
		b.tokens = append(b.tokens, reply.GetToken().GetId())
		b.Secrets.Add(reply.GetSecret())
		settings := value.NewMap(4).Set("token", value.Text(reply.GetSecret())).Set("server", value.Text(address)).
			Set("prefix", value.Text(strings.TrimRight(b.prefix, "/"))).
			Set("start", value.Bool(!b.noStart && strings.Trim(b.prefix, "/") == ""))
		_, err = session.Inventory.AddHost(host.Name, nil, value.NewMap(1).Set("muster_bootstrap", settings))
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *bootstrapping) groupsOf(host *inventory.Host) []string {
	groups := slices.Clone(b.grants.groups)
	for _, group := range host.GroupNames() {
		if name := value.String(group); name != "ungrouped" {
			groups = append(groups, name)
		}
	}
	return groups
}

func (b *bootstrapping) revokeTokens(ctx context.Context, nodes apiv1.NodeServiceClient) {
	for _, id := range b.tokens {
		if err := revokeJoinToken(ctx, nodes, id); err != nil {
			fmt.Fprintf(b.Stderr, "some join tokens were not revoked, and will expire within %s: %s\n",
				bootstrapLifetime, remote.PlainStatus(err))
			return
		}
	}
}
