package conformance

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/proto/action"
)

// process is one run of the subject as a server.
type process struct {
	cmd            *exec.Cmd
	group          *pluginhost.Group
	stdout, stderr *output
	exited         chan struct{}

	// The rest is set once the handshake is accepted.
	socket string
	tls    *tls.Config
	conn   *grpc.ClientConn
}

// launch starts the subject as muster's host does, and reads its handshake.
func (t *trial) launch(ctx context.Context) (*process, error) {
	identity, err := pluginhost.NewIdentity()
	if err != nil {
		return nil, err
	}
	// A socket's path must be short, which leaves no room for it in the scratch directory.
	socketDir, err := os.MkdirTemp(pluginhost.SocketParent(), "plugin-dir")
	if err != nil {
		return nil, err
	}
	t.socketDirs = append(t.socketDirs, socketDir)
	p, err := t.spawn(
		action.CookieName+"="+action.CookieValue,
		fmt.Sprint("PLUGIN_PROTOCOL_VERSIONS=", action.ProtocolVersion),
		"PLUGIN_UNIX_SOCKET_DIR="+socketDir,
		identity.Variable,
	)
	if err != nil {
		return nil, fmt.Errorf("it could not be started: %w", err)
	}
	fields, err := p.awaitHandshake(ctx, t.limits.start)
	if err == nil {
		err = p.connect(fields, socketDir, identity)
	}
	if err != nil {
		p.stop(t.limits.exit)
		return nil, err
	}
	return p, nil
}

func (t *trial) spawn(variables ...string) (*process, error) {
	group, err := pluginhost.StartGroup()
	if err != nil {
		return nil, err
	}
	p := &process{
		cmd:    exec.Command(t.subject.Path),
		group:  group,
		stdout: newOutput(&t.meter),
		stderr: newOutput(&t.meter),
		exited: make(chan struct{}),
	}
	p.cmd.Dir = t.workDir
	p.cmd.Env = append(pluginhost.Environ(t.subject.Environment), variables...)
	p.cmd.Stdout = p.stdout
	p.cmd.Stderr = p.stderr
	p.cmd.WaitDelay = pluginhost.ExitTime / 2
	group.Add(p.cmd)
	if err := p.cmd.Start(); err != nil {
		group.End()
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState tells.
		group.End()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) awaitHandshake(ctx context.Context, limit time.Duration) ([]string, error) {
	select {
	case fields := <-p.stdout.handshake:
		return fields, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(limit):
		return nil, fmt.Errorf("it printed no handshake within %s%s", limit, p.lastWords())
	case <-p.exited:
	}
	select {
	case fields := <-p.stdout.handshake:
		return fields, nil
	default:
		return nil, fmt.Errorf("it printed no handshake, and %s", p.describeExit())
	}
}

func (p *process) connect(fields []string, socketDir string, identity pluginhost.Identity) error {
	socket, certificate, err := readHandshake(fields, socketDir)
	if err != nil {
		return err
	}
	p.socket = socket
	p.tls = identity.TLS
	p.tls.RootCAs = x509.NewCertPool()
	p.tls.RootCAs.AddCert(certificate)
	p.conn, err = p.dial(credentials.NewTLS(p.tls))
	return err
}

// dial connects at the first call.
func (p *process) dial(as credentials.TransportCredentials) (*grpc.ClientConn, error) {
	toSocket := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", p.socket)
	}
	return grpc.NewClient("passthrough:///localhost", grpc.WithContextDialer(toSocket),
		grpc.WithTransportCredentials(as), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(action.MaxFrameSize)))
}

func (p *process) listens() bool {
	conn, err := net.DialTimeout("unix", p.socket, time.Second)
	if err != nil {
		return false
	}
	_ = conn.Close()
	return true
}

func (p *process) exitsWithin(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

// describeExit is for a process that has exited.
func (p *process) describeExit() string {
	return fmt.Sprintf("ended (%s)%s", p.cmd.ProcessState, p.lastWords())
}

func (p *process) lastWords() string {
	for _, printed := range []*output{p.stderr, p.stdout} {
		if line := printed.lastLine(); line != "" {
			return fmt.Sprintf(" after printing %q", line)
		}
	}
	return ""
}

func askToShutDown(ctx context.Context, conn *grpc.ClientConn) error {
	return conn.Invoke(ctx, "/plugin.GRPCController/Shutdown", &emptypb.Empty{}, &emptypb.Empty{})
}

func (p *process) stop(limit time.Duration) {
	p.group.End()
	_ = p.cmd.Process.Kill() // It may have left the group, or have gone already.
	<-p.exited
	if p.conn == nil {
		return
	}
	_ = p.conn.Close()
	if !p.listens() {
		return
	}
	// A descendant that has left the group can only be asked.
	if conn, err := p.dial(credentials.NewTLS(p.tls)); err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		_ = askToShutDown(ctx, conn)
		_ = conn.Close()
	}
}
