package engine

import (
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
)

// allObservedAhead caps the observations that all hosts hold together.
const allObservedAhead = 1 << 18

// sequel is the steps that follow a task, unless a host fails or a task steers it elsewhere.
type sequel struct {
	steps []playbook.Step
	// frame is theirs, and has the sequel to them.
	frame frame
}

// followedBy returns the frame of a step after which these come.
func (fr frame) followedBy(steps []playbook.Step) frame {
	if len(steps) > 0 {
		fr.sequel = &sequel{steps, fr}
	}
	return fr
}

// observingAhead lets an attempt's calls use what has been observed, and carry those of the tasks that follow.
func (ps *pass) observingAhead(j *taskRun, m *playHost, input task.Input) task.Ahead {
	options := &ps.run.engine.Options
	if options.Observing == task.ObserveNever || options.Step || m.caller != nil || j.frame.probing {
		return task.Ahead{}
	}
	if ps.run.env.Project.MentionsAccessTimes() { // To observe a file is to read it.
		return task.Ahead{}
	}
	ahead := task.Ahead{Outlook: &m.host.outlook, Most: allObservedAhead / max(1, len(ps.members))}
	if input.ID.Attempt != 1 || !task.Foreseeable(j.task) {
		return ahead
	}
	ahead.Foresee = func(collected *calls.Rehearsal, callsAgain bool) {
		f := foresight{
			pass:      ps,
			member:    m,
			calls:     collected,
			rehearsal: task.NewRehearsal(ps.run.env, collected, ps.playRun.lockstep != nil),
			store:     input.Store.Overlay(),
		}
		f.after(j, input, callsAgain)
	}
	return ahead
}

// foresight walks on from a task with one host, as if its node had nothing to change.
type foresight struct {
	pass      *pass
	member    *playHost
	calls     *calls.Rehearsal
	rehearsal *task.Rehearsal
	// store takes what the rehearsed tasks set.
	store *vars.Store
}

// after rehearses the rest of an attempt's own calls, then the rest of its loop, and then its sequel.
func (f foresight) after(j *taskRun, input task.Input, callsAgain bool) {
	if callsAgain && !f.item(j, input.ID.Item, input.Loop) {
		return
	}
	f.rehearsal.LeaveOpen(j.task)
	if input.Loop != nil && j.task.Loop.BreakWhen != nil {
		f.rehearsal.MoveOn()
	}
	if input.Loop != nil && !f.items(j, input.Loop, input.ID.Item+1) {
		return
	}
	f.rehearsal.MoveOn()
	for next := j.sequel; next != nil && f.steps(next.steps, next.frame); {
		next = next.frame.sequel
	}
}

// steps reports whether what follows them can be foreseen too, as do the methods below.
func (f foresight) steps(steps []playbook.Step, fr frame) bool {
	for _, step := range steps {
		switch step := step.(type) {
		case *playbook.Block:
			if !f.block(step, fr) {
				return false
			}
		case *playbook.Task:
			if !f.task(newTaskRun(step, fr)) {
				return false
			}
		}
	}
	return true
}

func (f foresight) block(block *playbook.Block, fr frame) bool {
	if role := block.Role; role != nil && !role.Repeats && f.member.ranRoles[fr.identity(role)] {
		return true
	}
	return block.Entry == nil && f.steps(block.Body, fr.inBodyOf(block)) && f.steps(block.Always, fr)
}

func (f foresight) task(j *taskRun) bool {
	if j.task.Loop == nil {
		return f.item(j, 0, nil)
	}
	if f.calls.Full() {
		return false
	}
	resolved, seen := f.rehearsal.ResolveLoop(j.frame.ctx, f.site(j), task.Input{Store: f.store})
	f.rehearsal.LeaveOpen(j.task)
	if seen != task.Decided {
		return seen == task.Open
	}
	return f.items(j, resolved, 1)
}

func (f foresight) items(j *taskRun, resolved *task.Outcome, first int) bool {
	for item := first; item <= len(resolved.Items); item++ {
		if !f.item(j, item, resolved) {
			return false
		}
	}
	return true
}

// item takes 0 and no loop for a task that has none.
func (f foresight) item(j *taskRun, item int, resolved *task.Outcome) bool {
	if f.calls.Full() {
		return false
	}
	input := task.Input{ID: f.pass.id(j, f.member, ""), Store: f.store}
	input.ID.Item = item
	input.ID.Attempt = 1
	if resolved != nil {
		input.Locals = task.LoopVariables(resolved, item-1)
	}
	o, seen := f.rehearsal.Run(j.frame.ctx, f.site(j), input)
	if seen != task.Decided || resolved != nil {
		f.rehearsal.LeaveOpen(j.task)
		return seen != task.Opaque
	}
	f.rehearsal.Settle(o)
	f.store.Put(vars.Set, o.Set, f.pass.run.engine.Rule)
	f.store.Put(vars.Set, o.Registered, f.pass.run.engine.Rule)
	return true
}

func (f foresight) site(j *taskRun) *task.Site { return f.pass.site(j, f.member) }
