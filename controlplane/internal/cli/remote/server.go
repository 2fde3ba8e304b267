// Package remote holds what the commands that call a server share: the flags that reach it, and how replies are shown.
package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/enrolment"
)

const (
	DefaultServer = "127.0.0.1:" + enrolment.DefaultPort
	// requestPatience bounds a call that has one reply.
	requestPatience = time.Minute
)

// Flags say which server to call, and as whom. A command that has
// subcommands binds them to its persistent flags.
type Flags struct{ server, token, tokenFile, caFile string }

func (f *Flags) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&f.server, "server", "", "the server's `HOST:PORT` (default $MUSTER_SERVER, or "+DefaultServer+")")
	flags.StringVar(&f.tokenFile, "token-file", "",
		"read the API token from this `FILE`, or - for standard input (default $MUSTER_TOKEN_FILE)")
	flags.StringVar(&f.token, "token", "",
		"the API `TOKEN` itself, which other users can then see in ps (default $MUSTER_TOKEN)")
	flags.StringVar(&f.caFile, "ca-file", "",
		"trust the authorities in this `FILE`, not the one that the token pins (default $MUSTER_CA_FILE)")
}

func (f *Flags) Address() (string, error) {
	return enrolment.ServerAddress(cmp.Or(f.server, os.Getenv("MUSTER_SERVER"), DefaultServer))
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
			WithHint("set MUSTER_TOKEN, or give --token-file; `muster server` shows the first token when it first starts")
	}
	app.Secrets.Add(token)
	return token, err
}

func (f *Flags) trust(token string) (*tls.Config, error) {
	authority, err := enrolment.APIToken.Authority(token)
	path := cmp.Or(f.caFile, os.Getenv("MUSTER_CA_FILE"))
	if err != nil || path == "" {
		return authority.ClientTLS(time.Now), err
	}
	file, err := source.Read(path)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(file.Text)) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots}, nil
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
		config, err := f.trust(token)
		if err != nil {
			return err
		}
		conn, err := enrolment.DialServer(address, config, grpc.WithPerRPCCredentials(enrolment.Bearer(token)),
			grpc.WithUnaryInterceptor(withPatience))
		if err != nil {
			return err
		}
		defer conn.Close()
		return PlainStatus(enrolment.Explain(address, work(cmd.Context(), conn, args)))
	}
}

func withPatience(
	ctx context.Context,
	method string,
	request, reply any,
	conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker,
	options ...grpc.CallOption,
) error {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
}

func PlainStatus(err error) error {
	s, isStatus := status.FromError(err)
	switch {
	case err == nil || !isStatus:
		return err
	case s.Code() == codes.Unavailable:
		return source.Errorf(source.Pos{}, "%s", s.Message()).
			WithHint("check that `muster server` is running, and --server or MUSTER_SERVER")
	}
	return errors.New(s.Message())
}
