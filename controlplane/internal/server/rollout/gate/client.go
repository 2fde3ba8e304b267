package gate

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	prometheus "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/config"
	"github.com/prometheus/common/model"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate/promql"
)

const queryPatience = 20 * time.Second

// Sampler queries one Prometheus.
type Sampler struct {
	api   prometheus.API
	rules *ruleCache
	// hidden are the hosts whose series no query reads.
	hidden []string
}

// Hiding returns a sampler that reads no series of these hosts.
func (s *Sampler) Hiding(hosts []string) *Sampler {
	return &Sampler{api: s.api, rules: s.rules, hidden: hosts}
}

// NewSampler takes the URL of a Prometheus, with a user and a password in it if it needs them. A file, unless it is
// "", holds Prometheus's usual configuration of an HTTP client.
func NewSampler(address, configFile string) (*Sampler, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, fmt.Errorf("the address of Prometheus must be a URL, such as %s", "http://127.0.0.1:9090")
	}
	settings := api.Config{Address: address}
	if configFile != "" {
		loaded, _, err := config.LoadHTTPConfigFile(configFile)
		if err == nil {
			settings.Client, err = config.NewClientFromConfig(*loaded, "gates")
		}
		if err != nil {
			return nil, fmt.Errorf("the HTTP configuration for Prometheus in %s: %w", configFile, err)
		}
	}
	client, err := api.NewClient(settings)
	return &Sampler{api: prometheus.NewAPI(client), rules: &ruleCache{}}, err
}

// whole turns the warnings of an answer into an error: Thanos and Mimir warn when a store is down.
func whole(warnings prometheus.Warnings, err error) error {
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		// Some releases of Prometheus put their hints about style among the warnings.
		if !strings.HasPrefix(warning, "PromQL info:") {
			return fmt.Errorf("the answer may be partial: %s", warning)
		}
	}
	return nil
}

// ask evaluates a query at an instant of Prometheus's clock, or now if that is zero.
func (s *Sampler) ask(ctx context.Context, query string, at time.Time) (model.Value, error) {
	query, err := promql.Hide(query, s.hidden)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	answer, warnings, _, err := s.api.Query(ctx, query, at)
	return answer, whole(warnings, err)
}

func (s *Sampler) vector(ctx context.Context, query string, at time.Time) (model.Vector, error) {
	answer, err := s.ask(ctx, query, at)
	if err != nil {
		return nil, err
	}
	switch answer := answer.(type) {
	case model.Vector:
		return answer, nil
	case *model.Scalar:
		return model.Vector{{Value: answer.Value, Timestamp: answer.Timestamp}}, nil
	}
	return nil, errors.New("the query must give an instant vector or a scalar")
}

func (s *Sampler) matrix(ctx context.Context, query string, span prometheus.Range) (model.Matrix, error) {
	query, err := promql.Hide(query, s.hidden)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, queryPatience)
	defer cancel()
	answer, warnings, _, err := s.api.QueryRange(ctx, query, span)
	series, _ := answer.(model.Matrix)
	return series, whole(warnings, err)
}

// clock relates our time to that of Prometheus, which stamps the samples and may be set differently.
type clock struct {
	// now is what Prometheus's clock read at some instant between asked and answered.
	now, asked, answered time.Time
}

func (s *Sampler) readClock(ctx context.Context) (clock, error) {
	c := clock{asked: time.Now()}
	answer, err := s.vector(ctx, "time()", time.Time{})
	c.answered = time.Now()
	c.now = c.answered
	if len(answer) > 0 {
		c.now = answer[0].Timestamp.Time()
	}
	return c, err
}

// since is the least time that can have passed from t to now.
func (c clock) since(t time.Time) time.Duration { return c.asked.Sub(t) }

// notAfter is an instant of Prometheus's clock that is just before t, or t itself.
func (c clock) notAfter(t time.Time) time.Time { return c.now.Add(-c.answered.Sub(t)) }
