package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// This file shows a host's variables as they would be without waves.

// waits reports whether the host is in a later wave of the current batch.
func (e hostEntry) waits() bool {
	l := e.hosts.lockstep
	return l != nil && e.host.waitsIn != nil && e.host.waitsIn == l.batch
}

// missedPlays lists the plays that the host has not been through, the last first.
func (e hostEntry) missedPlays() (plays []absence) {
	if e.waits() {
		plays = append(plays, absence{lockstep: e.hosts.lockstep, host: e.host})
	}
	for _, left := range slices.Backward(e.host.absences) {
		plays = append(plays, left)
	}
	return plays
}

// inStep reports whether waves have no bearing on how the host looks.
func (e hostEntry) inStep() bool { return e.hosts.lockstep == nil && len(e.host.absences) == 0 }

// lastAssignment returns the last before the current task. It needs the lock.
func (l *lockstep) lastAssignment(name string, trustRenewals bool) (assignment, bool) {
	for _, a := range slices.Backward(l.assigned[name]) {
		if a.at.before(l.now) && (!a.renews || !trustRenewals) {
			return a, true
		}
	}
	return assignment{}, false
}

// lookup returns what the play would have set a variable to on the host, if it would have.
func (m absence) lookup(name string, defined bool) (value.Value, bool) {
	l, host := m.lockstep, m.host.name
	// A fact that others have found unchanged is checked when the host's own wave gathers it.
	trustRenewals := m.reason == "" && (defined || m.host.gathered)
	l.mu.RLock()
	a, found := l.lastAssignment(name, trustRenewals)
	l.mu.RUnlock()
	switch {
	case !found && l.hosts.isGathered(name) && m.lacksFacts():
		return m.noFacts(), true
	case !found:
		return nil, false
	case a.shared != nil:
		return a.shared, true
	case m.reason == "":
		return jinja.Unknowable{
			Message: fmt.Sprintf(
				"this play sets %s, and has not done so on %s, which is in a later wave; set it in an earlier play",
				name, host),
			Hint:   "a play that only sets variables or gathers facts runs on all its hosts at once",
			Exists: defined || a.certain,
		}, true
	}
	return jinja.Unknowable{
		Message: fmt.Sprintf("the play %q sets %s, and has not done so on %s, which %s", l.play, name, host, m.reason),
		Hint:    "start a new rollout that has this host too",
		Exists:  defined || a.certain,
	}, true
}

// lacksFacts reports whether the play would have gathered the host's facts, and none are at hand.
func (m absence) lacksFacts() bool {
	return m.lockstep.gathers && !m.host.gathered && !wereGathered(m.host.store.Facts())
}

func (m absence) noFacts() jinja.Unknowable {
	if m.reason == "" {
		return jinja.Unknowable{
			Message: fmt.Sprintf(
				"%s gave no facts before the first wave, and has none stored; gather them in an earlier play",
				m.host.name),
			Hint: "a play that only gathers facts runs on all its hosts at once, and waits for those that are away",
		}
	}
	return jinja.Unknowable{
		Message: fmt.Sprintf("the play %q gathers facts, and has none of %s, which %s", m.lockstep.play, m.host.name,
			m.reason),
		Hint: "start a new rollout that has this host too",
	}
}

// names lists the variables and facts that the play has set on other hosts.
func (m absence) names() []string {
	m.lockstep.mu.RLock()
	names := slices.Sorted(maps.Keys(m.lockstep.assigned))
	m.lockstep.mu.RUnlock()
	if m.lacksFacts() {
		names = append(names, m.lockstep.hosts.gatheredNames()...)
	}
	return names
}

// inLockstep corrects what a variable or a fact of the host is now to what it would be without waves.
func (e hostEntry) inLockstep(name string, v value.Value, defined bool) (value.Value, bool) {
	switch {
	case e.inStep() || name == "groups":
		return v, defined
	case name == factsName:
		return e.facts(), true
	}
	v, defined = e.corrected(name, v, defined)
	if _, refused := v.(jinja.Unknowable); !refused {
		e.noteRead(name)
	}
	return v, defined
}

func (e hostEntry) corrected(name string, v value.Value, defined bool) (value.Value, bool) {
	if before, changed := e.earlierValue(name); changed {
		v = before
		defined = before != nil
	}
	for _, play := range e.missedPlays() {
		if set, ok := play.lookup(name, defined); ok {
			return set, true
		}
	}
	return v, defined
}

func (e hostEntry) noteRead(name string) {
	switch l := e.hosts.lockstep; {
	case e.waits():
		l.noteRead(task.Read{Of: task.LaterHost, Name: name, Host: e.host.name})
	case l != nil && l.delegates:
		l.noteRead(task.Read{Of: task.OtherHost, Name: name, Host: e.host.name})
	}
}

// ownReads is an empty layer of a host's scope. It notes what the host reads of itself, since a later wave may yet
// delegate a fact to it.
type ownReads struct {
	lockstep *lockstep
	host     string
}

func (r ownReads) Get(name string) (value.Value, bool) {
	r.lockstep.noteRead(task.Read{Of: task.OwnHost, Name: name, Host: r.host})
	return nil, false
}

func (ownReads) Names() []string { return nil }

// earlierValue returns what a variable was at the current task, if an earlier wave has gone on to change it since.
func (e hostEntry) earlierValue(name string) (before value.Value, changed bool) {
	l := e.hosts.lockstep
	if l == nil || len(e.host.history) == 0 {
		return nil, false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, c := range e.host.history {
		if c.name == name && l.isAhead(c.passPoint) {
			return c.before, true
		}
	}
	return nil, false
}

// namesInLockstep corrects the list of the host's variables, or with [factPrefix] that of its facts.
func (e hostEntry) namesInLockstep(names []string, prefix string) []string {
	if e.inStep() {
		return names
	}
	e.noteRead(everything)
	for _, play := range e.missedPlays() {
		for _, name := range play.names() {
			key, hasPrefix := strings.CutPrefix(name, prefix)
			if hasPrefix && !isFactName(key) && !slices.Contains(names, key) {
				names = append(names, key)
			}
		}
	}
	return slices.DeleteFunc(names, func(key string) bool {
		v := e.current(prefix + key)
		_, defined := e.corrected(prefix+key, v, v != nil)
		return !defined
	})
}

// facts returns ansible_facts in a form that shows which of them are read.
func (e hostEntry) facts() jinja.Scoped {
	facts := jinja.Scoped{Scope: entryFacts{e}, Doubtful: true}
	for _, play := range e.missedPlays() {
		if play.lacksFacts() {
			facts.Unlisted = new(play.noFacts())
		}
	}
	return facts
}

type entryFacts struct{ entry hostEntry }

func (f entryFacts) Lookup(key string) (value.Value, bool) {
	v := f.entry.current(factPrefix + key)
	v, defined := f.entry.inLockstep(factPrefix+key, v, v != nil)
	if defined {
		return v, true
	}
	if missing := f.entry.facts().Unlisted; missing != nil {
		return *missing, true
	}
	return nil, false
}

func (f entryFacts) Names() []string {
	return f.entry.namesInLockstep(f.entry.host.store.Facts().Names(), factPrefix)
}
