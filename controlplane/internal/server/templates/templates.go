// Package templates keeps task templates with their projects, variable groups and
// credentials, and launches them: by hand, on a schedule, or from a webhook.
//
// A definition is stored as its message without secrets. Those are encrypted apart from it,
// and come out only to be handed to a rollout, to git, or to sign a webhook.
package templates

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

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/store"
	"github.com/musterfleet/muster/controlplane/internal/server/storedsecrets"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Service is the gRPC service, and the source of a [rollout.Manager]'s templates.
type Service struct {
	apiv1.UnimplementedLibraryServiceServer
	trail    *authz.Trail
	store    *store.Store
	secrets  storedsecrets.Table
	rollouts *rollout.Manager
	log      *slog.Logger
	// publicURL begins the links in outgoing webhooks.
	publicURL            string
	client               *http.Client
	received, deliveries *prometheus.CounterVec
	abandoned            prometheus.Counter
	// largePushes holds a token for each that is being read.
	largePushes chan struct{}
}

// New joins the service to a manager that is not running yet.
func New(
	ctx context.Context,
	trail *authz.Trail,
	rollouts *rollout.Manager,
	publicURL string,
	log *slog.Logger,
	registerer prometheus.Registerer,
) (*Service, error) {
	counter := func(name, help string, results ...string) *prometheus.CounterVec {
		counts := promauto.With(registerer).
			NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"result"})
		for _, result := range results {
			counts.WithLabelValues(result)
		}
		return counts
	}
	s := &Service{
		trail:     trail,
		store:     trail.Store,
		secrets:   storedsecrets.Table{Store: trail.Store},
		rollouts:  rollouts,
		log:       log,
		publicURL: publicURL,
		client: &http.Client{
			Timeout:       deliveryPatience,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		received: counter("muster_webhooks_received_total", "Requests to launch a template by its webhook.", "launched",
			"ignored", "refused"),
		deliveries: counter("muster_webhook_deliveries_total", "Attempts to deliver an outgoing webhook.", "delivered",
			"failed"),
		abandoned: promauto.With(registerer).NewCounter(prometheus.CounterOpts{
			Name: "muster_webhooks_abandoned_total", Help: "Outgoing webhooks whose last attempt has failed.",
		}),
		largePushes: make(chan struct{}, mostLargePushes),
	}
	promauto.With(registerer).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "muster_notifications_failing", Help: "Notifications of templates whose latest attempt has failed.",
	}, s.countFailing)
	rollouts.Templates = s
	river.AddWorker(rollouts.Workers, river.WorkFunc(s.runSchedule))
	river.AddWorker(rollouts.Workers, river.WorkFunc(s.deliver))
	return s, s.secrets.Check(ctx)
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// ListDefinitions implements the gRPC service.
func (s *Service) ListDefinitions(
	ctx context.Context, request *apiv1.ListDefinitionsRequest,
) (*apiv1.ListDefinitionsResponse, error) {
	if kind := request.GetKind(); kind != "" || request.GetName() != "" {
		if err := checkKind(kind); err != nil {
			return nil, err
		}
	}
	found, err := load(ctx, s.store.Reader, request.GetKind(), request.GetName())
	if err != nil {
		return nil, err
	}
	ofTeams, err := loadOfTeams(ctx, s.store.Reader, request.GetKind(), request.GetName())
	if err != nil {
		return nil, err
	}
	if err := s.addFailures(ctx, found.GetTemplates()); err != nil {
		return nil, err
	}
	response := &apiv1.ListDefinitionsResponse{Definitions: found, OfTeams: ofTeams}
	caller := authz.CallerOf(ctx)
	for _, t := range found.GetTemplates() {
		if mayLaunch(caller, t) {
			response.Launchable = append(response.Launchable, t.GetName())
		}
		for _, n := range t.GetNotifications() {
			// The path of a chat service's webhook is as good as a password.
			if !caller.Role.Includes(authz.Admin) {
				n.Url = originOf(n.GetUrl()) + hiddenPath
			}
		}
	}
	return response, s.addScheduleStates(ctx, found.GetTemplates())
}

// hiddenPath stands for the path of a URL that only admins may see.
const hiddenPath = "/…"

func originOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}

func mayLaunch(caller authz.Caller, t *apiv1.Template) bool {
	named := func(launcher string) bool {
		return launcher == caller.Name || launcher == "token:"+caller.Name ||
			slices.ContainsFunc(caller.Groups, func(group string) bool { return launcher == "group:"+group })
	}
	return caller.Role == authz.Admin ||
		caller.Role == authz.Operator && (len(t.GetLaunchers()) == 0 || slices.ContainsFunc(t.GetLaunchers(), named))
}

// RotateKey implements the gRPC service.
func (s *Service) RotateKey(ctx context.Context, _ *apiv1.RotateKeyRequest) (*apiv1.RotateKeyResponse, error) {
	response := &apiv1.RotateKeyResponse{}
	return response, s.secrets.Rotate(ctx, func(tx *sql.Tx, count int) error {
		response.Secrets = uint32(count)
		return s.trail.Record(ctx, tx, "key.rotate", "secrets", fmt.Sprintf("%d encrypted anew", count))
	})
}
