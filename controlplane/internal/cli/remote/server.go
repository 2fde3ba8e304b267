// Package remote holds what the commands that call a server share: the flags that reach it, and how replies are shown.
package remote

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/client"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/enrolment"
)

// Flags say which server to call, and as whom. A command that has
// subcommands binds them to its persistent flags.
type Flags struct{ server, token, tokenFile, caFile, team string }

// Bind defines the flags.
func (f *Flags) Bind(flags *pflag.FlagSet) {
	command.GroupFlags(flags, "Reaching the server", func(flags *pflag.FlagSet) {
		flags.StringVar(&f.server, "server", "", "the server's `HOST:PORT` (default $MUSTER_SERVER, or "+
			client.DefaultServer+")")
		flags.StringVar(&f.tokenFile, "token-file", "",
			"read the API token from this `FILE`, or - for standard input (default $MUSTER_TOKEN_FILE)")
		flags.StringVar(&f.token, "token", "",
			"the API `TOKEN` itself, which other users can then see in ps (default $MUSTER_TOKEN)")
		flags.StringVar(&f.caFile, "ca-file", "",
			"trust the authorities in this `FILE`, not the one that the token pins (default $MUSTER_CA_FILE)")
		flags.Func("team", "act in the team with this `NAME` (default $MUSTER_TEAM, or the token's own)", f.setTeam)
	})
}

// setTeam refuses what an unset variable leaves, since that would mean the whole server.
func (f *Flags) setTeam(name string) error {
	if name == "" {
		return errors.New("it must name a team")
	}
	f.team = name
	return nil
}

// Team returns the one that the flag or the environment names, if any.
func (f *Flags) Team() string { return cmp.Or(f.team, os.Getenv("MUSTER_TEAM")) }

// Address returns that of the server, from the flag, the environment or the default.
func (f *Flags) Address() (string, error) {
	return enrolment.ServerAddress(cmp.Or(f.server, os.Getenv("MUSTER_SERVER"), client.DefaultServer))
}

func readToken(app *command.App, f *Flags) (token string, err error) {
	token, file := f.token, f.tokenFile
	if token+file == "" {
		token = os.Getenv("MUSTER_TOKEN")
		file = os.Getenv("MUSTER_TOKEN_FILE")
	}
	token = strings.TrimSpace(token)
	if token == "" && file != "" {
		token, err = enrolment.ReadToken(file, app.Stdin)
	}
	if token == "" && err == nil {
		err = source.Errorf(source.Pos{}, "there is no API token").
			WithHint("set MUSTER_TOKEN, or give --token-file; " +
				"`muster server` shows the first token when it first starts")
	}
	app.Secrets.Add(token)
	return token, err
}

// Call makes a command's RunE of work that calls the server. A gRPC status that it returns is shown in plain
// words.
func (f *Flags) Call(
	app *command.App, work func(ctx context.Context, conn *grpc.ClientConn, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		address, err := f.Address()
		if err != nil {
			return err
		}
		token, err := readToken(app, f)
		if err != nil {
			return err
		}
		conn, err := client.Dial(address, token, cmp.Or(f.caFile, os.Getenv("MUSTER_CA_FILE")), f.Team())
		if err != nil {
			return err
		}
		defer conn.Close()
		err = work(cmd.Context(), conn, args)
		if _, misused := errors.AsType[client.ArgumentError](err); misused {
			return command.Exit(command.ExitUsage, err)
		}
		return client.PlainStatus(enrolment.Explain(address, err))
	}
}
