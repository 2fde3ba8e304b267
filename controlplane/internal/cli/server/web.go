package server

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/server"
	"github.com/musterfleet/muster/controlplane/internal/server/demo"
	"github.com/musterfleet/muster/controlplane/internal/server/proxy"
)

// webFlags say how people reach the console.
type webFlags struct {
	secretFile string
	roles      []string
	proxies    []string
	demo       bool
}

func (f *webFlags) bind(flags *pflag.FlagSet, config *server.Config) {
	command.GroupFlags(flags, "The console", func(flags *pflag.FlagSet) {
		flags.StringVar(&config.PublicURL, "public-url", "",
			"the `URL` at which people reach the console (default that of --listen)")
		flags.StringVar(&config.WebCertificate, "web-cert", "",
			"serve HTTPS with the certificate in this PEM `FILE`, which browsers trust")
		flags.StringVar(&config.WebKey, "web-key", "", "the `FILE` with that certificate's key")
		flags.StringSliceVar(&f.proxies, "trusted-proxy", nil,
			"believe the proxies at these `ADDRESSES` or networks when they say who their visitor is")
		flags.BoolVar(&f.demo, "demo", false,
			"start with local executors, sample templates and an account; without --data, nothing is kept")
	})
	command.GroupFlags(flags, "Signing in with OpenID Connect", func(flags *pflag.FlagSet) {
		flags.StringVar(&config.OIDC.Issuer, "oidc-issuer", "",
			"let people sign in through the OpenID Connect provider at this `URL`")
		flags.StringVar(&config.OIDC.ClientID, "oidc-client-id", "", "the client `ID` that it has given this server")
		flags.StringVar(&f.secretFile, "oidc-client-secret-file", "",
			"the `FILE` with that client's secret, if it has one")
		flags.StringArrayVar(&f.roles, "oidc-role", nil,
			"give the members of a group a role, as `GROUP=ROLE`; the group * is everybody")
		flags.StringVar(&config.OIDC.GroupsClaim, "oidc-groups-claim", "groups",
			"the `CLAIM` of the ID token that lists groups")
		flags.StringSliceVar(&config.OIDC.Scopes, "oidc-scope", nil,
			"`SCOPES` to ask for beside openid, profile and email")
	})
}

func readWebFlags(ctx context.Context, app *command.App, f *webFlags, config *server.Config) (err error) {
	config.Proxies, err = proxy.Parse(f.proxies)
	if err != nil {
		return command.Exit(command.ExitUsage, fmt.Errorf("--trusted-proxy: %w", err))
	}
	config.OIDC.Roles = map[string]string{}
	for _, grant := range f.roles {
		split := strings.LastIndexByte(grant, '=') // A group's name may be one of LDAP's.
		if split < 1 {
			return command.Exit(command.ExitUsage, fmt.Errorf("write --oidc-role %q as GROUP=ROLE", grant))
		}
		config.OIDC.Roles[grant[:split]] = grant[split+1:]
	}
	if f.secretFile != "" {
		config.OIDC.ClientSecret, err = remote.ReadSecret(ctx, app, "the client's secret", f.secretFile)
	}
	return err
}

func useTemporaryData(app *command.App, config *server.Config) (err error) {
	config.Data, err = os.MkdirTemp("", "muster-demo-")
	if err == nil {
		app.Finishers = append(app.Finishers, func() error { return os.RemoveAll(config.Data) })
	}
	return err
}

func runDemo(ctx context.Context, app *command.App, s *server.Server) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return s.Run(ctx) })
	both.Go(func() error { return demo.Run(ctx, s, app.Linked.Self, app.Stdout) })
	return both.Wait()
}
