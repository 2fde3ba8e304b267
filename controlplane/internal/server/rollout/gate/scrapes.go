package gate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

const (
	// usualScrapeInterval is Prometheus's default, and stands in while the real one is unknown.
	usualScrapeInterval = time.Minute
	// slack allows for a slow scrape, for remote writing, and for a service that is still starting.
	slack = 5 * time.Second
	// mostMeasured is how many hosts' raw samples are read, to find the interval.
	mostMeasured = 3
)

func (in *evaluation) interval() time.Duration { return cmp.Or(in.scrapeInterval, usualScrapeInterval) }

// longestGap is how long a live series may go without a sample. It lets one scrape fail, as at a restart.
func (in *evaluation) longestGap() time.Duration { return 2*in.interval() + slack }

// longestWait is how long after a change its hosts may take to report.
func (in *evaluation) longestWait() time.Duration {
	patience := in.longestGap()
	for _, selector := range in.query.Selectors {
		needed := in.longestGap() + selector.Offset
		if selector.NeedsTwo {
			needed += in.interval()
		}
		patience = max(patience, needed)
	}
	return patience
}

// measureScrapes finds the scrape interval. It looks again at hosts that seem silent, since theirs may be longer.
func (in *evaluation) measureScrapes(ctx context.Context, found evidence) error {
	subjects := found.silent(in.longestGap())
	if len(subjects) == 0 && in.scrapeInterval > 0 {
		return nil
	}
	if len(subjects) == 0 {
		subjects = slices.Clone(found.witnesses)
	}
	slices.SortFunc(subjects, func(a, b evidenceSource) int {
		return cmp.Or(cmp.Compare(b.age, a.age), cmp.Compare(a.name, b.name))
	})
	for _, subject := range subjects[:min(len(subjects), mostMeasured)] {
		own := subject.selector.Like(subject.labels).Text(in.change.Hosts)
		target := subject.selector.Up().Like(subject.labels).Text(in.change.Hosts)
		if err := in.measureFirst(ctx, own, target); err != nil {
			return err
		}
	}
	if in.scrapeInterval > 0 {
		return nil
	}
	// The hosts have too few samples yet. They will most likely be scraped as often as other targets are.
	return in.measureFirst(ctx, "up")
}

// measureFirst takes the interval from the first selector that has a series with two samples.
func (in *evaluation) measureFirst(ctx context.Context, selectors ...string) error {
	for _, selector := range selectors {
		answer, err := in.sampler.ask(ctx, selector+"[5m]", in.clock.now)
		if err != nil {
			return err
		}
		matrix, isRaw := answer.(model.Matrix)
		if !isRaw {
			// What serves no raw samples has no scrapes to wait for.
			in.scrapeInterval = max(in.scrapeInterval, time.Millisecond)
			return nil
		}
		var longest time.Duration
		for _, series := range matrix {
			longest = max(longest, spacing(series))
		}
		if longest > 0 {
			in.scrapeInterval = max(in.scrapeInterval, longest)
			return nil
		}
	}
	return nil
}

// spacing is the usual time between the samples of a series, or 0 if it has only one.
func spacing(series *model.SampleStream) time.Duration {
	var gaps []time.Duration
	for i := 1; i < len(series.Values); i++ {
		gaps = append(gaps, series.Values[i].Timestamp.Sub(series.Values[i-1].Timestamp))
	}
	for i := 1; i < len(series.Histograms); i++ {
		gaps = append(gaps, series.Histograms[i].Timestamp.Sub(series.Histograms[i-1].Timestamp))
	}
	if len(gaps) == 0 {
		return 0
	}
	slices.Sort(gaps)
	return gaps[(len(gaps)-1)/2]
}
