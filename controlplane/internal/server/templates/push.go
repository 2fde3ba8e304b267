package templates

import (
	"context"
	"database/sql"
	"errors"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/templates/forge"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	// pushMemory is long, since the signature of a push never expires.
	pushMemory = 10 * 365 * 24 * time.Hour
	// mostLargePushes bounds the memory that strangers can fill, since a body is read before its signature is checked.
	mostLargePushes = 4
)

const errRedelivered = forge.Ignored("this push has launched the template before")

// push launches a template for a forge that tells of a push to the ref of the template's project.
func (s *Service) push(w http.ResponseWriter, r *http.Request) (*apiv1.Rollout, error) {
	if r.ContentLength > largestHook || r.ContentLength < 0 {
		select {
		case s.largePushes <- struct{}{}:
			defer func() { <-s.largePushes }()
		default:
			return nil, status.Error(codes.ResourceExhausted, "too many large pushes are arriving; deliver it again")
		}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, forge.LargestBody))
	if err != nil {
		return nil, invalid("the body must arrive whole, and have at most %d MiB", forge.LargestBody>>20)
	}
	request := forge.Request{Header: r.Header, Body: body}
	t, err := s.signedFor(r, request.SignedWith)
	if err != nil {
		return nil, err
	}
	ctx := asWebhook(r, t)
	found, err := load(ctx, s.store.Reader, KindProject, t.GetProject())
	if err != nil {
		return nil, err
	}
	project := find(found.GetProjects(), t.GetProject())
	err = request.Moves(project.GetGit(), project.GetRef())
	if _, ignored := errors.AsType[forge.Ignored](err); ignored {
		return nil, err
	} else if err != nil {
		return nil, invalid("%s", err)
	}
	return s.launchOnce(ctx, t, "push "+authz.TeamOf(ctx)+"/"+t.GetName()+" "+request.Identity())
}

// launchOnce remembers a push only with its rollout, so one that launched nothing can be delivered again.
func (s *Service) launchOnce(ctx context.Context, t *apiv1.Template, push string) (*apiv1.Rollout, error) {
	var seen int
	err := s.store.Reader.QueryRowContext(ctx, `SELECT count(*) FROM webhook_signatures WHERE signature = $1`, push).
		Scan(&seen)
	if err != nil {
		return nil, err
	}
	if seen > 0 {
		return nil, errRedelivered
	}
	launched, err := s.launch(ctx, t, &apiv1.LaunchTemplateRequest{},
		func(tx *sql.Tx) error { return s.useOnce(ctx, tx, push, pushMemory) })
	if errors.Is(err, errReplayed) {
		return nil, errRedelivered
	}
	return launched, err
}
