package nodeport

import (
	"path"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
)

// Metrics are those that gRPC's interceptors keep for every other method.
type Metrics struct {
	started, received, sent prometheus.Counter
	handled                 *prometheus.CounterVec
	seconds                 prometheus.Histogram
}

// help is worded as the interceptors have it: a registry refuses a family whose members disagree.
var help = map[string]string{
	"grpc_server_started_total":      "Total number of RPCs started on the server.",
	"grpc_server_handled_total":      "Total number of RPCs completed on the server, regardless of success or failure.",
	"grpc_server_msg_received_total": "Total number of RPC stream messages received on the server.",
	"grpc_server_msg_sent_total":     "Total number of gRPC stream messages sent by the server.",
	"grpc_server_handling_seconds": "Histogram of response latency (seconds) of gRPC that had been application-level " +
		"handled by the server.",
}

// NewMetrics takes the method's full name.
func NewMetrics(method string) *Metrics {
	labels := prometheus.Labels{
		"grpc_type":    "bidi_stream",
		"grpc_service": strings.TrimPrefix(path.Dir(method), "/"),
		"grpc_method":  path.Base(method),
	}
	options := func(name string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: name, Help: help[name], ConstLabels: labels}
	}
	const seconds = "grpc_server_handling_seconds"
	m := &Metrics{
		started:  prometheus.NewCounter(options("grpc_server_started_total")),
		received: prometheus.NewCounter(options("grpc_server_msg_received_total")),
		sent:     prometheus.NewCounter(options("grpc_server_msg_sent_total")),
		handled:  prometheus.NewCounterVec(options("grpc_server_handled_total"), []string{"grpc_code"}),
		seconds:  prometheus.NewHistogram(prometheus.HistogramOpts{Name: seconds, Help: help[seconds], ConstLabels: labels}),
	}
	for code := codes.OK; code <= codes.Unauthenticated; code++ {
		m.handled.WithLabelValues(code.String())
	}
	return m
}

func (m *Metrics) countEnd(code codes.Code, took time.Duration) {
	m.handled.WithLabelValues(code.String()).Inc()
	m.seconds.Observe(took.Seconds())
}

// Describe gives nothing, because a registry lets only such a collector add to the families of another.
func (*Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(into chan<- prometheus.Metric) {
	for _, collector := range []prometheus.Collector{m.started, m.received, m.sent, m.handled, m.seconds} {
		collector.Collect(into)
	}
}
