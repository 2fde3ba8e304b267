package templates

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/riverqueue/river"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	deliveryPatience = 15 * time.Second
	// deliveryAttempts spans some 75 minutes, since River waits the fourth power of the attempt in seconds.
	deliveryAttempts = 8
)

// announcement is the body of an outgoing webhook. All of it is what a viewer may read.
type announcement struct {
	// ID is the same in every attempt.
	ID        string `json:"id"`
	Event     string `json:"event"`
	Text      string `json:"text"`
	Rollout   string `json:"rollout"`
	URL       string `json:"url"`
	Template  string `json:"template"`
	Commit    string `json:"commit"`
	State     string `json:"state"`
	Reason    string `json:"reason"`
	WhyRun    bool   `json:"why_run"`
	StartedBy string `json:"started_by"`
	Wave      uint32 `json:"wave"`
	Place     string `json:"place"`
	Hosts     uint32 `json:"hosts"`
}

type deliveryJob struct {
	URL        string       `json:"url"`
	Credential string       `json:"credential"`
	Body       announcement `json:"body"`
}

func (deliveryJob) Kind() string { return "deliver_webhook" }

func (s *Service) linkTo(r *apiv1.Rollout) string { return s.publicURL + "/rollouts/" + r.GetId() }

// Announce implements [rollout.Templates].
func (s *Service) Announce(ctx context.Context, tx *sql.Tx, event string, r *apiv1.Rollout) error {
	t, err := loadTemplate(ctx, tx, r.GetLaunch().GetTemplate())
	if status.Code(err) == codes.NotFound {
		return nil
	}
	state := rollout.EnumName(r.GetState())
	news := strings.ReplaceAll(state, "_", " ")
	if event == rollout.EventStalled {
		news = "waiting for " + rolloutview.Wait(rolloutview.Stall(r), time.Now())
	}
	place := rolloutview.Arrange(r).Place(r.GetCurrentWave())
	for _, n := range t.GetNotifications() {
		if err != nil || len(n.GetEvents()) > 0 && !slices.Contains(n.GetEvents(), event) {
			continue
		}
		err = s.rollouts.Enqueue(
			ctx,
			tx,
			deliveryJob{URL: n.GetUrl(), Credential: n.GetCredential(), Body: announcement{
				ID:        uuid.NewString(),
				Event:     event,
				Text:      fmt.Sprintf("%s: %s %s", t.GetName(), news, s.linkTo(r)),
				Rollout:   r.GetId(),
				URL:       s.linkTo(r),
				Template:  t.GetName(),
				Commit:    r.GetLaunch().GetCommit(),
				State:     state,
				Reason:    r.GetReason(),
				WhyRun:    r.GetPredicted(),
				StartedBy: r.GetStartedBy(),
				Wave:      r.GetCurrentWave() + 1,
				Place:     place.String(),
				Hosts:     r.GetHosts(),
			}},
			deliveryAttempts,
		)
	}
	return err
}

func (s *Service) deliver(ctx context.Context, job *river.Job[deliveryJob]) error {
	err := s.post(ctx, job.Args)
	if err == nil {
		s.deliveries.WithLabelValues("delivered").Inc()
		return nil
	}
	s.deliveries.WithLabelValues("failed").Inc()
	if full, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		err = full.Err
	}
	err = fmt.Errorf("%s: %.300s", originOf(job.Args.URL), status.Convert(err).Message())
	s.log.Warn("a webhook was not delivered", "rollout", job.Args.Body.Rollout, "attempt", job.Attempt, "error", err)
	if job.Attempt >= job.MaxAttempts {
		return errors.Join(err, s.trail.Record(ctx, s.store.DB, "webhook.abandon", job.Args.Body.Rollout, err.Error()))
	}
	return err
}

func (s *Service) post(ctx context.Context, job deliveryJob) error {
	secret, err := s.signingSecret(ctx, job.Credential)
	if err != nil {
		return err
	}
	body, err := json.Marshal(job.Body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, job.URL, strings.NewReader(string(body)))
	if err != nil {
		return err
	}
	timestamp := strconv.FormatInt(s.trail.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(timestampHeader, timestamp)
	request.Header.Set(signatureHeader, sign(secret, timestamp, body))
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", response.StatusCode)
	}
	return nil
}
