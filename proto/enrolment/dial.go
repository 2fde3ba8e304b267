package enrolment

import (
	"crypto/tls"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/proto/execstream"
)

const (
	// DefaultPort is where a server listens unless it is told otherwise.
	DefaultPort = "7420"
	// HandshakePatience is long because a whole fleet connects at once after a
	// restart, and a handshake that is given up has to be paid for again.
	HandshakePatience = time.Minute
	// ProbeHeader, on a node's stream, asks only whether the server would accept it.
	ProbeHeader = "muster-probe"
)

// ServerAddress returns HOST:PORT for an address that may lack the port, or be an https URL.
func ServerAddress(address string) (string, error) {
	bare := strings.TrimSuffix(strings.TrimPrefix(address, "https://"), "/")
	host, port, err := net.SplitHostPort(bare)
	if err != nil {
		host = strings.Trim(bare, "[]")
		port = DefaultPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || host == "" || strings.ContainsAny(bare, "/@ \t\n") ||
		strings.Contains(host, ":") && net.ParseIP(host) == nil {
		return "", fmt.Errorf("%q is not a server's address; write HOST or HOST:PORT", address)
	}
	return net.JoinHostPort(host, port), nil
}

// DialServer returns a channel to a server. It connects at the first call.
func DialServer(address string, config *tls.Config, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(execstream.MaxFrameSize)),
		grpc.WithKeepaliveParams(
			keepalive.ClientParameters{Time: execstream.PingInterval, Timeout: execstream.PingInterval}),
	}, options...)...)
}

// Explain rewords gRPC's account of a server that could not be reached. The code stays.
func Explain(address string, err error) error {
	if status.Code(err) != codes.Unavailable {
		return err
	}
	cause := status.Convert(err).Message()
	wrappings := []string{
		"desc = ", "transport: ", "Error while dialing: ", "dial tcp " + address + ": ",
		"authentication handshake failed: ",
	}
	for _, wrapping := range wrappings {
		if _, rest, wrapped := strings.Cut(cause, wrapping); wrapped {
			cause = rest
		}
	}
	return status.Errorf(codes.Unavailable, "no connection to the server at %s: %s", address, strings.Trim(cause, `"`))
}
