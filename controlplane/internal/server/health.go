package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/musterfleet/muster/controlplane/internal/release"
)

const (
	readyPatience = 2 * time.Second
	readPatience  = 20 * time.Second
)

func (s *Server) registerMetrics() {
	s.Metrics.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "muster_build_info",
			Help:        "Always 1, with the server's version.",
			ConstLabels: prometheus.Labels{"version": release.Version},
		}, func() float64 { return 1 }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "muster_authority_expiry_timestamp_seconds", Help: "When the authority's certificate expires.",
		}, func() float64 { return float64(s.authority.Certificate().NotAfter.Unix()) }),
	)
}

// plainRoutes need no credentials, so they name no node.
func (s *Server) plainRoutes(running context.Context) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	s.addHealth(running, routes)
	return routes
}

func (s *Server) addHealth(running context.Context, routes *http.ServeMux) {
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyPatience)
		defer cancel()
		var tokens int
		switch {
		case running.Err() != nil:
			http.Error(w, "the server is stopping", http.StatusServiceUnavailable)
		case s.Store.Reader.QueryRowContext(ctx, `SELECT count(*) FROM tokens`).Scan(&tokens) != nil:
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		case s.Store.Full():
			http.Error(w, "the disk of the database is full", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ok")
		}
	})
}

func (s *Server) newHTTPServer(routes http.Handler) *http.Server {
	return &http.Server{
		Handler: routes, MaxHeaderBytes: maxHeaderSize, ReadTimeout: readPatience, IdleTimeout: idlePatience,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
}
