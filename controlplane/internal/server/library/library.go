// Package library keeps task templates with their projects, variable groups and
// credentials, and launches them: by hand, on a schedule, or from a webhook.
//
// A definition is stored as its message without secrets. Those go to the safe,
// and come out only to be handed to a rollout, to git, or to sign a webhook.
package library

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/riverqueue/river"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/controlplane/internal/server/access"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/safe"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Library is the gRPC service, and the source of a [rollout.Manager]'s templates.
type Library struct {
	apiv1.UnimplementedLibraryServiceServer
	trail    *access.Trail
	store    *store.Store
	safe     safe.Safe
	rollouts *rollout.Manager
	log      *slog.Logger
	// publicURL begins the links in outgoing webhooks.
	publicURL            string
	client               *http.Client
	received, deliveries *prometheus.CounterVec
}

// New joins a library to a manager that is not running yet.
func New(ctx context.Context, trail *access.Trail, rollouts *rollout.Manager, publicURL string, log *slog.Logger, registerer prometheus.Registerer) (*Library, error) {
	counter := func(name, help string, results ...string) *prometheus.CounterVec {
		counts := promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"result"})
		for _, result := range results {
			counts.WithLabelValues(result)
		}
		return counts
	}
	l := &Library{
		trail: trail, store: trail.Store, safe: safe.Safe{Store: trail.Store}, rollouts: rollouts, log: log, publicURL: publicURL,
		client:     &http.Client{Timeout: deliveryPatience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		received:   counter("muster_webhooks_received_total", "Requests to launch a template by its webhook.", "launched", "refused"),
		deliveries: counter("muster_webhook_deliveries_total", "Attempts to deliver an outgoing webhook.", "delivered", "failed"),
	}
	rollouts.Templates = l
	river.AddWorker(rollouts.Workers, river.WorkFunc(l.runSchedule))
	river.AddWorker(rollouts.Workers, river.WorkFunc(l.deliver))
	return l, l.safe.Check(ctx)
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// ListDefinitions implements the gRPC service.
func (l *Library) ListDefinitions(ctx context.Context, request *apiv1.ListDefinitionsRequest) (*apiv1.ListDefinitionsResponse, error) {
	if kind := request.GetKind(); kind != "" || request.GetName() != "" {
		if err := checkKind(kind); err != nil {
			return nil, err
		}
	}
	found, err := load(ctx, l.store.Reader, request.GetKind(), request.GetName())
	if err != nil {
		return nil, err
	}
	response, caller := &apiv1.ListDefinitionsResponse{Definitions: found}, access.CallerOf(ctx)
	for _, t := range found.GetTemplates() {
		if mayLaunch(caller, t) {
			response.Launchable = append(response.Launchable, t.GetName())
		}
		for _, n := range t.GetNotifications() {
			// The path of a chat service's webhook is as good as a password.
			if !caller.Role.Includes(access.Admin) {
				n.Url = originOf(n.GetUrl()) + "/…"
			}
		}
	}
	return response, l.addScheduleStates(ctx, found.GetTemplates())
}

func originOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

func mayLaunch(caller access.Caller, t *apiv1.Template) bool {
	named := func(launcher string) bool {
		return launcher == caller.Name || launcher == "token:"+caller.Name ||
			slices.ContainsFunc(caller.Groups, func(group string) bool { return launcher == "group:"+group })
	}
	return caller.Role == access.Admin || caller.Role == access.Operator && (len(t.GetLaunchers()) == 0 || slices.ContainsFunc(t.GetLaunchers(), named))
}

// RotateKey implements the gRPC service.
func (l *Library) RotateKey(ctx context.Context, _ *apiv1.RotateKeyRequest) (*apiv1.RotateKeyResponse, error) {
	response := &apiv1.RotateKeyResponse{}
	return response, l.safe.Rotate(ctx, func(tx *sql.Tx, count int) error {
		response.Secrets = uint32(count)
		return l.trail.Record(ctx, tx, "key.rotate", "secrets", fmt.Sprintf("%d encrypted anew", count))
	})
}
