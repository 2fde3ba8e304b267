package gate

import (
	"context"
	"sync"
	"time"

	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
)

const (
	rulesLifetime = 30 * time.Second
	rulesPatience = 5 * time.Second
)

// ruleCache holds the recording rules of Prometheus. The list can be long, and seldom changes.
type ruleCache struct {
	lock     sync.Mutex
	byMetric map[string][]promql.Rule
	read     time.Time
}

// parse reads a query together with the recording rules that it rests on.
func (s *Sampler) parse(ctx context.Context, text string) (*promql.Query, error) {
	query, err := promql.Parse(text)
	if err != nil {
		return nil, err
	}
	query.Follow(s.recordingRules(ctx))
	return query, nil
}

// recordingRules returns those that it last knew if there is no answer: not every server that speaks PromQL has rules.
func (s *Sampler) recordingRules(ctx context.Context) map[string][]promql.Rule {
	s.rules.lock.Lock()
	defer s.rules.lock.Unlock()
	if time.Since(s.rules.read) < rulesLifetime {
		return s.rules.byMetric
	}
	ctx, cancel := context.WithTimeout(ctx, rulesPatience)
	defer cancel()
	answer, err := s.api.Rules(ctx, nil)
	if err != nil {
		return s.rules.byMetric
	}
	byMetric := map[string][]promql.Rule{}
	for _, group := range answer.Groups {
		interval := time.Duration(group.Interval * float64(time.Second))
		for _, rule := range group.Rules {
			if rule, ok := rule.(prometheus.RecordingRule); ok {
				byMetric[rule.Name] = append(byMetric[rule.Name], promql.Rule{Query: rule.Query, Interval: interval})
			}
		}
	}
	s.rules.byMetric = byMetric
	s.rules.read = time.Now()
	return byMetric
}
