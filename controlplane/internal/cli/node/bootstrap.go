package node

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/client"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// bootstrapping is one run of `muster node bootstrap`.
type bootstrapping struct {
	*nodeCommands
	run       run.Flags
	grants    grantFlags
	advertise string
	bootstrap client.Bootstrap
}

func (n *nodeCommands) bootstrap() *cobra.Command {
	b := &bootstrapping{nodeCommands: n}
	cmd := &cobra.Command{
		Use:     "bootstrap -i INVENTORY",
		Short:   "Enrol the hosts of an inventory over SSH, and install the executor as a service",
		Example: "muster node bootstrap -i hosts.ini --become --advertise muster.example.com",
		Args:    command.Args(cobra.NoArgs),
		RunE:    n.call(b.enrol),
	}
	flags := cmd.Flags()
	flags.SetNormalizeFunc(command.OtherSpellings)
	command.GroupFlags(flags, "Enrolling", func(flags *pflag.FlagSet) {
		flags.StringVar(&b.advertise, "advertise", "",
			"the server's `HOST:PORT` as the nodes reach it (default: as this command does)")
		flags.StringVar(&b.bootstrap.Prefix, "prefix", "", "install beneath this `DIR` instead of /, and start nothing")
		flags.BoolVar(&b.bootstrap.NoStart, "no-start", false, "install the service, but neither enable nor start it")
		b.grants.bind(flags)
	})
	// Of run's flags, it takes those that say which hosts there are and how to log in.
	var ofRun cobra.Command
	b.run.Bind(ofRun.Flags())
	for _, name := range []string{
		"inventory", "limit", "extra-vars", "forks",
		"connection", "user", "private-key", "ask-pass", "connection-password-file", "timeout",
		"ssh-common-args", "ssh-extra-args",
		"become", "become-user", "become-method", "ask-become-pass", "become-password-file",
		"vault-id", "vault-password-file", "ask-vault-pass", "verbose", "output",
	} {
		flags.AddFlag(ofRun.Flags().Lookup(name))
	}
	return cmd
}

func (b *bootstrapping) enrol(ctx context.Context, nodes apiv1.NodeServiceClient, _ []string) error {
	if err := b.bootstrap.CheckPrefix(); err != nil {
		return err
	}
	own, _ := b.server.Address() // The call has got this far with it.
	address, err := enrolment.ServerAddress(cmp.Or(b.advertise, own))
	if err != nil {
		return command.Exit(command.ExitUsage, err)
	}
	b.bootstrap.Server = address
	b.bootstrap.Groups = b.grants.groups
	b.bootstrap.Labels = b.grants.labels
	session, err := run.Open(ctx, b.App, &b.run, nil)
	if err != nil {
		return err
	}
	defer session.Close()
	defer func() {
		if err := b.bootstrap.RevokeTokens(ctx, nodes); err != nil {
			fmt.Fprintln(b.Stderr, err)
		}
	}()
	plan, err := b.bootstrap.Prepare(ctx, nodes, session)
	if err != nil {
		return err
	}
	_, err = run.Converge(ctx, session.Engine(), plan)
	return err
}
