package engine

import (
	"context"
	"path"
	"strconv"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// frame is what the way to a step adds to the step itself.
type frame struct {
	ctx  context.Context
	path string
	// position is nil unless waves divide a play that runs in lock step.
	position position
	// params are the variables of the includes around it.
	params   *value.Map
	handlers *handlerSet
	depth    int
	// rescuable is set inside a block that has a rescue, and rescuing inside that rescue.
	rescuable, rescuing bool
	// probing is set while finding out whether a task is about to change something.
	probing bool
	// includer is the role around the nearest include_role, and roleItem spells that task's loop variables.
	includer *playbook.Role
	roleItem string
	// sequel is nil where it is not known what follows.
	sequel *sequel
}

func (fr frame) below(segment string) frame {
	fr.path += "/" + segment
	return fr
}

// at moves the frame's position further in.
func (fr frame) at(indexes ...int) frame {
	fr.position = fr.position.at(indexes...)
	return fr
}

func (fr frame) inBodyOf(block *playbook.Block) frame {
	fr.rescuable = fr.rescuable || len(block.Rescue) > 0
	return fr
}

// reachedByAllHosts reports whether every host that stays in the play comes this way. Includes and handlers add depth.
func (fr frame) reachedByAllHosts() bool { return fr.depth == 0 && !fr.rescuable && !fr.rescuing }

// taskRun is one task on its way over a set of hosts.
type taskRun struct {
	task  *playbook.Task
	frame frame
	// silent keeps it out of the report and the recap, unless it fails.
	silent bool
	// early is set for facts that are gathered before the first wave.
	early bool
	// shared is set if its outcome on one host serves the whole batch.
	shared bool
	banner banner
	sequel *sequel
}

func newTaskRun(t *playbook.Task, fr frame) *taskRun {
	j := &taskRun{task: t, frame: fr.below(strconv.Itoa(t.Number)), silent: t.Kind == playbook.Meta, sequel: fr.sequel}
	j.frame.sequel = nil // What the task brings in, such as handlers, may steer the host elsewhere.
	return j
}

// id names what the task decides for a host. A phase tells the task's own outcome from those that lead to it.
func (ps *pass) id(j *taskRun, m *playHost, phase string) task.ID {
	return task.ID{Run: ps.run.engine.RunID, Host: m.host.name, Path: j.frame.path + phase}
}

// steps takes hosts through steps together: no host starts a task before all
// have finished the one before. A strategy without lock step calls it per host.
func (ps *pass) steps(steps []playbook.Step, members []*playHost, fr frame) {
	for i, step := range steps {
		members = where(members, (*playHost).active)
		if len(members) == 0 || ps.run.over(fr.ctx) {
			ps.playRun.lockstep.passOver(steps, i, fr.position)
			return
		}
		here := fr.followedBy(steps[i+1:]).at(i)
		switch step := step.(type) {
		case *playbook.Block:
			ps.block(step, members, here)
		case *playbook.Task:
			ps.task(step, members, here)
		}
	}
}

func (ps *pass) block(block *playbook.Block, members []*playHost, fr frame) {
	if role := block.Role; role != nil {
		members = where(members, func(m *playHost) bool { return role.Repeats || !m.ranRoles[fr.identity(role)] })
		if len(members) == 0 {
			return
		}
		defer leaveRole(role, members)
	}
	if block.Entry != nil {
		leave := ps.enterGuarded(block.Entry, members, fr)
		defer leave()
		members = where(members, (*playHost).active)
	}

	ps.steps(block.Body, members, fr.followedBy(block.Always).inBodyOf(block).at(0))
	fr.sequel = nil // The hosts that come to the other sections may have failed.
	if len(block.Rescue) > 0 {
		rescued := where(members, func(m *playHost) bool { return m.halted && !m.host.out() })
		for _, m := range rescued {
			m.halted = false
		}
		rescue := fr.at(1)
		rescue.rescuing = true
		ps.steps(block.Rescue, rescued, rescue)
	}
	if len(block.Always) > 0 {
		despiteFailure(members, func() { ps.steps(block.Always, members, fr.at(2)) })
	}
}

// leaveRole lets the hosts for which end_role has ended a role go on after it.
func leaveRole(role *playbook.Role, members []*playHost) {
	for _, m := range members {
		if m.leaving == role {
			m.leaving = nil
		}
	}
}

// despiteFailure lets halted hosts take part in work, and halts them again after it, unless it has cleared their errors.
func despiteFailure(members []*playHost, work func()) {
	halted := where(members, func(m *playHost) bool { return m.halted })
	clearings := make([]int, len(halted))
	for i, m := range halted {
		m.halted = false
		clearings[i] = m.clearings
	}
	work()
	for i, m := range halted {
		if m.clearings > clearings[i] {
			m.recovered = true
		} else {
			m.halted = true
		}
	}
}

// enterGuarded evaluates a block's guards. Hosts that they skip still pass
// through its tasks, which register as skipped, until leave is called.
func (ps *pass) enterGuarded(entry *playbook.Task, members []*playHost, fr frame) (leave func()) {
	j := newTaskRun(entry, fr)
	j.silent = true
	members = where(members, func(m *playHost) bool { return m.skippedBy == "" })
	if len(members) > 0 && !ps.ended(j, members) {
		ps.playRun.lockstep.beginTask(j, members[0])
		ps.playRun.rereadVarsFiles()
		for i, outcomes := range ps.each(j, members) {
			if outcomes != nil {
				ps.apply(j, members[i], nil, outcomes)
				members[i].skippedBy = outcomes.whole().SkippedBy
			}
		}
	}
	return func() {
		for _, m := range members {
			m.skippedBy = ""
		}
	}
}

// task runs one task on hosts, and reports for each how it ended.
func (ps *pass) task(t *playbook.Task, members []*playHost, fr frame) []taskOutcomes {
	if len(members) == 0 || !t.Handler && !ps.reached(t) {
		return nil
	}
	j := newTaskRun(t, fr)
	if ps.ended(j, members) || !ps.run.operator.confirmStep(j, members[0]) {
		return nil
	}
	ps.playRun.lockstep.beginTask(j, members[0])
	ps.playRun.rereadVarsFiles()
	for _, m := range members {
		ps.readVarsFiles(j, m)
	}
	once, shared := ps.runsOnce(j, members[0])
	j.shared = shared
	if earlier := ps.batch.shared[j.frame.path]; shared && earlier != nil {
		ps.takeShared(j, members, earlier)
		return nil
	}
	if err := ps.checkFirstHost(j, members[0]); err != nil {
		ps.otherFirstHost = true
		j.banner.init(members[:1])
		ps.failMisread(j, members[0], err)
		ps.haltAfterMisread(j)
		return nil
	}
	ps.warnIfAheadOfHosts(j, members[0])
	runners := members
	if once {
		runners = members[:1]
	}
	runners = ps.notifyBefore(j, runners)
	ps.playRun.lockstep.beginTask(j, members[0])
	all := ps.each(j, runners)
	ps.playRun.lockstep.fetchStoredFacts(j, runners, all)
	gathering := t == ps.playRun.play.Gather
	misread := false
	for i, outcomes := range all {
		if outcomes == nil {
			continue
		}
		learners := runners[i : i+1]
		if once {
			learners = members
		}
		watch := ps.playRun.lockstep.watch(j, learners, outcomes, !shared && !gathering)
		ps.apply(j, runners[i], learners, outcomes)
		if err := watch.end(); err != nil {
			ps.failMisread(j, runners[i], err)
			misread = true
		}
		if shared && ps.followed {
			ps.batch.share(j, outcomes)
		}
	}
	if err := ps.playRun.lockstep.checkOrder(j); err != nil && !misread && len(runners) > 0 {
		ps.failMisread(j, runners[len(runners)-1], err)
		misread = true
	}
	if members[0].caller == nil && !gathering {
		ps.playRun.lockstep.endTask(j, runners, all, shared)
	}

	switch {
	case misread:
		ps.haltAfterMisread(j)
	case t.IsInclude():
		ps.enforce(j, members, once)
		ps.include(j, runners, all)
	case t.Kind == playbook.Meta:
		ps.meta(j, runners, all)
	default:
		ps.enforce(j, members, once)
		ps.notifyImmediately(j, runners, all)
	}
	return all
}

// ended reports whether end_play or end_batch, on other hosts, keeps these from a task.
func (ps *pass) ended(j *taskRun, members []*playHost) bool {
	if ps.free {
		// What the host did before it heard of the end must still be collected.
		return ps.playEnded.Load() && !ps.journaledPart(j, members[0])
	}
	if ps.batch.endsAt == nil || !ps.batch.endsAt.before(j.frame.position) {
		return false
	}
	for _, m := range ps.members {
		m.ended = true
	}
	return true
}

// runsOnce reports whether only the first host runs a task, and whether its outcome then serves later waves too.
func (ps *pass) runsOnce(j *taskRun, first *playHost) (once, shared bool) {
	// The task renders the keyword again, and fails if it cannot.
	asked := ps.decideFlag(j, first, ":once", j.task.RunOnce)
	if asked && ps.free {
		ps.run.env.Say(event.Warning, "%s: run_once has no effect under the free and host_pinned strategies",
			j.task.Pos)
	}
	entry := j.task.Entry
	once = asked || entry != nil && entry.Once
	shared = asked || once && !entry.EachWave
	return once, shared && !ps.free && first.caller == nil
}

// decideFlag renders a keyword that steers the walk. One that is a template is journaled, so a resumed run takes the
// same way.
func (ps *pass) decideFlag(j *taskRun, m *playHost, phase string, keyword *playbook.Setting) bool {
	if keyword == nil {
		return false
	}
	if literal, ok := keyword.Value.(value.Bool); ok {
		return bool(literal)
	}
	o := ps.run.outcomes.once(j.frame.ctx, ps.id(j, m, phase), func() *task.Outcome {
		set, _ := ps.renderer(j, m, nil).Flag(keyword, false)
		return &task.Outcome{Params: value.NewMap(1).Set("set", value.Bool(set))}
	})
	return o != nil && o.Params.Bool("set")
}

// reached reports whether the task is at or past the one that --start-at-task names.
func (ps *pass) reached(t *playbook.Task) bool {
	if t == ps.playRun.play.Gather || ps.started.Load() {
		return true
	}
	wanted := ps.run.engine.Options.StartAtTask
	title := t.Title()
	_, bare, _ := strings.Cut(title, " : ")
	if matchesGlob(wanted, title) || matchesGlob(wanted, bare) {
		ps.started.Store(true)
		ps.run.started.Store(true)
	}
	return ps.started.Load()
}

func matchesGlob(pattern, text string) bool {
	matched, _ := path.Match(pattern, text) // A name that is no pattern is compared as it is.
	return matched || pattern == text
}
