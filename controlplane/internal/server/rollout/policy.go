package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/placement"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/window"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// What a policy means by a setting that it leaves out.
const (
	DefaultGrace        = 2 * time.Minute
	DefaultGateInterval = 30 * time.Second
	DefaultGateErrors   = 3
	DefaultStallAfter   = 15 * time.Minute
)

const (
	mostWindows      = 20
	mostGates        = 20
	shortestInterval = 100 * time.Millisecond
	longestWait      = 30 * 24 * time.Hour
)

// completePolicy checks a policy, and returns it with its defaults spelled out.
func completePolicy(given *apiv1.RolloutPolicy) (*apiv1.RolloutPolicy, error) {
	p := &apiv1.RolloutPolicy{MaxFailures: "0"}
	proto.Merge(p, given)
	if len(p.GetWaves()) == 0 {
		p.Waves = []string{"100%"}
	}
	p.Grace = cmp.Or(p.GetGrace(), durationpb.New(DefaultGrace))
	p.GateInterval = cmp.Or(p.GetGateInterval(), durationpb.New(DefaultGateInterval))
	p.GateErrorLimit = cmp.Or(p.GateErrorLimit, proto.Uint32(DefaultGateErrors))
	p.StallAfter = cmp.Or(p.GetStallAfter(), durationpb.New(DefaultStallAfter))
	if _, err := placement.Parse(p); err != nil {
		return nil, err
	}
	for i, size := range p.GetWaves() {
		p.Waves[i] = strings.TrimSpace(size)
	}
	if _, err := parseWindows(p); err != nil {
		return nil, err
	}
	if err := checkTimeouts(p); err != nil {
		return nil, err
	}
	if _, ok := placement.ParseShare(p.GetMaxFailures()); !ok {
		return nil, fmt.Errorf("the failure budget is a number of hosts or a percentage, and not %q",
			p.GetMaxFailures())
	}
	for _, wait := range []*durationpb.Duration{p.GetSoak(), p.GetGrace(), p.GetGateDelay(), p.GetGateInterval()} {
		if d := wait.AsDuration(); d < 0 || d > longestWait {
			return nil, fmt.Errorf("a soak, a grace period, a delay or an interval lasts from 0 to %s, and not %s",
				longestWait, d)
		}
	}
	switch rollback := p.GetRollbackPlaybook(); {
	case apiv1.Reaction_name[int32(p.GetOnFailure())] == "" || apiv1.Approval_name[int32(p.GetApproval())] == "":
		return nil, errors.New("the policy asks for a reaction or an approval that this server does not know")
	case rollback == "" && p.GetOnFailure() == apiv1.Reaction_REACTION_ROLLBACK:
		return nil, errors.New("rolling back needs a playbook; name one with --rollback")
	case rollback != "" && !filepath.IsLocal(rollback):
		return nil, fmt.Errorf("the rollback playbook %s lies outside the project", rollback)
	}
	return p, checkGates(p)
}

func parseWindows(p *apiv1.RolloutPolicy) (windows []window.Window, err error) {
	if len(p.GetWindows()) > mostWindows {
		return nil, fmt.Errorf("a rollout may have at most %d windows", mostWindows)
	}
	for _, text := range p.GetWindows() {
		parsed, err := window.Parse(text)
		if err != nil {
			return nil, err
		}
		windows = append(windows, parsed)
	}
	return windows, nil
}

func checkTimeouts(p *apiv1.RolloutPolicy) error {
	for _, limit := range []*durationpb.Duration{p.GetTaskTimeout(), p.GetWaveTimeout()} {
		if d := limit.AsDuration(); d < 0 || d > longestWait {
			return fmt.Errorf("a timeout is at most %s, or 0 for none, and not %s", longestWait, d)
		}
	}
	if d := p.GetStallAfter().AsDuration(); d < time.Second || d > longestWait {
		return fmt.Errorf("a task counts as stalled after 1s to %s, and not %s", longestWait, d)
	}
	return nil
}

func checkGates(p *apiv1.RolloutPolicy) error {
	switch {
	case len(p.GetGates()) == 0 && p.GetGateHosts() != "":
		return errors.New("--gate-hosts confines gates, and there is none; add --gate or --compare")
	case len(p.GetGates()) == 0:
		return nil
	case len(p.GetGates()) > mostGates:
		return fmt.Errorf("a rollout may have at most %d gates", mostGates)
	case p.GetGateInterval().AsDuration() < shortestInterval:
		return fmt.Errorf("gates cannot be sampled more often than every %s", shortestInterval)
	case p.GetGateDelay().AsDuration() > p.GetSoak().AsDuration():
		return errors.New("the gates' delay is longer than the soak; lengthen --soak")
	case p.GetGateFailureLimit() >= samplesNeeded(p):
		return fmt.Errorf("the soak has %d samples and %d may fail, so no gate could ever fail; lengthen --soak",
			samplesNeeded(p), p.GetGateFailureLimit())
	}
	for _, condition := range p.GetGates() {
		if err := gate.Check(condition); err != nil {
			return err
		}
	}
	return nil
}

// samplesNeeded is how many answers each gate must give in one soak. Counting
// them keeps time in which nobody watched from passing for a healthy soak.
func samplesNeeded(p *apiv1.RolloutPolicy) uint32 {
	return 1 + uint32((p.GetSoak().AsDuration()-p.GetGateDelay().AsDuration())/p.GetGateInterval().AsDuration())
}
