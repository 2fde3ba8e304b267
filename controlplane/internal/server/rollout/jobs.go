package rollout

import (
	"context"
	"database/sql"
	"log/slog"
	"time"

	"github.com/riverqueue/river"
)

const (
	pruneInterval = time.Hour
	// outboundQueue keeps jobs that wait for other machines from holding up the rest.
	outboundQueue = "outbound"
)

// startJob hands a new rollout to a driver. A rollout is not itself a job, since
// River would take far longer than a lease to notice that its process has died.
type startJob struct {
	Rollout string `json:"rollout"`
}

type scheduleJob struct {
	Schedule string `json:"schedule"`
}

type pruneJob struct{}

func (startJob) Kind() string    { return "start_rollout" }
func (scheduleJob) Kind() string { return "run_schedule" }
func (pruneJob) Kind() string    { return "prune_history" }

func (m *Manager) openQueue() (err error) {
	workers := river.NewWorkers()
	m.Workers = workers
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[startJob]) error {
		select {
		case m.wanted <- job.Args.Rollout:
		case <-ctx.Done(): // The next sweep finds it.
		}
		return nil
	}))
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[scheduleJob]) error {
		return m.runSchedule(ctx, job.Args.Schedule)
	}))
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, _ *river.Job[pruneJob]) error {
		if m.config.Retention == 0 {
			return m.prune(ctx, time.UnixMilli(0))
		}
		return m.prune(ctx, m.trail.Now().Add(-m.config.Retention))
	}))
	// On SQLite River is told of new jobs, so it polls only for those that have fallen due.
	poll := time.Second
	if m.store.Shared {
		poll = 250 * time.Millisecond
	}
	m.jobs, err = river.NewClient(m.store.Queue(), &river.Config{
		Logger:  slog.New(warningsOnly{m.log.Handler()}),
		Workers: workers,
		Queues: map[string]river.QueueConfig{
			river.QueueDefault: {MaxWorkers: 4}, outboundQueue: {MaxWorkers: 16},
		},
		FetchCooldown:        20 * time.Millisecond,
		FetchPollInterval:    poll,
		RescueStuckJobsAfter: 2 * river.JobTimeoutDefault,
		PeriodicJobs: []*river.PeriodicJob{
			river.NewPeriodicJob(river.PeriodicInterval(pruneInterval),
				func() (river.JobArgs, *river.InsertOpts) { return pruneJob{}, nil },
				&river.PeriodicJobOpts{RunOnStart: true}),
		},
	})
	return err
}

// Enqueue queues a job for one of [Manager.Workers], to be tried so many times.
func (m *Manager) Enqueue(ctx context.Context, tx *sql.Tx, job river.JobArgs, attempts int) error {
	_, err := m.jobs.InsertTx(ctx, tx, job, &river.InsertOpts{Queue: outboundQueue, MaxAttempts: attempts})
	return err
}

// warningsOnly keeps River's routine out of the server's log.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
