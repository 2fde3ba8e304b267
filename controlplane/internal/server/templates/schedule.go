package templates

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/riverqueue/river"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const sweepInterval = time.Second

type scheduleJob struct {
	Team     string `json:"team,omitempty"`
	Template string `json:"template"`
	Position int    `json:"position"`
	Cron     string `json:"cron"`
}

func (scheduleJob) Kind() string { return "launch_template" }

type scheduleRow struct {
	scheduleJob
	next      store.Time
	lastError string
}

const selectSchedules = `SELECT team, template, position, cron, next_run_at, last_error FROM template_schedules `

func scanSchedule(row store.Row) (s scheduleRow, err error) {
	err = row.Scan(&s.Team, &s.Template, &s.Position, &s.Cron, &s.next, &s.lastError)
	return s, err
}

func cronOf(s *apiv1.TemplateSchedule) string {
	return "CRON_TZ=" + cmp.Or(s.GetTimeZone(), "UTC") + " " + s.GetCron()
}

// planSchedules makes the rows agree with a template. A schedule that is as it was keeps its next turn.
func (s *Service) planSchedules(ctx context.Context, tx *sql.Tx, t *apiv1.Template) error {
	for i, schedule := range t.GetSchedules() {
		schedule.NextRun = nil
		schedule.LastError = ""
		next, err := rollout.NextRun(cronOf(schedule), s.trail.Now())
		if err != nil {
			return invalid("%s: %s", ownerOf(t), err)
		}
		_, err = tx.ExecContext(ctx, `
			INSERT INTO template_schedules (template, position, cron, next_run_at, team) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (team, template, position)
			DO UPDATE SET cron = excluded.cron, next_run_at = excluded.next_run_at, last_error = ''
			WHERE template_schedules.cron <> excluded.cron`,
			t.GetName(), i, cronOf(schedule), store.At(next), authz.TeamOf(ctx))
		if err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM template_schedules WHERE template = $1 AND position >= $2 AND team = $3`,
		t.GetName(), len(t.GetSchedules()), authz.TeamOf(ctx))
	return err
}

// signSchedules says in whose name a template's schedules run: that of whoever last changed it. Saving it unchanged
// takes them over only from somebody who is gone. Before may be nil.
func signSchedules(ctx context.Context, tx *sql.Tx, t, before *apiv1.Template) error {
	sign := func(name string) {
		for _, schedule := range t.GetSchedules() {
			schedule.SavedBy = name
		}
	}
	if earlier := before.GetSchedules(); len(earlier) > 0 {
		sign(earlier[0].GetSavedBy())
		gone, err := authz.Withdrawn(ctx, tx, authz.TeamOf(ctx), earlier[0].GetSavedBy())
		if err != nil || gone == "" && proto.Equal(t, before) {
			return err
		}
	}
	sign(authz.CallerOf(ctx).Name)
	return nil
}

func (s *Service) addScheduleStates(ctx context.Context, templates []*apiv1.Template) error {
	rows, err := store.Select(ctx, s.store.Reader, scanSchedule, selectSchedules+`WHERE team = $1`, authz.TeamOf(ctx))
	if err != nil {
		return err
	}
	for _, row := range rows {
		schedules := find(templates, row.Template).GetSchedules()
		if row.Position >= len(schedules) {
			continue
		}
		schedule := schedules[row.Position]
		stopped, err := rollout.ScheduleStopped(ctx, s.store.Reader, row.Team, schedule.GetSavedBy())
		if err != nil {
			return err
		}
		if stopped == "" {
			schedule.NextRun = row.next.Proto()
		}
		schedule.LastError = cmp.Or(stopped, row.lastError)
	}
	return nil
}

// Run queues the schedules that fall due, until ctx ends. Any number of servers may do so at once.
func (s *Service) Run(ctx context.Context) error {
	for ticks := time.Tick(sweepInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		if err := s.queueDue(ctx); err != nil && ctx.Err() == nil {
			s.log.Error("the schedules of templates could not be read", "error", err)
		}
	}
}

// queueDue queues one launch of each, however many were missed while the server was down.
func (s *Service) queueDue(ctx context.Context) error {
	now := s.trail.Now()
	due, err := store.Select(ctx, s.store.Reader, scanSchedule, selectSchedules+`WHERE next_run_at <= $1`,
		store.At(now))
	for _, row := range due {
		err = errors.Join(err, s.store.Tx(ctx, func(tx *sql.Tx) error {
			next, err := rollout.NextRun(row.Cron, now)
			if err != nil {
				return err
			}
			first, err := store.Changed(tx.ExecContext(ctx, `
				UPDATE template_schedules SET next_run_at = $3
				WHERE template = $1 AND position = $2 AND next_run_at = $4 AND team = $5`,
				row.Template, row.Position, store.At(next), row.next, row.Team))
			if !first {
				return err
			}
			return s.rollouts.Enqueue(ctx, tx, row.scheduleJob, scheduleAttempts)
		}))
	}
	return err
}

// scheduleAttempts carry a turn past a server that stops, or a database that is away.
const scheduleAttempts = 5

func (s *Service) runSchedule(ctx context.Context, job *river.Job[scheduleJob]) error {
	due := job.Args
	ctx = authz.InTeam(ctx, due.Team)
	t, err := loadTemplate(ctx, s.store.Reader, due.Template)
	if status.Code(err) == codes.NotFound ||
		err == nil && (due.Position >= len(t.GetSchedules()) || cronOf(t.GetSchedules()[due.Position]) != due.Cron) {
		return nil // It has been taken away since.
	} else if err != nil {
		return err
	}
	schedule := t.GetSchedules()[due.Position]
	stopped, err := rollout.ScheduleStopped(ctx, s.store.Reader, due.Team, schedule.GetSavedBy())
	if stopped != "" || err != nil {
		return err
	}
	ctx = authz.WithCaller(ctx, authz.Caller{Name: "schedule:" + t.GetName(), Role: authz.Operator, Team: due.Team})
	alone := func(db store.Querier) error {
		var going string
		// An earlier attempt may have launched one, which may have ended by now.
		// A why-run, which has no turn, does not keep a real run from starting.
		err := db.QueryRowContext(ctx, `
			SELECT id FROM rollouts
			WHERE template = $1 AND team = $4 AND ($5 OR turn > 0)
				AND (finished_at IS NULL OR $2 > 1 AND created_at >= $3) LIMIT 1`,
			t.GetName(), job.Attempt, store.At(job.CreatedAt), due.Team, schedule.GetWhyRun()).
			Scan(&going)
		if errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return cmp.Or(err, status.Errorf(codes.Aborted, "it was skipped, since rollout %s had not ended", going))
	}
	if err = alone(s.store.Reader); err == nil {
		_, err = s.launch(ctx, t,
			&apiv1.LaunchTemplateRequest{Answers: schedule.GetAnswers(), WhyRun: schedule.GetWhyRun()},
			func(tx *sql.Tx) error { return alone(tx) })
	}
	if err != nil && job.Attempt < job.MaxAttempts && (ctx.Err() != nil || s.store.Transient(err)) {
		return err
	}
	fault, meant := status.FromError(err)
	if !meant {
		s.log.Error("a schedule launched nothing", "template", t.GetName(), "error", err)
		fault = status.New(codes.Internal, "the server met a fault; its log has the cause")
	}
	_, err = s.store.DB.ExecContext(context.WithoutCancel(ctx),
		`UPDATE template_schedules SET last_error = $3 WHERE template = $1 AND position = $2 AND team = $4`,
		due.Template, due.Position, fault.Message(), due.Team)
	return err
}
