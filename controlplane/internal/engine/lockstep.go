package engine

import (
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/proto/value"
)

// position is a point in the walk of a play. Earlier points sort first.
type position []int

// before is also true if either is unknown, as under a strategy without lock step.
func (p position) before(other position) bool {
	return p == nil || other == nil || slices.Compare(p, other) < 0
}

// at returns a position further in, unless p is unknown.
func (p position) at(indexes ...int) position {
	if p == nil {
		return nil
	}
	return slices.Concat(p, indexes)
}

// lockstep keeps waves from changing what one host sees of another. Without
// waves, all hosts of a batch are at the same task. With them, a host of an earlier
// wave is further on, and is shown as it was at this task. A host of a later wave has
// yet to set what it would have by now, so reading that fails. What nobody could foresee
// fails when that host sets it. A nil *lockstep does nothing.
type lockstep struct {
	hosts *hosts
	// play is the play's name.
	play string
	// gathers is set if it gathers facts, regroups if it may change groups, and delegates if it may delegate facts.
	gathers, regroups, delegates bool
	// free is set if its hosts walk alone, so that no position is known.
	free bool

	mu    sync.RWMutex
	batch *batch
	// pass counts those of the play, from 1.
	pass int
	// followed is set while a later wave holds more of the batch.
	followed bool
	now      position
	// assigned holds, by name, where the play sets a variable. Facts are there under both their names.
	assigned map[string][]assignment
	// notifies is set once the pass has come by a task that may notify a handler.
	notifies bool
	// included holds the names in the files of the tasks that read variables.
	included map[*playbook.Task][]string
	groups   grouping
	// batchRecord is that of the current batch. Waves may come back to one, so records holds them all.
	*batchRecord
	records map[*batch]*batchRecord
}

// batchRecord is what the passes of one batch leave for each other.
type batchRecord struct {
	reads readings
	// fetched holds, by path, the files that they have fetched.
	fetched map[string]fetch
	// groupsAtStart is the variable groups when the batch began, if the play may change it.
	groupsAtStart *value.Map
}

// assignment is a task that sets a variable, or may.
type assignment struct {
	at position
	// shared is the value if the task runs once, and so gives every host the same.
	shared value.Value
	// renews is set for a fact that the task has left as it was, on every host so far.
	renews bool
	// certain is set for a result that every host registers, unless it fails for good.
	certain bool
}

// passPoint is a point in one pass of a batch.
type passPoint struct {
	batch *batch
	pass  int
	at    position
}

// absence is a play whose tasks a host has not been through.
type absence struct {
	lockstep *lockstep
	host     *host
	// reason says why it was left out. It is empty for a host that waits for a later wave.
	reason string
}

const (
	factsName  = "ansible_facts"
	factPrefix = factsName + "."
	groupNames = "group_names"
)

func isFactName(name string) bool { return strings.HasPrefix(name, factPrefix) }

func (p *playRun) keepLockstep() *lockstep {
	if p.lockstep == nil {
		p.lockstep = &lockstep{
			hosts:     p.run.hosts,
			play:      p.settings.name,
			gathers:   p.settings.gather,
			regroups:  anyTask(p.play, mayChangeInventory),
			delegates: anyTask(p.play, mayDelegateFacts),
			free:      p.settings.free,
			assigned:  map[string][]assignment{},
			included:  map[*playbook.Task][]string{},
			groups: grouping{
				joined: map[string]position{},
				keys:   map[groupKey]position{},
				moves:  map[string][]move{},
			},
			batchRecord: &batchRecord{},
			records:     map[*batch]*batchRecord{},
		}
		p.run.hosts.lockstep = p.lockstep
	}
	return p.lockstep
}

func mayDelegateFacts(t *playbook.Task) bool { return t.DelegateFacts != nil || unknownInclude(t) }

// leaveOut notes that a host will never go through the play.
func (l *lockstep) leaveOut(h *host, reason string) {
	left := absence{lockstep: l, host: h, reason: reason}
	h.absences = append(h.absences, left)
	known := slices.ContainsFunc(l.hosts.incomplete, func(other absence) bool { return other.lockstep == l })
	if l.regroups && !known {
		l.hosts.incomplete = append(l.hosts.incomplete, left)
	}
}

func (l *lockstep) beginPass(b *batch, members []*playHost) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.records[b] == nil {
		l.records[b] = l.newRecord()
	}
	l.batchRecord = l.records[b]
	l.batch = b
	l.pass++
	l.notifies = false
	l.followed = b.waiting() > 0
	l.now = position{}
	if l.free {
		l.now = nil
	}
	l.reads.beginPass()
	for _, m := range members {
		m.host.entered = passPoint{batch: b, pass: l.pass}
	}
	if l.free {
		l.reads.foreseen = l.unknowableNames()
	}
}

func (l *lockstep) newRecord() *batchRecord {
	record := &batchRecord{fetched: map[string]fetch{}}
	if l.regroups {
		record.groupsAtStart = l.hosts.run.engine.Inventory.Groups()
	}
	return record
}

func (l *lockstep) beginTask(j *taskRun, first *playHost) {
	if l == nil || first.caller != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now = j.frame.position
	if !l.free { // Otherwise other hosts are in the middle of their tasks.
		l.reads.beginTask()
	}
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
	l.followed = false
	if l.pass == 0 {
		play.Walk(func(t *playbook.Task) { l.assignWritten(t, nil) })
	}
}

// isAhead reports whether an earlier wave was there at a task that this one has yet to finish. It needs the lock.
func (l *lockstep) isAhead(m passPoint) bool {
	return m.batch == l.batch && m.pass < l.pass && !m.at.before(l.now)
}

// endTask notes what a task has set, and what it may set on hosts that it has not reached.
func (l *lockstep) endTask(j *taskRun, runners []*playHost, all []taskOutcomes, shared bool) {
	if l == nil {
		return
	}
	at := j.frame.position
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notifies = l.notifies || len(j.task.Notify) > 0
	included := false
	for i, outcomes := range all {
		if outcomes == nil {
			continue
		}
		l.eachSet(outcomes, func(name string, v value.Value, isFact bool) {
			if shared {
				l.assign(name, assignment{at: at, shared: v})
			} else {
				l.assign(name, assignment{at: at, renews: isFact})
			}
		})
		if shared {
			continue
		}
		for _, o := range outcomes {
			included = included || o.Include != nil
			for _, group := range o.Effects.Groups {
				l.groups.join(at, group.Name)
				l.groups.join(at, group.Parents...)
			}
			l.noteFetched(at, runners[i].host, o.Effects.Fetched)
		}
	}
	switch {
	case shared:
	case included:
		l.assignWritten(j.task, at)
	default:
		l.noteTaskAhead(j.task, at)
	}
	if !shared && j.task.Register != "" && j.frame.reachedByAllHosts() {
		l.assign(j.task.Register, assignment{at: at, certain: true})
	}
}

// assign needs the lock. Every host and every wave repeats what the first has said.
func (l *lockstep) assign(name string, a assignment) {
	known := l.assigned[name]
	i, found := slices.BinarySearchFunc(known, a.at,
		func(other assignment, at position) int { return slices.Compare(other.at, at) })
	switch {
	case !found:
		l.assigned[name] = slices.Insert(known, i, a)
	case !a.renews:
		known[i] = a
	}
}

// setVisitor is told of a variable that a task sets. IsFact is set for one that a node has reported.
type setVisitor func(name string, v value.Value, isFact bool)

func (visit setVisitor) all(variables *value.Map, prefix string, isFact bool) {
	for name, v := range variables.All() {
		if prefix != "" {
			name = prefix + vars.FactKey(name)
		}
		visit(name, v, isFact)
	}
}

// eachSet visits the variables that a task's outcomes set on its own host.
func (l *lockstep) eachSet(outcomes taskOutcomes, visit setVisitor) {
	whole := outcomes.whole()
	for _, o := range outcomes {
		if !whole.Failed() && o.FactsHost == "" {
			l.eachLearnt(o, visit)
		}
	}
	visit.all(whole.Registered, "", false)
}

// eachLearnt visits those of one outcome, whichever host they are for.
func (l *lockstep) eachLearnt(o *task.Outcome, visit setVisitor) {
	visit.all(o.Facts, "", true)
	visit.all(o.Facts, factPrefix, true)
	for _, included := range o.Effects.Included {
		variables, _ := included.Read(l.hosts.run.engine.Project) // The walk reports the error.
		visit.all(variables, "", false)
	}
	visit.all(o.Set, "", false)
	if o.Effects.Cacheable {
		visit.all(o.Set, factPrefix, false)
	}
}
