package rollout

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/musterfleet/muster/controlplane/internal/report"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

const scrapePatience = 5 * time.Second

type metrics struct {
	finished, waves, samples *prometheus.CounterVec
	missingHosts             prometheus.Counter
	waveDuration             prometheus.Histogram
	tasks                    *report.Metrics
	redactions               atomic.Uint64
	// masked is empty: it gives the types of masked text to what a worker has masked.
	masked *mask.Set
}

func newMetrics(db *store.Store, registerer prometheus.Registerer) *metrics {
	factory := promauto.With(registerer)
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vector := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, v := range values {
			vector.WithLabelValues(v)
		}
		return vector
	}
	gauge := func(options prometheus.GaugeOpts, query string, args ...any) {
		factory.NewGaugeFunc(options, func() float64 {
			ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
			defer cancel()
			count, err := store.ScanValue[float64](db.Reader.QueryRowContext(ctx, query, args...))
			if err != nil {
				return math.NaN()
			}
			return count
		})
	}
	for state := apiv1.RolloutState_ROLLOUT_STATE_QUEUED; state < apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED; state++ {
		gauge(
			prometheus.GaugeOpts{
				Name:        "muster_rollouts",
				Help:        "Rollouts that have not ended, by state.",
				ConstLabels: prometheus.Labels{"state": EnumName(state)},
			},
			`SELECT count(*) FROM rollouts WHERE finished_at IS NULL AND state = $1`,
			EnumName(state),
		)
	}
	gauge(
		prometheus.GaugeOpts{
			Name: "muster_rollouts_stalled",
			Help: "Rollouts in which a task has run for longer than their limit of a stall.",
		},
		`SELECT count(*) FROM rollouts WHERE finished_at IS NULL AND stalled = 1`,
	)
	gauge(prometheus.GaugeOpts{Name: "muster_frozen", Help: "1 while an admin's freeze keeps waves from beginning."},
		`SELECT count(*) FROM stops WHERE name = $1`, stopWaves)
	gauge(
		prometheus.GaugeOpts{
			Name: "muster_schedules_paused",
			Help: "1 while all schedules are paused, after a restore.",
		},
		`SELECT count(*) FROM stops WHERE name = $1`,
		stopSchedules,
	)
	gauge(
		prometheus.GaugeOpts{
			Name: "muster_nodes_drifted",
			Help: "Hosts with drift that no later run has repaired.",
		},
		`SELECT count(DISTINCT host) FROM drift WHERE resources > 0 AND `+liveDrift,
	)
	gauge(prometheus.GaugeOpts{Name: "muster_queue_depth", Help: "Jobs that are due and have not started."},
		`SELECT count(*) FROM river_job WHERE state = 'available'`)
	m := &metrics{
		finished: counter("muster_rollouts_finished_total", "Rollouts that have ended, by state.", "state", "succeeded",
			"failed", "cancelled", "rolled_back"),
		waves: counter("muster_waves_total", "Waves that have ended, by state.", "state", "passed", "failed",
			"cancelled"),
		samples: counter("muster_gate_samples_total", "Samples of gates, by result.", "result",
			"passed", "failed", "error", "pending", "inconclusive"),
		missingHosts: factory.NewCounter(prometheus.CounterOpts{
			Name: "muster_gate_missing_hosts_total",
			Help: "Hosts that had no fresh series, counted at each sample of a gate.",
		}),
		waveDuration: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "muster_wave_duration_seconds",
			Help:    "Waves, from their start to the end of their soak.",
			Buckets: prometheus.ExponentialBuckets(1, 3, 11),
		}),
		masked: mask.NewSet(),
	}
	m.tasks = report.NewMetrics(registerer, m.redactions.Load)
	return m
}

// observe counts what one committed change has brought to an end.
func (m *metrics) observe(before, after progress) {
	if after.ended() && !before.ended() {
		m.finished.WithLabelValues(EnumName(after.State)).Inc()
	}
	if before.wave().GetStarted() == nil || int(before.CurrentWave) >= len(after.Waves) {
		return
	}
	wave := after.Waves[before.CurrentWave]
	if wave.GetState() != before.wave().GetState() && wave.GetState() >= apiv1.WaveState_WAVE_STATE_PASSED {
		m.waves.WithLabelValues(EnumName(wave.GetState())).Inc()
		m.waveDuration.Observe(time.Since(wave.GetStarted().AsTime()).Seconds())
	}
}

func (m *metrics) countSample(sample *apiv1.GateSample) {
	m.samples.WithLabelValues(string(gate.ResultOf(sample))).Inc()
	m.missingHosts.Add(float64(sample.GetMissingCount()))
}

func (m *metrics) countEvent(e *workerv1.Event) {
	m.redactions.Add(e.GetRedactions())
	label := func(text string) mask.Text { return m.masked.Text(clip(text, 200)) }
	for _, call := range e.GetCalls() {
		m.tasks.Emit(event.Call{
			Name:     label(call.GetName()),
			Plugin:   call.GetPlugin(),
			Duration: time.Duration(call.GetNanoseconds()),
		})
	}
	switch measure := e.GetMeasure().(type) {
	case *workerv1.Event_RestartedPlugin:
		m.tasks.Emit(event.PluginRestart{Name: label(measure.RestartedPlugin)})
	case *workerv1.Event_Task:
		task := measure.Task
		m.tasks.Emit(&event.Result{
			Status:    event.Status(min(task.GetStatus(), uint32(event.Unreachable))),
			Part:      event.Part(task.GetPart()),
			Step:      task.GetStep(),
			Resource:  task.GetUpdated(),
			Changed:   task.GetUpdated(),
			SkippedBy: label(task.GetSkippedBy()),
			Duration:  time.Duration(task.GetNanoseconds()),
		})
	}
}
