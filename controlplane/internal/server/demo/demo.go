// Package demo gives a new server something to show: a few executors on this
// machine, a sample template that writes only in the data directory, and an account.
package demo

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/server"
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/templateinput"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/manifest"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	nodes   = 5
	account = "demo"
)

var (
	//go:embed sample
	files embed.FS
	//go:embed demo.yml
	definitions string
)

// Run sets up a running server, says how to sign in, and keeps the executors going until ctx ends.
// Self is the muster binary.
func Run(ctx context.Context, s *server.Server, self string, out io.Writer) error {
	dir := filepath.Join(s.Store.Dir, "demo")
	if _, err := os.Stat(dir); err != nil && s.FirstToken == "" {
		return fmt.Errorf(
			"%s is in real use, and --demo would add nodes and an admin to it; leave out --data, or name a new directory",
			s.Data)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	ctx = authz.WithCaller(ctx, authz.Caller{Name: "muster:demo", Role: authz.Admin})
	password := strings.ToLower(rand.Text()[:16])
	if err := errors.Join(define(ctx, s, dir), makeAccount(ctx, s, password)); err != nil {
		return err
	}
	join, err := apiv1.NewNodeServiceClient(s.API()).CreateJoinToken(ctx, &apiv1.CreateJoinTokenRequest{
		Groups: []string{
			"web",
		},
		Labels:   map[string]string{"zone": "local"},
		Names:    "web?",
		Uses:     nodes,
		Lifetime: durationpb.New(time.Minute),
	})
	if err != nil {
		return err
	}
	executors, running := errgroup.WithContext(ctx)
	executors.Go(func() error {
		for i := range nodes {
			for s.Fleet.Client(nodeName(i)) == nil {
				select {
				case <-running.Done():
					return nil
				case <-time.After(20 * time.Millisecond):
				}
			}
		}
		_, err := fmt.Fprintf(out,
			"The demo is ready. Open %s, accept its self-made certificate, and sign in:\n\n  name      %s\n  password  %s\n\n",
			s.URL(), account, password)
		return err
	})
	for i := range nodes {
		executors.Go(func() error {
			return runExecutor(running, self, loopback(s.Address()), dir, nodeName(i), join.GetSecret())
		})
	}
	if err := executors.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func nodeName(i int) string { return fmt.Sprint("web", i+1) }

func loopback(address string) string {
	if host, port, _ := net.SplitHostPort(address); net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}

func runExecutor(ctx context.Context, self, address, dir, name, token string) error {
	var said bytes.Buffer
	cmd := exec.CommandContext(ctx, self, "join", "--server", address, "--name", name, "--data",
		filepath.Join(dir, "identities", name))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "MUSTER_JOIN_TOKEN=" + token}
	cmd.Stderr = &said
	cmd.SysProcAttr = tiedToServer()
	cmd.WaitDelay = 5 * time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("the executor of %s ended: %w\n%s", name, err, &said)
	}
	return nil
}

func define(ctx context.Context, s *server.Server, dir string) error {
	reader := &manifest.Reader{Upload: func(path string, _ *source.File) (string, error) {
		archive, err := pack(path)
		if err != nil {
			return "", err
		}
		return s.Manager.Upload(ctx, archive)
	}}
	if err := reader.Read(&source.File{Path: "demo.yml", Text: definitions}); err != nil {
		return err
	}
	group := reader.Definitions.GetGroups()[0]
	group.Variables = append(group.Variables,
		&apiv1.Variable{Name: "demo_root", Kind: templateinput.Text, Value: filepath.Join(dir, "nodes")},
		&apiv1.Variable{Name: "api_token", Kind: templateinput.Secret, Value: "demo-" + rand.Text()})
	_, err := apiv1.NewLibraryServiceClient(s.API()).
		ApplyDefinitions(ctx, &apiv1.ApplyDefinitionsRequest{Definitions: &reader.Definitions, CreateOnly: true})
	if status.Code(err) == codes.AlreadyExists { // They may have been edited since.
		return nil
	}
	return err
}

func pack(path string) ([]byte, error) {
	project, err := fs.Sub(files, path)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	entries := tar.NewWriter(compressor)
	err = errors.Join(entries.AddFS(project), entries.Close(), compressor.Close())
	return archive.Bytes(), err
}

func makeAccount(ctx context.Context, s *server.Server, password string) error {
	users := apiv1.NewUserServiceClient(s.API())
	_, err := users.CreateUser(ctx,
		&apiv1.CreateUserRequest{Name: account, Role: string(authz.Admin), Password: password})
	if status.Code(err) == codes.AlreadyExists {
		_, err = users.UpdateUser(ctx, &apiv1.UpdateUserRequest{Name: account, Password: password})
	}
	return err
}
