package engine

import (
	"context"
	"path"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/value"
)

// frame is what the way to a step adds to the step itself.
type frame struct {
	ctx  context.Context
	path string
	// params are the variables of the includes around it.
	params   *value.Map
	handlers *handlerSet
	depth    int
	// rescuable is set inside a block that has a rescue.
	rescuable bool
	// probing is set while finding out whether a task is about to change something.
	probing bool
	// includer is the role around the nearest include_role, and roleItem spells that task's loop variables.
	includer *playbook.Role
	roleItem string
}

func (fr frame) below(segment string) frame {
	fr.path += "/" + segment
	return fr
}

// job is one task on its way over a set of hosts.
type job struct {
	task  *playbook.Task
	frame frame
	// silent keeps it out of the report and the recap, unless it fails.
	silent bool
	banner banner
}

func newJob(task *playbook.Task, fr frame) *job {
	return &job{task: task, frame: fr.below(strconv.Itoa(task.Number)), silent: task.Kind == playbook.Meta}
}

func (j *job) id(m *member, phase string) ID { return ID{Host: m.name, Path: j.frame.path + phase} }

// steps takes hosts through steps together: no host starts a task before all
// have finished the one before. A strategy without lock step calls it per host.
func (b *batch) steps(steps []playbook.Step, members []*member, fr frame) {
	for _, step := range steps {
		if members = where(members, (*member).active); len(members) == 0 || b.over(fr.ctx) || b.playEnded.Load() {
			return
		}
		switch step := step.(type) {
		case *playbook.Block:
			b.block(step, members, fr)
		case *playbook.Task:
			b.task(step, members, fr)
		}
	}
}

func (b *batch) block(block *playbook.Block, members []*member, fr frame) {
	if role := block.Role; role != nil {
		members = where(members, func(m *member) bool { return role.Repeats || !m.ranRoles[fr.identity(role)] })
		defer func() {
			for _, m := range where(members, func(m *member) bool { return m.leaving == role }) {
				m.leaving = nil
			}
		}()
	}
	if block.Entry != nil {
		defer b.enterGuarded(block.Entry, members, fr)()
		members = where(members, (*member).active)
	}

	body := fr
	body.rescuable = fr.rescuable || len(block.Rescue) > 0
	b.steps(block.Body, members, body)
	if len(block.Rescue) > 0 {
		rescued := where(members, func(m *member) bool { return m.halted && !m.out() })
		for _, m := range rescued {
			m.halted = false
		}
		b.steps(block.Rescue, rescued, fr)
	}
	if len(block.Always) > 0 {
		despiteFailure(members, func() { b.steps(block.Always, members, fr) })
	}
}

// despiteFailure lets halted hosts take part in work, and halts them again after it.
func despiteFailure(members []*member, work func()) {
	halted := where(members, func(m *member) bool { return m.halted })
	for _, m := range halted {
		m.halted = false
	}
	work()
	for _, m := range halted {
		m.halted = true
	}
}

// enterGuarded evaluates a block's guards. Hosts that they skip still pass
// through its tasks, which register as skipped, until leave is called.
func (b *batch) enterGuarded(entry *playbook.Task, members []*member, fr frame) (leave func()) {
	j := newJob(entry, fr)
	j.silent = true
	members = where(members, func(m *member) bool { return m.skippedBy == "" })
	for i, e := range b.each(j, members) {
		if e != nil {
			b.apply(j, members[i], nil, e)
			members[i].skippedBy = e.whole().SkippedBy
		}
	}
	return func() {
		for _, m := range members {
			m.skippedBy = ""
		}
	}
}

// task runs one task on hosts, and reports for each how it ended.
func (b *batch) task(task *playbook.Task, members []*member, fr frame) []ending {
	if len(members) == 0 || !task.Handler && !b.reached(task) {
		return nil
	}
	j := newJob(task, fr)
	if !b.confirmed(j, members[0]) {
		return nil
	}
	for _, m := range members {
		b.readVarsFiles(j, m)
	}
	runners, once := members, b.runsOnce(j, members[0])
	if once {
		runners = members[:1]
	}
	runners = b.notifyBefore(j, runners)
	endings := b.each(j, runners)
	for i, e := range endings {
		if e == nil {
			continue
		}
		sharing := runners[i : i+1]
		if once {
			sharing = members
		}
		b.apply(j, runners[i], sharing, e)
	}
	switch task.Kind {
	case playbook.IncludeTasks, playbook.IncludeRole:
		b.enforce(j, members, once)
		b.include(j, runners, endings)
		return endings
	case playbook.Meta:
		b.meta(j, runners, endings)
		return endings
	}
	b.enforce(j, members, once)
	b.notifyImmediately(j, runners, endings)
	return endings
}

func (b *batch) runsOnce(j *job, first *member) bool {
	once := j.task.Entry != nil && j.task.Entry.Once
	if j.task.RunOnce != nil {
		asked, _ := b.newTurn(j, first).flag(j.task.RunOnce, false) // The task renders it again, and fails.
		once = once || asked
		if asked && b.free {
			b.say(event.Warning, "%s: run_once has no effect under the free and host_pinned strategies", j.task.Pos)
		}
	}
	return once
}

// each executes a job on hosts, as many at once as forks and throttle allow.
func (b *batch) each(j *job, members []*member) []ending {
	endings := make([]ending, len(members))
	if len(members) == 0 {
		return endings
	}
	j.banner.init(members)
	width := min(b.Forks, len(members))
	if j.task.Throttle != nil {
		if throttle, _ := b.newTurn(j, members[0]).number(j.task.Throttle, 0); throttle >= 1 {
			width = min(width, int(throttle))
			if b.free {
				gate, _ := b.throttles.LoadOrStore(j.task, make(chan struct{}, int(throttle)))
				defer occupy(gate.(chan struct{}))()
			}
		}
	}
	if b.free && !b.pinned && members[0].within == nil {
		defer occupy(b.slots)()
	}
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < len(members); i = int(next.Add(1)) - 1 {
			endings[i] = b.execute(j, members[i])
		}
	}
	var workers sync.WaitGroup
	for range width - 1 {
		b.crew.Go(&workers, work)
	}
	work()
	workers.Wait()
	return endings
}

func occupy(slots chan struct{}) (release func()) {
	slots <- struct{}{}
	return func() { <-slots }
}

// meta carries out a meta task for the hosts whose conditions held.
func (b *batch) meta(j *job, members []*member, endings []ending) {
	var chosen []*member
	var verb string
	for i, e := range endings {
		if e != nil && e.whole().Status == event.OK {
			chosen, verb = append(chosen, members[i]), e.whole().Result.Text("msg")
		}
	}
	if verb == "end_play" || verb == "end_batch" {
		if chosen[0] != members[0] { // As with run_once, the first host decides.
			return
		}
		b.playEnded.CompareAndSwap(false, verb == "end_play")
		if !b.free {
			chosen = slices.Concat(chosen, b.members)
		}
	}
	switch verb {
	case "flush_handlers":
		b.flush(chosen, j.frame)
	case "clear_host_errors":
		b.clearHostErrors()
	case "refresh_inventory":
		b.refreshInventory(j)
	}
	for _, m := range chosen {
		switch verb {
		case "end_host", "end_play", "end_batch":
			m.ended = true
		case "end_role":
			m.leaving = j.task.Role
		case "clear_facts":
			m.store.ClearFacts()
			m.gathered = false
		}
	}
}

// refreshInventory ends the play for the hosts that are gone. New ones wait for the next play.
func (b *batch) refreshInventory(j *job) {
	if err := b.Inventory.Refresh(j.frame.ctx); err != nil {
		b.abort(source.At(j.task.Pos, err))
	}
	for _, m := range b.members {
		if _, listed := b.Inventory.Host(m.name); !listed && !b.free {
			m.ended = true
		}
	}
}

// clearHostErrors lets failed hosts take part in later plays.
func (b *batch) clearHostErrors() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, h := range b.hosts {
		h.failed, h.unreachable = false, false
	}
	b.standing.Store(nil)
}

func matchesGlob(pattern, text string) bool {
	matched, _ := path.Match(pattern, text) // A name that is no pattern is compared as it is.
	return matched || pattern == text
}
