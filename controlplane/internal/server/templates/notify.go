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
	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const (
	deliveryPatience = 15 * time.Second
	// deliveryAttempts spans some 75 minutes, since River waits the fourth power of the attempt in seconds.
	deliveryAttempts = 8
	countPatience    = 2 * time.Second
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
	Team       string       `json:"team,omitempty"`
	URL        string       `json:"url"`
	Credential string       `json:"credential"`
	Format     string       `json:"format,omitempty"`
	Body       announcement `json:"body"`
}

func (deliveryJob) Kind() string { return "deliver_webhook" }

// linkTo names the team, since the reader may be acting in another.
func (s *Service) linkTo(r *apiv1.Rollout) string {
	if r.GetTeam() != "" {
		return s.publicURL + "/rollouts/" + r.GetId() + "?team=" + r.GetTeam()
	}
	return s.publicURL + "/rollouts/" + r.GetId()
}

// Announce implements [rollout.Templates].
func (s *Service) Announce(ctx context.Context, tx *sql.Tx, event string, r *apiv1.Rollout) error {
	t, err := loadTemplate(ctx, tx, r.GetLaunch().GetTemplate())
	if status.Code(err) == codes.NotFound {
		return nil
	}
	if err != nil {
		return err
	}
	body := s.describe(event, r)
	for _, n := range t.GetNotifications() {
		if len(n.GetEvents()) > 0 && !slices.Contains(n.GetEvents(), event) {
			continue
		}
		body.ID = uuid.NewString()
		job := deliveryJob{
			Team: r.GetTeam(), URL: n.GetUrl(), Credential: n.GetCredential(), Format: n.GetFormat(), Body: body,
		}
		if err := s.rollouts.Enqueue(ctx, tx, job, deliveryAttempts); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) describe(event string, r *apiv1.Rollout) announcement {
	template := r.GetLaunch().GetTemplate()
	state := rollout.EnumName(r.GetState())
	news := strings.ReplaceAll(state, "_", " ")
	if event == rollout.EventStalled {
		news = "waiting for " + rolloutview.Wait(rolloutview.Stall(r), time.Now())
	}
	wave, place := reached(event, r)
	return announcement{
		Event:     event,
		Text:      fmt.Sprintf("%s: %s %s", template, news, s.linkTo(r)),
		Rollout:   r.GetId(),
		URL:       s.linkTo(r),
		Template:  template,
		Commit:    r.GetLaunch().GetCommit(),
		State:     state,
		Reason:    r.GetReason(),
		WhyRun:    r.GetPredicted(),
		StartedBy: r.GetStartedBy(),
		Wave:      wave,
		Place:     place,
		Hosts:     r.GetHosts(),
	}
}

// reached returns the number of the wave at which a rollout stands. Once it has ended or is rolling back, that is
// the last wave that the release began, or 0.
func reached(event string, r *apiv1.Rollout) (wave uint32, place string) {
	layout := rolloutview.Arrange(r)
	current := r.GetCurrentWave()
	rollback := int(current) < len(r.GetWaves()) && r.GetWaves()[current].GetRollback()
	if event != rollout.EventEnded && !rollback {
		return current + 1, layout.Place(current).String()
	}
	for i, w := range r.GetWaves() {
		if w.GetStarted() != nil && !w.GetRollback() {
			wave = uint32(i) + 1
			place = layout.Place(uint32(i)).String()
		}
	}
	if rollback && place != "" {
		place = "rollback after " + place
	}
	return wave, place
}

func (s *Service) deliver(ctx context.Context, job *river.Job[deliveryJob]) error {
	ctx = authz.InTeam(ctx, job.Args.Team)
	rolloutID := job.Args.Body.Rollout
	row := failingRow{template: job.Args.Body.Template, urlHash: authz.Hash(job.Args.URL)}
	err := s.post(ctx, job.Args)
	if err == nil {
		s.deliveries.WithLabelValues("delivered").Inc()
		// An error from here would send it again.
		if err := row.drop(ctx, s.store.DB); err != nil {
			s.log.Error("a webhook that works again is still shown as failing", "rollout", rolloutID, "error", err)
		}
		return nil
	}
	s.deliveries.WithLabelValues("failed").Inc()
	if full, quotesURL := errors.AsType[*url.Error](err); quotesURL {
		err = full.Err
	}
	cause := strings.ToValidUTF8(fmt.Sprintf("%.300s", status.Convert(err).Message()), "?")
	err = fmt.Errorf("%s: %s", originOf(job.Args.URL), cause)
	s.log.Warn("a webhook was not delivered", "rollout", rolloutID, "attempt", job.Attempt, "error", err)

	abandoned := job.Attempt >= job.MaxAttempts
	outcome := fmt.Sprintf("attempt %d of %d failed", job.Attempt, job.MaxAttempts)
	if abandoned {
		s.abandoned.Inc()
		outcome = fmt.Sprintf("gave up after %d attempts", job.MaxAttempts)
	}
	row.lastError = fmt.Sprintf("%s at %s, for rollout %s: %s", outcome,
		s.trail.Now().UTC().Format("2006-01-02 15:04 MST"), rolloutID, cause)
	return errors.Join(err, s.store.Tx(ctx, func(tx *sql.Tx) error {
		if err := row.keep(ctx, tx); err != nil || !abandoned {
			return err
		}
		return s.trail.Record(ctx, tx, "webhook.abandon", rolloutID, err.Error())
	}))
}

func (s *Service) post(ctx context.Context, job deliveryJob) error {
	body, err := json.Marshal(job.Body.in(job.Format))
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, job.URL, strings.NewReader(string(body)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if job.Credential != "" {
		secret, err := s.signingSecret(ctx, job.Credential)
		if err != nil {
			return err
		}
		timestamp := strconv.FormatInt(s.trail.Now().Unix(), 10)
		request.Header.Set(timestampHeader, timestamp)
		request.Header.Set(signatureHeader, sign(secret, timestamp, body))
	}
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
