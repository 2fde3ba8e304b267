package fleet

import (
	"database/sql"
	"math"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
)

type metrics struct{ connections, renewals prometheus.Counter }

func (f *Fleet) registerMetrics(registerer prometheus.Registerer) {
	factory := promauto.With(registerer)
	f.metrics = metrics{
		connections: factory.NewCounter(
			prometheus.CounterOpts{Name: "muster_node_connections_total", Help: "Streams that nodes have opened."}),
		renewals: factory.NewCounter(prometheus.CounterOpts{
			Name: "muster_node_certificate_renewals_total",
			Help: "Certificates sent to connected nodes.",
		}),
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "muster_nodes_connected", Help: "Nodes with an open stream."},
		func() float64 { return float64(len(f.connections())) })
	registerer.MustRegister(gaugeCollector{
		f,
		[...]*prometheus.Desc{
			prometheus.NewDesc("muster_nodes_enrolled", "Nodes that have joined, and are not revoked.", nil, nil),
			prometheus.NewDesc("muster_nodes_held", "Nodes that are kept out of rollouts.", nil, nil),
			prometheus.NewDesc("muster_node_certificate_expiry_timestamp_seconds",
				"When the first certificate of an enrolled node expires.", nil, nil),
		},
	})
}

// gaugeCollector takes its gauges in one pass over the nodes, which is most of what a scrape costs.
type gaugeCollector struct {
	fleet  *Fleet
	gauges [3]*prometheus.Desc
}

func (c gaugeCollector) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range c.gauges {
		to <- gauge
	}
}

// Collect gives NaN when there is no answer, so that the other metrics survive a failing database.
func (c gaugeCollector) Collect(to chan<- prometheus.Metric) {
	var answers [3]sql.NullFloat64
	_ = c.fleet.store.Reader.QueryRow(`SELECT count(*), count(*) FILTER (WHERE hold_expires_at > $1), min(certificate_expires_at) / 1000 FROM nodes WHERE revoked_at IS NULL`,
		store.At(c.fleet.trail.Now())).
		Scan(&answers[0], &answers[1], &answers[2])
	for i, answer := range answers {
		if !answer.Valid {
			answer.Float64 = math.NaN()
		}
		to <- prometheus.MustNewConstMetric(c.gauges[i], prometheus.GaugeValue, answer.Float64)
	}
}
