package report

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// Metrics counts events. No label holds a host or a task, so the number of
// series grows with neither the fleet nor the playbook. It is safe for concurrent use.
type Metrics struct {
	results, guardSkips, pluginRestarts *prometheus.CounterVec
	tasks                               prometheus.Histogram
	modules, plugins                    *prometheus.HistogramVec
	updated                             prometheus.Counter
}

// NewMetrics registers the metrics of runs. Redactions gives the number of placeholders written so far.
func NewMetrics(registerer prometheus.Registerer, redactions func() uint64) *Metrics {
	factory := promauto.With(registerer)
	counter := func(name, help, label string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	// From a converged task on a local node to a slow upgrade.
	buckets := prometheus.ExponentialBuckets(0.00025, 4, 12)
	histogram := func(name, help, label string) *prometheus.HistogramVec {
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets},
			[]string{label})
	}
	factory.NewCounterFunc(
		prometheus.CounterOpts{
			Name: "muster_redactions_total",
			Help: "Secrets replaced by the placeholder on the control plane.",
		},
		func() float64 { return float64(redactions()) },
	)
	m := &Metrics{
		results:    counter("muster_task_results_total", "Tasks that ended on a host, by status.", "status"),
		guardSkips: counter("muster_guard_skips_total", "Tasks and items that a guard skipped, by keyword.", "guard"),
		pluginRestarts: counter("muster_plugin_restarts_total", "Plugin processes started again after a fault.",
			"plugin"),
		modules: histogram("muster_module_duration_seconds", "Round trips of module calls.", "module"),
		plugins: histogram("muster_plugin_duration_seconds", "Invocations of plugin actions, with their calls.",
			"action"),
		tasks: factory.NewHistogram(prometheus.HistogramOpts{
			Name:    "muster_task_duration_seconds",
			Help:    "Tasks on a host, from start to result.",
			Buckets: buckets,
		}),
		updated: factory.NewCounter(
			prometheus.CounterOpts{Name: "muster_resources_updated_total", Help: "Resources that changed a node."}),
	}
	for status := event.OK; status <= event.Unreachable; status++ {
		m.results.WithLabelValues(status.String())
	}
	return m
}

func label(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

// Emit implements [event.Sink].
func (m *Metrics) Emit(e event.Event) {
	switch e := e.(type) {
	case event.Call:
		durations := m.modules
		if e.Plugin {
			durations = m.plugins
		}
		durations.WithLabelValues(label(e.Name.String())).Observe(e.Duration.Seconds())
	case event.PluginRestart:
		m.pluginRestarts.WithLabelValues(label(e.Name.String())).Inc()
	case *event.Result:
		if !e.SkippedBy.Empty() && e.Part != event.Summary {
			m.guardSkips.WithLabelValues(label(e.SkippedBy.String())).Inc()
		}
		if e.Part == event.Item || e.Step {
			return
		}
		m.results.WithLabelValues(e.Status.String()).Inc()
		m.tasks.Observe(e.Duration.Seconds())
		if e.Resource && e.Changed && !e.Predicted {
			m.updated.Inc()
		}
	}
}
