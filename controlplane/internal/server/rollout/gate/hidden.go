package gate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// This file finds what a query that holds may still hide.

// unwatched returns the hosts for which nothing vouches, if no host of the wave has a series. The query's value then
// comes from elsewhere, as from `or vector(0)`. That is believed of a host whose targets are all up, since a count of
// errors may well have no series before the first error.
func (in *evaluation) unwatched(ctx context.Context, found evidence) ([]string, error) {
	wave := in.change.Hosts.Wave
	named := slices.IndexFunc(in.query.Selectors, func(s promql.Selector) bool { return s.Scope != promql.Unnamed })
	if named < 0 || len(without(wave, found.hosts())) < len(wave) {
		return nil, nil
	}
	selector := in.query.Selectors[named].Targets()
	query := fmt.Sprintf("%[1]s * (time() - timestamp(%[1]s) < bool %[2]f)",
		selector.Text(promql.Only(wave)), in.elapsed.Seconds())
	targets, err := in.sampler.vector(ctx, query, in.clock.now)
	if err != nil {
		return nil, err
	}
	owner := selector.Owner(wave)
	up := map[string]bool{}
	for _, target := range targets {
		host := owner(target.Metric)
		others, known := up[host]
		up[host] = target.Value == 1 && (others || !known)
	}
	return without(wave, up), nil
}

// hiddenNaNs returns a value for each host whose NaN an aggregate has passed over.
func (in *evaluation) hiddenNaNs(ctx context.Context) (values []*apiv1.GateValue, err error) {
	var all model.Vector
	for _, query := range in.query.HiddenNaNs(in.change.Hosts, in.limit) {
		series, err := in.sampler.vector(ctx, query, in.clock.now)
		if err != nil {
			return nil, err
		}
		all = append(all, series...)
	}
	if len(all) == 0 {
		return nil, nil
	}
	labels := map[string]bool{}
	for _, selector := range in.query.Selectors {
		owner := selector.Owner(in.change.Hosts.In(selector.Scope))
		for _, one := range all {
			if math.IsNaN(float64(one.Value)) && owner(one.Metric) != "" {
				labels[one.Metric.String()] = true
			}
		}
	}
	for text := range labels {
		values = append(values, &apiv1.GateValue{Labels: text, Value: math.NaN()})
	}
	return values, nil
}
