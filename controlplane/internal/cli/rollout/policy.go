package rollout

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"
	"github.com/musterfleet/muster/controlplane/internal/cli/remote"
	"github.com/musterfleet/muster/controlplane/internal/cli/run"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/gate"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// The headings of help that `muster node upgrade` adds to as well.
const (
	StartGroup = "Starting"
	WavesGroup = "Waves"
)

// PolicyFlags say how fast a change spreads, and what stops it. A flag is bound straight to its field of Policy where
// the types allow, and is otherwise converted in Read.
type PolicyFlags struct {
	Policy                               apiv1.RolloutPolicy
	soak, grace, delay, interval         remote.Span
	gates, comparisons                   []string
	gateErrors                           uint32
	taskTimeout, waveTimeout, stallAfter remote.Span
	approve, approveByOther              bool
	onFailure                            string
}

// Bind defines the flags.
func (f *PolicyFlags) Bind(flags *pflag.FlagSet) {
	command.GroupFlags(flags, WavesGroup, f.bindWaves)
	command.GroupFlags(flags, "When a wave may begin", f.bindPacing)
	command.GroupFlags(flags, "Failures", f.bindFailures)
	command.GroupFlags(flags, "Gates, which judge each wave from Prometheus", f.bindGates)
	command.GroupFlags(flags, "Time limits", f.bindTimeLimits)
	command.GroupFlags(flags, run.HostsGroup, f.bindHosts)
}

func (f *PolicyFlags) bindWaves(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.Policy.Waves, "waves", nil,
		"the `SIZES` of each play's waves, such as 1,5%,25%,100%; the last repeats (default one wave)")
	flags.StringVar(&f.Policy.Spread, "spread", "",
		"draw each wave evenly from the values of this `LABEL`, a node's label or a host's variable")
	flags.StringVar(&f.Policy.By, "by", "",
		"finish the hosts with one value of this `LABEL` before those with the next")
	flags.StringArrayVar(&f.Policy.MaxPer, "max-per", nil,
		"let at most N hosts with one value of a label work at once, as `LABEL=N`; may be repeated")
}

func (f *PolicyFlags) bindPacing(flags *pflag.FlagSet) {
	flags.Var(&f.soak, "soak", "how long to wait after each wave, while its gates are judged")
	flags.BoolVar(&f.approve, "approve", false, "wait for approval before each wave after the first")
	flags.BoolVar(&f.approveByOther, "approve-by-other", false, "the same, and by somebody other than you")
	flags.StringArrayVar(&f.Policy.Windows, "window", nil,
		"begin waves only at these `TIMES`, such as 'Mon-Fri 09:00-17:00 Europe/Oslo'; may be repeated")
	flags.BoolVar(&f.Policy.Supersede, "supersede", false,
		"cancel the older rollouts that share hosts with this one, instead of waiting for them")
}

func (f *PolicyFlags) bindFailures(flags *pflag.FlagSet) {
	flags.StringVar(&f.Policy.MaxFailures, "max-failures", "0",
		"how many hosts may fail, as a `NUMBER` or a percentage")
	flags.StringVar(&f.onFailure, "on-failure", "",
		"the `REACTION` to a failed gate or too many failed hosts: pause, rollback or stop "+
			"(default rollback, given --rollback)")
	flags.StringVar(&f.Policy.RollbackPlaybook, "rollback", "",
		"the `PLAYBOOK` that undoes the change on the hosts already touched")
}

func (f *PolicyFlags) bindGates(flags *pflag.FlagSet) {
	f.interval = remote.Span(rollout.DefaultGateInterval)
	flags.StringArrayVar(&f.gates, "gate", nil,
		"a PromQL `CONDITION` that must hold through each soak; {{ hosts }} matches the wave's hosts")
	flags.StringArrayVar(&f.comparisons, "compare", nil,
		"a PromQL `QUERY` on which each wave must be no worse than the unchanged hosts; "+
			"it may end as in 'must not rise by 25%'")
	flags.StringVar(&f.Policy.GateHosts, "gate-hosts", "", "a `PATTERN` of the hosts that gates judge (default all)")
	flags.Var(&f.delay, "gate-delay",
		"how long into the soak the first sample is taken (default once the data are from after the wave)")
	flags.Var(&f.interval, "gate-interval", "the time between samples")
	flags.Uint32Var(&f.Policy.GateFailureLimit, "gate-failures", 0, "let `N` samples of a gate fail in one soak")
	flags.Uint32Var(&f.gateErrors, "gate-errors", rollout.DefaultGateErrors,
		"pause when more than `N` queries in a row get no answer")
}

func (f *PolicyFlags) bindTimeLimits(flags *pflag.FlagSet) {
	f.stallAfter = remote.Span(rollout.DefaultStallAfter)
	f.grace = remote.Span(rollout.DefaultGrace)
	flags.Var(&f.taskTimeout, "task-timeout",
		"fail a task that runs longer on a host, unless it has a timeout of its own")
	flags.Var(&f.waveTimeout, "wave-timeout", "stop a wave whose tasks take longer, not counting pauses and prompts")
	flags.Var(&f.stallAfter, "stall-after", "report a stall when a task runs longer on a host")
	flags.Var(&f.grace, "grace", "how long to wait for an enrolled node that is not connected")
}

func (f *PolicyFlags) bindHosts(flags *pflag.FlagSet) {
	flags.StringVar(&f.Policy.Delegates, "delegates", "",
		"a `PATTERN` of further enrolled nodes that tasks may be delegated to")
}

// Read returns the policy, once the flags have been parsed.
func (f *PolicyFlags) Read() (*apiv1.RolloutPolicy, error) {
	p := &f.Policy
	p.Soak = f.soak.Proto()
	p.Grace = f.grace.Proto()
	p.GateDelay = f.delay.Proto()
	p.GateInterval = f.interval.Proto()
	p.GateErrorLimit = &f.gateErrors
	p.TaskTimeout = f.taskTimeout.Proto()
	p.WaveTimeout = f.waveTimeout.Proto()
	p.StallAfter = f.stallAfter.Proto()
	if f.approveByOther {
		p.Approval = apiv1.Approval_APPROVAL_OTHER
	} else if f.approve {
		p.Approval = apiv1.Approval_APPROVAL_ANYONE
	}
	p.OnFailure = apiv1.Reaction(apiv1.Reaction_value["REACTION_"+strings.ToUpper(f.onFailure)])
	if p.OnFailure == 0 && f.onFailure != "" {
		return nil, command.Exit(command.ExitUsage,
			fmt.Errorf("--on-failure must be pause, rollback or stop, not %q", f.onFailure))
	}
	for _, text := range f.gates {
		condition, err := gate.Parse(text)
		if err != nil {
			return nil, command.Exit(command.ExitUsage, err)
		}
		p.Gates = append(p.Gates, condition)
	}
	for _, text := range f.comparisons {
		comparison, err := gate.ParseComparison(text)
		if err != nil {
			return nil, command.Exit(command.ExitUsage, err)
		}
		p.Gates = append(p.Gates, comparison)
	}
	return p, nil
}
