package engine

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// This file holds what one host's task means for the others of its batch, in this wave and in later ones.

func (b *batch) share(j *taskRun, outcomes taskOutcomes) {
	if b.shared == nil {
		b.shared = map[string]taskOutcomes{}
	}
	b.shared[j.frame.path] = outcomes
}

// takeShared gives the hosts of a later wave the outcome of a task that has run once.
func (ps *pass) takeShared(j *taskRun, members []*playHost, outcomes taskOutcomes) {
	watch := ps.playRun.lockstep.watch(j, members, outcomes, false)
	for _, m := range members {
		ps.storeVariables(j, m, m, outcomes)
	}
	_ = watch.end() // Earlier waves have read these values, and not the ones that they replace.
	whole := outcomes.whole()
	switch {
	case whole.Failed() && !whole.Ignored:
		ps.haltAll(members, j, j.frame.rescuable && ps.batch.fatal[j.frame.path])
	case j.task.IsInclude():
		ps.adoptIncluded(j, outcomes)
	}
}

// enforce stops the hosts that did not fail, where the play asks for that.
func (ps *pass) enforce(j *taskRun, members []*playHost, once bool) {
	if ps.free || members[0].caller != nil {
		return
	}
	failed := slices.IndexFunc(members, func(m *playHost) bool { return m.halted })
	if failed < 0 {
		if ps.batch.fatal[j.frame.path] { // A host of an earlier wave has failed here.
			ps.haltAll(members, j, true)
		}
		return
	}
	fatal := ps.decideFlag(j, members[failed], ":fatal", j.task.AnyErrorsFatal)
	switch {
	case ps.tooManyFailed():
		ps.fatal = "more hosts failed than max_fail_percentage allows"
		ps.run.env.Say(event.Notice, "NO MORE HOSTS LEFT: more than %g%% of the batch failed",
			ps.playRun.settings.maxFailPercentage)
		ps.haltAll(ps.members, j, j.frame.rescuable)
	case fatal && !j.frame.rescuable:
		ps.fatal = "a host failed under any_errors_fatal"
		ps.run.env.Say(event.Notice, "NO MORE HOSTS LEFT: any_errors_fatal is set")
		ps.haltAll(ps.members, j, false)
	case fatal:
		if ps.batch.fatal == nil {
			ps.batch.fatal = map[string]bool{}
		}
		ps.batch.fatal[j.frame.path] = true
		ps.haltAll(members, j, true)
	case once:
		// As in Ansible, a rescue takes up only the host that ran the task.
		if !j.frame.rescuable {
			ps.failedOnce = j.task.Title()
		}
		ps.haltAll(members, j, false)
	}
}

// haltAll stops hosts for another's failure.
func (ps *pass) haltAll(members []*playHost, j *taskRun, rescuable bool) {
	for _, m := range where(members, (*playHost).active) {
		ps.halt(j, m, &task.Outcome{Status: event.Failed}, rescuable)
	}
}

// tooManyFailed counts over the whole batch, whichever waves its hosts are in.
func (ps *pass) tooManyFailed() bool {
	allowed := ps.playRun.settings.maxFailPercentage
	if allowed < 0 {
		return false
	}
	var failed, total int
	for _, h := range ps.batch.hosts {
		if h.waitsIn == nil && h.lastPlay != ps.playRun.play { // It has been left out.
			continue
		}
		total++
		if h.out() {
			failed++
		}
	}
	return float64(failed)*100 > allowed*float64(total)
}
