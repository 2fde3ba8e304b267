package rollout

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/report/rolloutview"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
)

// mostPrompts bounds what one wave can add to the rollout's row.
const mostPrompts = 1000

// awaitsApproval reports whether the current wave may not begin until somebody says so. The first that changes a node
// may.
func (p progress) awaitsApproval() bool {
	wave := p.wave()
	if p.Stopped || !p.isGuarded(wave) || wave.GetState() != apiv1.WaveState_WAVE_STATE_PENDING {
		return false
	}
	play := p.playOf(wave)
	if !play.GetBegun() || play.GetRestApprovedBy() != "" || wave.GetApprovedBy() != "" {
		return false
	}
	if wave.GetOwedApproval() != "" {
		return true
	}
	return p.Policy.GetApproval() != apiv1.Approval_APPROVAL_UNSPECIFIED && !wave.GetRecheck() && !p.firstPaced()
}

// firstPaced reports whether no wave before the current one could change a node.
func (p progress) firstPaced() bool {
	return !slices.ContainsFunc(p.Waves[:p.CurrentWave], func(wave *apiv1.Wave) bool {
		return p.isGuarded(wave) && !idle(wave)
	})
}

// askAfterFailedGate has the first wave of a retry wait for somebody's word, if the release has failed a gate.
func (p progress) askAfterFailedGate(earlier *journalv1.EarlierAttempts) {
	if earlier.GetGateFailed() && p.isGuarded(p.wave()) && p.firstPaced() &&
		p.wave().GetState() == apiv1.WaveState_WAVE_STATE_PENDING {
		p.oweApproval("this release failed a gate in rollout " + p.RetryOf + "; approve to take it further")
	}
}

// askForUnapproved asks at once for what the first wave of a retry is expected to need, so that nobody has to wait for
// its turn to give that.
func (p progress) askForUnapproved(hosts *roster, play uint32) {
	wave := p.wave()
	if p.RetryOf == "" || !p.isGuarded(wave) || wave.GetPlay() != play || wave.GetOwedApproval() != "" {
		return
	}
	expected, _, _ := chooseHosts(p, hosts, allReady) // The play has just been divided.
	if owed := p.owedApproval(hosts.GetEarlier(), expected); owed != "" {
		p.oweApproval(owed)
	}
}

// owedApproval says why the first wave of a retry may not simply take the chosen hosts, if it may not.
func (p progress) owedApproval(earlier *journalv1.EarlierAttempts, chosen *journalv1.RosterWave) string {
	wave := p.wave()
	if p.Policy.GetApproval() == apiv1.Approval_APPROVAL_UNSPECIFIED || !p.isGuarded(wave) || !p.firstPaced() {
		return ""
	}
	if wave.GetApprovedBy() != "" || len(earlier.GetAdmitted()) == 0 {
		return ""
	}
	admitted := setOf(earlier.GetAdmitted())
	if slices.ContainsFunc(chosen.GetHosts(), func(name string) bool { return !admitted[name] }) {
		return "nobody had approved these hosts in rollout " + p.RetryOf
	}
	return ""
}

func (p progress) oweApproval(reason string) {
	p.wave().OwedApproval = reason
	if !p.Paused && p.goesOn() {
		p.Queued = false
		p.Reason = reason
	}
}

// lateApproval says why an approval is not for what waits now, if it is not.
func (p progress) lateApproval(request *apiv1.ApproveRolloutRequest) string {
	place := rolloutview.Arrange(p.Rollout).Place(p.CurrentWave)
	otherPlay := request.GetPlay() != 0 && int(request.GetPlay()) != place.Play
	otherWave := request.GetWave() != 0 && int(request.GetWave()) != place.Wave
	otherPrompt := !strings.HasPrefix(p.openPrompt().GetId(), request.GetPrompt())
	// One that names a wave alone was meant to let it begin, and is no answer to a question that has come up since.
	unseenPrompt := request.GetWave() != 0 && request.GetPrompt() == "" && p.openPrompt() != nil &&
		p.wave().GetApprovedBy() != ""
	switch {
	case otherPlay || otherWave:
		return fmt.Sprintf("that approval is not for what waits now, which is %s; look at the rollout again",
			place.Label())
	case otherPrompt || unseenPrompt:
		return "that has been approved already, and something else waits now; look at the rollout again"
	}
	return ""
}

// openPrompt returns the question that a task is waiting on, or nil.
func (p progress) openPrompt() *apiv1.Prompt {
	wave := p.wave()
	prompts := wave.GetPrompts()
	if wave.GetState() != apiv1.WaveState_WAVE_STATE_RUNNING || len(prompts) == 0 {
		return nil
	}
	if last := prompts[len(prompts)-1]; last.GetApprovedBy() == "" {
		return last
	}
	return nil
}

// ask puts a task's question, unless an approval of the rest of the play has answered it.
func (p progress) ask(prompt *apiv1.Prompt) {
	p.withdrawPrompt()
	wave := p.wave()
	if by := p.playOf(wave).GetRestApprovedBy(); by != "" && p.answeredBefore(prompt.GetTask()) {
		prompt.ApprovedBy = by
	} else if !p.Paused && !p.Stopped {
		p.Reason = prompt.GetText()
	}
	wave.Prompts = append(wave.Prompts, prompt)
}

// answeredBefore reports whether somebody has approved that task's question in the current play.
func (p progress) answeredBefore(task string) bool {
	from, to := p.wavesOf(p.wave().GetPlay())
	for _, wave := range p.Waves[from:to] {
		for _, prompt := range wave.GetPrompts() {
			if prompt.GetTask() == task && prompt.GetApprovedBy() != "" {
				return true
			}
		}
	}
	return false
}

// withdrawPrompt drops a question that its task no longer waits on.
func (p progress) withdrawPrompt() {
	open := p.openPrompt()
	if open == nil {
		return
	}
	wave := p.wave()
	wave.Prompts = wave.Prompts[:len(wave.Prompts)-1]
	if p.Reason == open.GetText() {
		p.Reason = ""
	}
}

// approve answers the open prompt, or else lets the current wave begin.
func (p progress) approve(by string, rest bool) {
	wave := p.wave()
	if prompt := p.openPrompt(); prompt == nil {
		wave.ApprovedBy = by
		if p.Reason == wave.GetOwedApproval() {
			p.Reason = ""
		}
	} else {
		prompt.ApprovedBy = by
		if p.Reason == prompt.GetText() {
			p.Reason = ""
		}
	}
	if play := p.playOf(wave); rest && play != nil {
		play.RestApprovedBy = by
	}
}
