package engine

import (
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
)

// This file reads from the playbook what later waves may set on a way that this wave has not taken.

// passOver notes the steps, from the one at index first, that no host of this wave gets to.
func (l *lockstep) passOver(steps []playbook.Step, first int, at position) {
	if l == nil || at == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.assignPositions(steps, first, at)
}

// passOverHandler notes one that no host of this wave has notified.
func (l *lockstep) passOverHandler(t *playbook.Task, at position) {
	if l == nil || at == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notifies {
		l.noteTaskAhead(t, at)
	}
}

// assignPositions gives each task the position that the walk would. It needs the lock.
func (l *lockstep) assignPositions(steps []playbook.Step, first int, at position) {
	for i := first; i < len(steps); i++ {
		switch step := steps[i].(type) {
		case *playbook.Block:
			l.assignPositions(step.Body, 0, at.at(i, 0))
			l.assignPositions(step.Rescue, 0, at.at(i, 1))
			l.assignPositions(step.Always, 0, at.at(i, 2))
		case *playbook.Task:
			l.noteTaskAhead(step, at.at(i))
		}
	}
}

// noteTaskAhead needs the lock.
func (l *lockstep) noteTaskAhead(t *playbook.Task, at position) {
	l.notifies = l.notifies || len(t.Notify) > 0
	l.assignWritten(t, at)
	if !t.IsInclude() || t.Preloaded == nil {
		return
	}
	firstItem := 0
	if t.Loop != nil {
		firstItem = 1
	}
	l.assignPositions(t.Preloaded.Steps, 0, at.at(firstItem))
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
		l.groups.noteWrittenGroups(at, t.Args)
	}
	if t.DelegateFacts != nil {
		return
	}
	if t.Entry.SetsArguments {
		for name := range t.Args.All() {
			l.assign(name, unknown)
		}
	}
	if t.Entry.ReadsVariables {
		for _, name := range l.includedNames(t) {
			l.assign(name, unknown)
		}
	}
}

// includedNames needs the lock.
func (l *lockstep) includedNames(t *playbook.Task) []string {
	names, known := l.included[t]
	if !known {
		project := l.hosts.run.engine.Project
		find := func(name string) (string, error) { return project.FindFile(t.Search, t.Entry.SearchDirectory, name) }
		names = actions.IncludedNames(t.Args, find, project)
		l.included[t] = names
	}
	return names
}
