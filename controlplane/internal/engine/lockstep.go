package engine

import (
	"slices"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// position is a point in the walk of a play. Earlier points sort first.
type position []int

// before is also true if either is unknown, as under a strategy without lock step.
func (p position) before(other position) bool {
	return p == nil || other == nil || slices.Compare(p, other) < 0
}

// lockstep keeps waves from changing what one host sees of another. Without
// waves, all hosts of a batch are at the same task. With them, a host of an earlier
// wave is further on, and is shown as it was at this task. A host of a later wave has
// yet to set what it would have by now, so reading that fails. A nil *lockstep does nothing.
type lockstep struct {
	hosts *hosts
	// play is the play's name.
	play string

	mu    sync.RWMutex
	batch *batch
	// followed is set while a later wave holds more of the batch.
	followed bool
	now      position
	// assigned holds, by name, where the play sets a variable. Facts are there under both their names.
	assigned map[string][]assignment
	// joined holds where it first puts hosts in each group. The empty name stands for groups that are not known yet.
	joined map[string]position
	passed bool
}

// assignment is a task that sets a variable, or may.
type assignment struct {
	at position
	// shared is the value if the task runs once, and so gives every host the same.
	shared value.Value
}

// change is what a variable of a host was before a task set it. That is nil if it was undefined.
type change struct {
	at     position
	name   string
	before value.Value
}

// absence is a play whose tasks a host has not been through.
type absence struct {
	lockstep *lockstep
	// reason says why it was left out. It is empty for a host that waits for a later wave.
	reason string
}

const (
	factsName  = "ansible_facts"
	factPrefix = factsName + "."
	groupNames = "group_names"
)

func (p *playRun) keepLockstep() *lockstep {
	if p.lockstep == nil {
		p.lockstep = &lockstep{
			hosts: p.run.hosts, play: p.settings.name,
			assigned: map[string][]assignment{}, joined: map[string]position{},
		}
		p.run.hosts.lockstep = p.lockstep
	}
	return p.lockstep
}

func (l *lockstep) beginPass(b *batch) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batch = b
	l.followed = b.waiting() > 0
	l.now = position{}
	l.passed = true
}

func (l *lockstep) beginTask(j *job, first *member) {
	if l == nil || first.caller != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now = j.frame.position
}

// close leaves what the play has set, for the hosts that it has left out.
func (l *lockstep) close(play *playbook.Play) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batch = nil
	l.now = nil
	if !l.passed {
		play.Walk(func(t *playbook.Task) { l.assignWritten(t, nil) })
	}
}

// endTask notes what a task has set, and what it may set on hosts that it has not reached.
func (l *lockstep) endTask(j *job, all []taskOutcomes, shared bool) {
	if l == nil {
		return
	}
	at := j.frame.position
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, outcomes := range all {
		if outcomes == nil {
			continue
		}
		l.eachSet(outcomes, func(name string, v value.Value) {
			if !shared {
				v = nil
			}
			l.assign(name, assignment{at: at, shared: v})
		})
		for _, o := range outcomes {
			for _, group := range o.Effects.Groups {
				l.join(at, group.Name)
				l.join(at, group.Parents...)
			}
		}
	}
	if shared {
		return
	}
	l.assignWritten(j.task, at)
	// An include that this wave has skipped may be taken by a later one.
	skipped := !slices.ContainsFunc(all, func(outcomes taskOutcomes) bool {
		return slices.ContainsFunc(outcomes, func(o *task.Outcome) bool { return o.Include != nil })
	})
	if j.task.IsInclude() && j.task.Preloaded != nil && skipped {
		playbook.Walk(j.task.Preloaded.Steps, func(t *playbook.Task) { l.assignWritten(t, at) })
	}
}

// assignWritten notes the names that a task can be seen to set. It needs the lock.
func (l *lockstep) assignWritten(t *playbook.Task, at position) {
	unknown := assignment{at: at}
	if t.Register != "" {
		l.assign(t.Register, unknown)
	}
	for _, projection := range t.Projections {
		l.assign(projection.Name, unknown)
	}
	if t.Entry == nil {
		return
	}
	if t.Entry.JoinsGroup {
		l.assign(groupNames, unknown)
		l.join(at, "")
		if key, _ := t.Args.Get("key"); key != nil && key.Kind() == value.KindText {
			l.join(at, value.String(key))
		}
	}
	if t.Entry.SetsArguments && t.DelegateFacts == nil {
		for name := range t.Args.All() {
			l.assign(name, unknown)
		}
	}
}

// assign needs the lock. Every host and every wave repeats what the first has said.
func (l *lockstep) assign(name string, a assignment) {
	known := l.assigned[name]
	i, found := slices.BinarySearchFunc(known, a.at, func(other assignment, at position) int { return slices.Compare(other.at, at) })
	if found {
		known[i] = a
	} else {
		l.assigned[name] = slices.Insert(known, i, a)
	}
}

// join needs the lock.
func (l *lockstep) join(at position, groups ...string) {
	for _, group := range groups {
		if first, known := l.joined[group]; group != "all" && (!known || at.before(first)) {
			l.joined[group] = at
		}
	}
}

// eachSet visits the variables that a task's outcomes set on its own host.
func (l *lockstep) eachSet(outcomes taskOutcomes, visit func(name string, v value.Value)) {
	visitAll := func(variables *value.Map, prefix string) {
		for name, v := range variables.All() {
			if prefix != "" {
				name = prefix + vars.FactKey(name)
			}
			visit(name, v)
		}
	}
	whole := outcomes.whole()
	for _, o := range outcomes {
		if whole.Failed() || o.FactsHost != "" {
			continue
		}
		visitAll(o.Facts, "")
		visitAll(o.Facts, factPrefix)
		for _, included := range o.Effects.Included {
			variables, _ := included.Read(l.hosts.run.engine.Project) // The walk reports the error.
			visitAll(variables, "")
		}
		visitAll(o.Set, "")
		if o.Effects.Cacheable {
			visitAll(o.Set, factPrefix)
		}
	}
	visitAll(whole.Registered, "")
}

// aboutToSet keeps the values that a task will replace on h, if a later wave may ask for them.
func (l *lockstep) aboutToSet(j *job, h *host, outcomes taskOutcomes, followed bool) {
	at := j.frame.position
	if l == nil || !followed || len(at) == 0 {
		return
	}
	var variables *vars.Scope
	keep := func(name string) {
		if variables == nil {
			variables = l.hosts.newEntry(h).variables
		}
		before, _ := variables.Lookup(name)
		h.history = append(h.history, change{at: at, name: name, before: before})
	}
	factsKept := false
	l.eachSet(outcomes, func(name string, _ value.Value) {
		switch {
		case !isFactName(name):
			keep(name)
		case !factsKept:
			factsKept = true
			keep(factsName)
		}
	})
}
