package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// steps holds, by host, what one release has done there: begin, done and undo, in their order.
type steps map[string][]string

func (s steps) last(host string) string {
	if len(s[host]) == 0 {
		return ""
	}
	return s[host][len(s[host])-1]
}

// check compares what the server says of an episode with the hosts' histories.
func (s *simulation) check() {
	byRelease := map[int]steps{}
	for _, host := range simulatedNodes {
		newest := 0
		for line := range slices.Chunk(strings.Fields(s.out(host)), 2) {
			number, _ := strconv.Atoi(line[1])
			if number < newest {
				s.t.Fatalf("%s got release %d after %d:\n%s", host, number, newest,
					s.rollout(0, "list", "--limit", "12"))
			}
			newest = number
			if byRelease[number] == nil {
				byRelease[number] = steps{}
			}
			byRelease[number][host] = append(byRelease[number][host], line[0])
		}
	}
	for _, release := range s.releases {
		faults := s.faultsOf(release, byRelease[release.number])
		for _, fault := range faults {
			s.t.Errorf("release %d: %s; the hosts hold %v", release.number, fault, byRelease[release.number])
		}
		for _, id := range release.attempts {
			if len(faults) > 0 {
				s.t.Log(s.rollout(0, "show", id, "--hosts"), s.rollout(0, "logs", id))
			}
		}
	}
}

func (s *simulation) faultsOf(release *simulatedRelease, ran steps) (faults []string) {
	// kept are the hosts of an attempt that succeeded, which no later rollback takes back.
	kept := map[string]bool{}
	finished := map[string]bool{}
	for _, id := range release.attempts {
		r := s.get(id)
		hosts := s.hosts(id)
		s.counts[strings.ToLower(strings.TrimPrefix(r.GetState().String(), "ROLLOUT_STATE_"))]++
		faults = append(faults, faultsOfHosts(hosts, ran, len(release.attempts) == 1)...)
		for _, host := range hosts {
			finished[host.GetName()] = finished[host.GetName()] ||
				host.GetState() == apiv1.HostState_HOST_STATE_SUCCEEDED
		}
		switch {
		case r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_SUCCEEDED:
			faults = append(faults, faultsOfSuccess(r, hosts)...)
			for host, through := range finished {
				kept[host] = through
			}
		case slices.ContainsFunc(r.GetWaves(), (*apiv1.Wave).GetRollback):
			faults = append(faults, faultsOfRollback(r, ran, kept)...)
		}
	}
	return append(faults, faultsOfSpread(release, ran)...)
}

// faultsOfHosts checks each host's state. Only a release without retries shows which attempt did what.
func faultsOfHosts(hosts []*apiv1.RolloutHost, ran steps, alone bool) (faults []string) {
	for _, host := range hosts {
		name := host.GetName()
		holds := true
		switch host.GetState() {
		case apiv1.HostState_HOST_STATE_SUCCEEDED:
			holds = slices.Contains(ran[name], "done") && (!alone || ran.last(name) == "done")
		case apiv1.HostState_HOST_STATE_ROLLED_BACK:
			holds = ran.last(name) == "undo"
		case apiv1.HostState_HOST_STATE_PENDING, apiv1.HostState_HOST_STATE_RUNNING:
			holds = false
		}
		if !holds || alone && len(ran[name]) > 1 && slices.Contains(ran[name][1:], "begin") {
			faults = append(faults, fmt.Sprintf("%s is called %s", name, host.GetState()))
		}
	}
	return faults
}

func faultsOfSuccess(r *apiv1.Rollout, hosts []*apiv1.RolloutHost) (faults []string) {
	// An operator who resumes a paused rollout may take it past any failure.
	if r.GetPolicy().GetOnFailure() == apiv1.Reaction_REACTION_PAUSE {
		return nil
	}
	counts := map[apiv1.HostState]int{}
	for _, host := range hosts {
		counts[host.GetState()]++
	}
	budget := map[string]int{"0": 0, "2": 2, "50%": len(hosts) / 2, "100%": len(hosts)}[r.GetPolicy().GetMaxFailures()]
	failed := counts[apiv1.HostState_HOST_STATE_FAILED] + counts[apiv1.HostState_HOST_STATE_UNREACHABLE]
	if counts[apiv1.HostState_HOST_STATE_SUCCEEDED] == 0 || counts[apiv1.HostState_HOST_STATE_MISSED] > 0 ||
		failed > budget {
		faults = append(faults, fmt.Sprintf("it succeeded with the hosts %v", counts))
	}
	return faults
}

func faultsOfRollback(r *apiv1.Rollout, ran steps, kept map[string]bool) (faults []string) {
	_, listed, _ := strings.Cut(r.GetReason(), "on the new release: ")
	for host := range ran {
		if ran.last(host) == "undo" || kept[host] {
			continue
		}
		if r.GetState() == apiv1.RolloutState_ROLLOUT_STATE_ROLLED_BACK || !strings.Contains(listed, host) {
			faults = append(faults, fmt.Sprintf("%s is on the new release, and the rollout does not say so", host))
		}
	}
	return faults
}

// faultsOfSpread checks that the release went no further than it was let.
func faultsOfSpread(release *simulatedRelease, ran steps) (faults []string) {
	var begun, done int
	for host, history := range ran {
		if history[0] == "undo" && !release.interrupted {
			faults = append(faults, host+" was rolled back, though nothing had changed there")
		}
		if slices.Contains(history, "begin") {
			begun++
		}
		if slices.Contains(history, "done") {
			done++
		}
	}
	policy := release.policy
	if policy.GetWaves()[0] != "1" || begun <= 1 {
		return faults
	}
	if policy.GetApproval() != apiv1.Approval_APPROVAL_UNSPECIFIED && !release.approved {
		faults = append(faults, "it went past its canary, and nobody approved")
	}
	if done == 0 && len(release.attempts) == 1 && policy.GetOnFailure() != apiv1.Reaction_REACTION_PAUSE {
		faults = append(faults, "it went past a canary that failed")
	}
	return faults
}
