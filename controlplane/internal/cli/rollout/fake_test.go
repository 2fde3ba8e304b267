package rollout

import (
	"cmp"
	"context"
	"io"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// fakeStream gives its replies, and then its error or else a clean end.
type fakeStream[T any] struct {
	grpc.ClientStream
	replies []*T
	err     error
}

func (s *fakeStream[T]) Recv() (*T, error) {
	if len(s.replies) == 0 {
		return nil, cmp.Or(s.err, io.EOF)
	}
	reply := s.replies[0]
	s.replies = s.replies[1:]
	return reply, nil
}

type fakeRollouts struct {
	apiv1.RolloutServiceClient
	plays fakeStream[previewedPlay]
}

func (f *fakeRollouts) PreviewRollout(
	context.Context, *apiv1.PreviewRolloutRequest, ...grpc.CallOption,
) (grpc.ServerStreamingClient[previewedPlay], error) {
	return &f.plays, nil
}

func capturedCommands() (*commands, *strings.Builder) {
	out := &strings.Builder{}
	return &commands{App: &command.App{Stdout: out}}, out
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != strings.TrimPrefix(want, "\n") {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func wantParts(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("missing %q in:\n%s", part, got)
		}
	}
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
