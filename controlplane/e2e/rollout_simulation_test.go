package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

var (
	simulationSeed     = flag.Uint64("simulation.seed", 1, "the seed of the simulation of rollouts")
	simulationRollouts = flag.Int("simulation.rollouts", fewerIfRacing(100, 40), "how many rollouts the simulation runs")
)

var simulatedNodes = []string{"n1", "n2", "n3", "n4", "n5"}

// Each host keeps a history of what ran on it. A file such as late-7-n2 makes a step of that release fail there.
var simulatedProject = map[string]string{
	"site.yml": webPlay + `
    - fail:
      when: ('$OUT/early-' ~ release ~ '-' ~ inventory_hostname) is exists
    - shell: |
        echo begin {{ release }} >> $OUT/{{ inventory_hostname }}
        [ ! -e $OUT/late-{{ release }}-{{ inventory_hostname }} ] || exit 1
        sleep 0.0{{ release | int % 6 }}
        echo done {{ release }} >> $OUT/{{ inventory_hostname }}
`,
	"undo.yml": webPlay + `
    - shell: "[ ! -e $OUT/stuck-{{ release }}-{{ inventory_hostname }} ] && echo undo {{ release }} >> $OUT/{{ inventory_hostname }}"
`,
}

// simulatedRelease is one start, with its retries.
type simulatedRelease struct {
	number   int
	hosts    []string
	policy   *apiv1.RolloutPolicy
	attempts []string
	// approved is set once anybody has approved a wave of it, and interrupted once a task of it may have been cut
	// short.
	approved, interrupted bool
	// settled is set once it has ended, and will not be retried.
	settled bool
}

func (r *simulatedRelease) latest() string { return r.attempts[len(r.attempts)-1] }

type simulation struct {
	*rolloutFleet
	random  *rand.Rand
	project string
	// releases are those of the current episode, which overlap.
	releases    []*simulatedRelease
	lastRelease int
	held        string
	counts      map[string]int
}

// TestEveryFinalStateIsTrueOfTheNodes runs a real server and real executors. The seed
// chooses what is done to them, though the machine's timing decides where each blow lands.
func TestEveryFinalStateIsTrueOfTheNodes(t *testing.T) {
	t.Parallel()
	s := &simulation{
		rolloutFleet: newRolloutFleet(t, strings.Join(simulatedNodes, " "), simulatedProject),
		random:       rand.New(rand.NewPCG(*simulationSeed, 0)), counts: map[string]int{},
	}
	s.project = s.get(s.succeed("site.yml", "-e", "release=0")).GetProjectId()
	for s.counts["rollouts"] < *simulationRollouts && !t.Failed() {
		s.episode()
	}
	t.Log(s.counts)
}

func (s *simulation) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](s *simulation, choices ...T) T { return choices[s.random.IntN(len(choices))] }

func (s *simulation) episode() {
	s.releases = nil
	toStart := 2 + s.random.IntN(6)
	deadline := time.Now().Add(3 * time.Minute)
	for toStart > 0 || slices.ContainsFunc(s.releases, func(r *simulatedRelease) bool { return !r.settled }) {
		if toStart > 0 && s.oneIn(2) {
			s.startRelease()
			toStart--
		}
		for _, release := range s.releases {
			s.steer(release)
		}
		s.disturb()
		if time.Now().After(deadline) {
			s.t.Fatalf("the episode does not end:\n%s", s.rollout(0, "list", "--limit", "12"))
		}
		time.Sleep(25 * time.Millisecond)
	}
	s.check()
}

func (s *simulation) startRelease() {
	s.lastRelease++
	release := &simulatedRelease{number: s.lastRelease, policy: &apiv1.RolloutPolicy{
		Waves:            pick(s, []string{"100%"}, []string{"1", "100%"}, []string{"1", "2"}),
		MaxFailures:      pick(s, "0", "0", "2", "50%", "100%"),
		RollbackPlaybook: pick(s, "", "undo.yml"),
		Soak:             durationpb.New(pick(s, 0, 40*time.Millisecond)),
		OnFailure: pick(s, apiv1.Reaction_REACTION_UNSPECIFIED, apiv1.Reaction_REACTION_UNSPECIFIED,
			apiv1.Reaction_REACTION_PAUSE),
		MaxPer:    pick(s, nil, nil, []string{"zone=2"}),
		Supersede: s.oneIn(12),
	}}
	if s.oneIn(4) {
		release.policy.Approval = apiv1.Approval_APPROVAL_ANYONE
	}
	for _, i := range s.random.Perm(len(simulatedNodes))[:1+s.random.IntN(len(simulatedNodes))] {
		release.hosts = append(release.hosts, simulatedNodes[i])
		if s.oneIn(4) {
			s.put(
				fmt.Sprintf("%s-%d-%s", pick(s, "early", "late", "late", "stuck"), release.number, simulatedNodes[i]),
				"")
		}
	}
	if release.policy.GetSupersede() {
		s.interruptAll()
	}
	reply, err := s.api.StartRollout(
		s.t.Context(),
		&apiv1.StartRolloutRequest{ProjectId: s.project, Policy: release.policy, Options: &apiv1.RunOptions{
			Playbooks: []string{
				"site.yml",
			},
			ExtraVars: []string{fmt.Sprint("release=", release.number)},
			Limit:     strings.Join(release.hosts, ","),
		}},
	)
	if err != nil {
		s.t.Fatal(err)
	}
	release.attempts = []string{reply.GetRollout().GetId()}
	s.releases = append(s.releases, release)
	s.counts["rollouts"]++
}

// steer acts as an impatient operator. The rollout may have moved on meanwhile, so a refusal is no fault.
func (s *simulation) steer(release *simulatedRelease) {
	if release.settled {
		return
	}
	ctx := s.t.Context()
	id := release.latest()
	switch r := s.get(id); {
	case r.GetFinished() != nil:
		release.settled = !s.oneIn(2) || len(release.attempts) > 2 || !s.retry(release)
	case s.oneIn(120) || r.GetPaused() && s.oneIn(4):
		release.interrupted = true
		s.counts["cancels"]++
		rollback := release.policy.GetRollbackPlaybook() != "" && s.oneIn(2)
		_, _ = s.api.CancelRollout(ctx, &apiv1.CancelRolloutRequest{Id: id, Rollback: rollback})
	case r.GetPaused():
		_, _ = s.api.ResumeRollout(ctx, &apiv1.ResumeRolloutRequest{Id: id})
	case r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_AWAITING_APPROVAL && s.oneIn(4):
		_, _ = s.api.CancelRollout(ctx, &apiv1.CancelRolloutRequest{Id: id})
	case r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_AWAITING_APPROVAL:
		release.approved = true
		_, _ = s.api.ApproveRollout(ctx, &apiv1.ApproveRolloutRequest{Id: id})
	case s.oneIn(150):
		_, _ = s.api.PauseRollout(ctx, &apiv1.PauseRolloutRequest{Id: id, AfterWave: s.oneIn(2)})
	}
}

// retry mends some of the hosts first, and reports whether the server took it.
func (s *simulation) retry(release *simulatedRelease) bool {
	for _, host := range release.hosts {
		if !s.oneIn(3) {
			_ = os.Remove(
				fmt.Sprintf("%s/out/%s-%d-%s", s.shared, pick(s, "early", "late"), release.number, host)) // It may not exist.
		}
	}
	reply, err := s.api.RetryRollout(s.t.Context(), &apiv1.RetryRolloutRequest{Id: release.latest()})
	if err != nil {
		return false
	}
	release.attempts = append(release.attempts, reply.GetRollout().GetId())
	s.counts["rollouts"]++
	s.counts["retries"]++
	return true
}

func (s *simulation) interruptAll() {
	for _, release := range s.releases {
		release.interrupted = true
	}
}

func (s *simulation) disturb() {
	node := pick(s, simulatedNodes...)
	switch {
	case s.held != "" && s.oneIn(20):
		s.run(0, "muster", "node", "release", s.held)
		s.held = ""
	case s.held == "" && s.oneIn(60):
		s.run(0, "muster", "node", "hold", node, "--reason", "repairs")
		s.held = node
		s.counts["holds"]++
	case s.oneIn(150):
		s.interruptAll()
		killAndWait(s.executors[node])
		s.startExecutor(node)
		s.counts["executors killed"]++
	case s.oneIn(200):
		s.wires.cut()
		s.counts["cuts"]++
	case s.oneIn(250):
		killAndWait(s.server)
		s.startServer()
		eventually(s.t, "the server answers", func() bool {
			_, err := s.api.GetFreeze(s.t.Context(), &apiv1.GetFreezeRequest{})
			return err == nil
		})
		s.counts["servers killed"]++
	}
}
