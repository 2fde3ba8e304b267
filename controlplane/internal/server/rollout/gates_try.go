package rollout

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// tryPatience bounds how long a Prometheus that hangs can hold up a start.
const tryPatience = 10 * time.Second

// tryGates runs every gate over the hosts that the plays are expected to have. A refusal must stop the rollout.
func (d *driver) tryGates(
	ctx context.Context, policy *apiv1.RolloutPolicy, plan *workerv1.PlanRequest,
) (warnings []string, refusal error) {
	if len(policy.GetGates()) == 0 || d.sampler == nil {
		return nil, nil
	}
	var names, masks []string
	listed := setOf(plan.GetUngated())
	for _, play := range plan.GetPlays() {
		for _, host := range play.GetHosts() {
			if play.GetWhole() || listed[host.GetName()] {
				continue
			}
			listed[host.GetName()] = true
			names = append(names, host.GetName())
			if host.GetShown() != "" {
				masks = append(masks, host.GetName(), host.GetShown())
			}
		}
	}
	provisional := slices.ContainsFunc(plan.GetPlays(), (*workerv1.Play).GetProvisional)
	if len(names) == 0 && policy.GetGateHosts() != "" && !provisional {
		return nil, fmt.Errorf("--gate-hosts %s matches no host that the plays change", policy.GetGateHosts())
	}

	sampler, err := d.teamsSampler(ctx)
	if err != nil {
		return []string{"the gates could not be tried: " + err.Error()}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, tryPatience)
	defer cancel()
	warnings = make([]string, len(policy.GetGates()))
	refusals := make([]error, len(policy.GetGates()))
	var trials sync.WaitGroup
	for i, condition := range policy.GetGates() {
		trials.Go(func() {
			warnings[i], refusals[i] = sampler.Try(ctx, condition, names)
			warnings[i] = strings.NewReplacer(masks...).Replace(warnings[i])
		})
	}
	trials.Wait()
	return slices.DeleteFunc(warnings, func(warning string) bool { return warning == "" }), cmp.Or(refusals...)
}

func (d *driver) warnOfGates(ctx context.Context, tx *sql.Tx, r progress, warnings []string) error {
	r.GateWarnings = warnings
	for _, warning := range warnings {
		entry := ownEvent{Event: "message", Level: "warning", Text: warning}.entry("[WARNING]: " + warning)
		if err := d.appendLog(ctx, tx, d.id, r.CurrentWave, entry); err != nil {
			return err
		}
	}
	return nil
}
