package fleet

import (
	"math"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

type metrics struct{ connections, renewals prometheus.Counter }

func (f *Fleet) registerMetrics(registerer prometheus.Registerer) {
	factory := promauto.With(registerer)
	f.metrics = metrics{
		connections: factory.NewCounter(prometheus.CounterOpts{Name: "muster_node_connections_total", Help: "Streams that nodes have opened."}),
		renewals:    factory.NewCounter(prometheus.CounterOpts{Name: "muster_node_certificate_renewals_total", Help: "Certificates sent to connected nodes."}),
	}
	gauge := func(name, help string, read func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, read)
	}
	gauge("muster_nodes_connected", "Nodes with an open stream.", func() float64 { return float64(len(f.connections())) })
	gauge("muster_nodes_enrolled", "Nodes that have joined, and are not revoked.", func() float64 { return f.measure(`count(*)`, `TRUE`) })
	gauge("muster_nodes_held", "Nodes that are kept out of rollouts.", func() float64 {
		return f.measure(`count(*)`, `hold_expires_at > $1`, store.At(f.trail.Now()))
	})
	gauge("muster_node_certificate_expiry_timestamp_seconds", "When the first certificate of an enrolled node expires.", func() float64 {
		return f.measure(`min(certificate_expires_at) / 1000`, `TRUE`)
	})
}

// measure gives NaN when there is no answer, so that the other metrics survive a failing database.
func (f *Fleet) measure(aggregate, condition string, args ...any) float64 {
	var answer float64
	if f.store.Reader.QueryRow(`SELECT `+aggregate+` FROM nodes WHERE revoked_at IS NULL AND `+condition, args...).Scan(&answer) != nil {
		return math.NaN()
	}
	return answer
}
