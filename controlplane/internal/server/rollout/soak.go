package rollout

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/musterfleet/muster/controlplane/internal/server/store"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// soak takes the next round of samples, passes the wave, or waits.
func (d *driver) soak(ctx context.Context, r progress, changed <-chan struct{}) error {
	wave := r.wave()
	due, sampling := wave.GetSoakUntil(), slices.ContainsFunc(wave.GetGates(), r.lacksSamples)
	if sampling {
		due = wave.GetNextSample()
	}
	if wait := time.Until(due.AsTime()); wait > 0 {
		return await(ctx, changed, wait)
	}
	var samples []*apiv1.GateSample
	if sampling {
		var err error
		if samples, err = d.sample(ctx, r); err != nil {
			return err
		}
	}
	return d.advance(ctx, func(tx *sql.Tx, r progress) error {
		if r.Paused || r.Cancelled {
			return nil
		} else if !sampling {
			r.pass()
			return nil
		}
		for _, sample := range samples {
			encoded, err := proto.Marshal(sample)
			if err != nil {
				return err
			}
			if _, err := tx.ExecContext(ctx, `INSERT INTO gate_samples (rollout_id, wave, at, sample) VALUES ($1, $2, $3, $4)`,
				d.id, sample.GetWave(), store.At(sample.GetTime().AsTime()), encoded); err != nil {
				return err
			}
			if err := d.appendLog(ctx, tx, d.id, r.CurrentWave, sampleEntry(r.Policy, sample)); err != nil {
				return err
			}
		}
		r.sampled(samples)
		return nil
	})
}

// sample asks about the hosts that the rollout has sent a call. The others could only water down a bad figure.
func (d *driver) sample(ctx context.Context, r progress) (samples []*apiv1.GateSample, err error) {
	inWave, inAll := d.roster.Load().called(r)
	for i, condition := range r.Policy.GetGates() {
		if !r.lacksSamples(r.wave().GetGates()[i]) {
			continue
		}
		sample := &apiv1.GateSample{Time: timestamppb.Now(), Error: errNoPrometheus.Error()}
		if d.sampler != nil {
			sample = d.sampler.Sample(ctx, condition, inWave, inAll)
		}
		sample.Wave, sample.Gate = r.CurrentWave, uint32(i)
		samples = append(samples, sample)
		d.metrics.countSample(sample)
	}
	return samples, context.Cause(ctx)
}
