package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// What a policy means by a setting that it leaves out.
const (
	DefaultGrace        = 2 * time.Minute
	DefaultGateInterval = 30 * time.Second
	DefaultGateErrors   = 3
)

const (
	mostWaves        = 1000
	mostGates        = 20
	shortestInterval = 100 * time.Millisecond
	longestWait      = 30 * 24 * time.Hour
)

// share is a number of hosts, or a percentage of them.
type share struct {
	number     float64
	percentage bool
}

func parseShare(text string) (share, bool) {
	digits, percentage := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	fits := percentage && number <= 100 || !percentage && number <= math.MaxInt32 && number == math.Trunc(number)
	return share{number, percentage}, err == nil && number >= 0 && fits
}

func (s share) of(total int) int {
	if s.percentage {
		return int(s.number * float64(total) / 100)
	}
	return int(s.number)
}

// completePolicy checks a policy, and returns it with its defaults spelled out.
func completePolicy(given *apiv1.RolloutPolicy) (*apiv1.RolloutPolicy, error) {
	p := &apiv1.RolloutPolicy{MaxFailures: "0"}
	if proto.Merge(p, given); len(p.GetWaves()) == 0 {
		p.Waves = []string{"100%"}
	}
	p.Grace = cmp.Or(p.GetGrace(), durationpb.New(DefaultGrace))
	p.GateInterval = cmp.Or(p.GetGateInterval(), durationpb.New(DefaultGateInterval))
	p.GateErrorLimit = cmp.Or(p.GateErrorLimit, proto.Uint32(DefaultGateErrors))
	for i, size := range p.GetWaves() {
		if parsed, ok := parseShare(size); !ok || parsed.number == 0 {
			return nil, fmt.Errorf("a wave is a number of hosts or a percentage, as in 1,5%%,25%%,100%%, and not %q", size)
		}
		p.Waves[i] = strings.TrimSpace(size)
	}
	if _, ok := parseShare(p.GetMaxFailures()); !ok {
		return nil, fmt.Errorf("the failure budget is a number of hosts or a percentage, and not %q", p.GetMaxFailures())
	}
	for _, wait := range []*durationpb.Duration{p.GetSoak(), p.GetGrace(), p.GetGateDelay(), p.GetGateInterval()} {
		if d := wait.AsDuration(); d < 0 || d > longestWait {
			return nil, fmt.Errorf("a soak, a grace period, a delay or an interval lasts from 0 to %s, and not %s", longestWait, d)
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

func checkGates(p *apiv1.RolloutPolicy) error {
	switch {
	case len(p.GetGates()) == 0:
		return nil
	case len(p.GetGates()) > mostGates:
		return fmt.Errorf("a rollout may have at most %d gates", mostGates)
	case p.GetGateInterval().AsDuration() < shortestInterval:
		return fmt.Errorf("gates cannot be sampled more often than every %s", shortestInterval)
	case p.GetGateDelay().AsDuration() > p.GetSoak().AsDuration():
		return errors.New("the gates' delay is longer than the soak; lengthen --soak")
	case p.GetGateFailureLimit() >= samplesNeeded(p):
		return fmt.Errorf("the soak has %d samples and %d may fail, so no gate could ever fail; lengthen --soak", samplesNeeded(p), p.GetGateFailureLimit())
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

// divide sizes waves as Ansible's serial sizes batches.
func divide(p *apiv1.RolloutPolicy, hosts int) (waves []*apiv1.Wave, err error) {
	for left := hosts; left > 0; {
		if len(waves) == mostWaves {
			return nil, fmt.Errorf("%d hosts would take more than the limit of %d waves; make the last wave larger", hosts, mostWaves)
		}
		size, _ := parseShare(p.GetWaves()[min(len(waves), len(p.GetWaves())-1)])
		count := min(left, max(1, size.of(hosts)))
		waves, left = append(waves, &apiv1.Wave{State: apiv1.WaveState_WAVE_STATE_PENDING, Hosts: uint32(count)}), left-count
	}
	return waves, nil
}
