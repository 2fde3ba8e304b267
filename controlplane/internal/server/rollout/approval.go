package rollout

import (
	"slices"

	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// mostPrompts bounds what one wave can add to the rollout's row.
const mostPrompts = 1000

// awaitsApproval reports whether the current wave may not begin until somebody says so. The first that changes a node may.
func (p progress) awaitsApproval() bool {
	wave := p.wave()
	if p.Policy.GetApproval() == apiv1.Approval_APPROVAL_UNSPECIFIED || p.Stopped || !p.paced(wave) {
		return false
	}
	play := p.playOf(wave)
	if !play.GetBegun() || play.GetRestApprovedBy() != "" || wave.GetApprovedBy() != "" {
		return false
	}
	return wave.GetState() == apiv1.WaveState_WAVE_STATE_PENDING && slices.ContainsFunc(p.Waves[:p.CurrentWave], p.paced)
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
