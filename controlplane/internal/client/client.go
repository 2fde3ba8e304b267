// Package client is the work that the command line does for a server's user: it connects, packs and uploads projects,
// downloads a rollout's files, and enrols and upgrades nodes. It reads no flags and prints nothing.
package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/enrolment"
)

const (
	// DefaultServer is where a server listens, and is looked for, unless the user says otherwise.
	DefaultServer = "127.0.0.1:" + enrolment.DefaultPort
	// requestTimeout bounds a call that has one reply.
	requestTimeout = time.Minute
)

// ArgumentError is a mistake in what the user asked for, which the command line reports as one of usage.
type ArgumentError struct{ error }

// Dial connects with an API token. It trusts the authorities in caFile, or without one the authority that the token
// pins. Its calls act in a team, unless that is empty.
func Dial(address, token, caFile, team string) (*grpc.ClientConn, error) {
	if strings.ContainsFunc(team, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("%.64q cannot name a team; see `muster team list`", team)
	}
	config, err := trust(token, caFile)
	if err != nil {
		return nil, err
	}
	return enrolment.DialServer(address, config,
		grpc.WithPerRPCCredentials(member{enrolment.Bearer(token), team}), grpc.WithUnaryInterceptor(withTimeout))
}

// member is the credential of calls that may name a team.
type member struct {
	enrolment.Bearer
	team string
}

// GetRequestMetadata implements gRPC's PerRPCCredentials.
func (m member) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	headers, err := m.Bearer.GetRequestMetadata(ctx, uri...)
	if m.team != "" {
		headers[enrolment.TeamHeader] = m.team
	}
	return headers, err
}

func trust(token, caFile string) (*tls.Config, error) {
	authority, err := enrolment.APIToken.Authority(token)
	if err != nil {
		return nil, err
	}
	if caFile == "" {
		return authority.ClientTLS(time.Now), nil
	}
	file, err := source.Read(caFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM([]byte(file.Text)) {
		return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
	}
	return &tls.Config{MinVersion: tls.VersionTLS13, RootCAs: roots}, nil
}

func withTimeout(
	ctx context.Context,
	method string,
	request, reply any,
	conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker,
	options ...grpc.CallOption,
) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
}

// PlainStatus puts a gRPC status into plain words, and returns any other error as it is.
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
