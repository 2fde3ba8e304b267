package gate

import (
	"context"
	"errors"
	"fmt"
	"time"

	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// Try runs a gate before anything has changed. The error says that Prometheus refuses the query. All else is only
// worth a warning: a first release brings the series with it, and Prometheus may be back in time.
func (s *Sampler) Try(ctx context.Context, gate *apiv1.Gate, hosts []string) (warning string, err error) {
	query, err := s.parse(ctx, gate.GetQuery())
	if err != nil {
		return "", fmt.Errorf("the gate %s: %w", Describe(gate), err)
	}
	warning, err = s.try(ctx, query, hosts)
	var refusal *prometheus.Error
	switch {
	case errors.As(err, &refusal) && refusal.Type == prometheus.ErrBadData:
		return "", fmt.Errorf("the gate %s is refused by Prometheus: %s", Describe(gate), errorText(err))
	case err != nil:
		warning = "could not be tried: " + errorText(err)
	case warning == "":
		return "", nil
	}
	return fmt.Sprintf("the gate %s %s", Describe(gate), warning), nil
}

func (s *Sampler) try(ctx context.Context, query *promql.Query, hosts []string) (warning string, err error) {
	values, err := s.vector(ctx, query.Render(promql.Only(hosts), 0), time.Time{})
	if err != nil {
		return "", err
	}
	seen := map[string]bool{}
	for _, selector := range query.Selectors {
		present, err := s.vector(ctx, presenceQuery(selector, promql.Only(hosts)), time.Time{})
		if err != nil {
			return "", err
		}
		owner := selector.Owner(hosts)
		for _, series := range present {
			seen[owner(series.Metric)] = true
		}
	}
	unseen := without(hosts, seen)
	switch {
	case len(unseen) > 0:
		const text = "cannot see %d of %d hosts, which have no series: %s; --gate-hosts leaves hosts out"
		return fmt.Sprintf(text, len(unseen), len(hosts), list(unseen, len(unseen))), nil
	case len(values) == 0:
		return "gives no value now, and would fail without one", nil
	}
	return "", nil
}
