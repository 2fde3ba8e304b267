package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/jinja"
	"github.com/musterfleet/muster/proto/value"
)

func isFactName(name string) bool { return strings.HasPrefix(name, factPrefix) }

// missedPlays lists the plays that the host has not been through, the last first.
func (e hostEntry) missedPlays() (plays []absence) {
	if l := e.hosts.lockstep; l != nil && e.host.waitsIn != nil && e.host.waitsIn == l.batch {
		plays = append(plays, absence{lockstep: l})
	}
	for _, left := range slices.Backward(e.host.absences) {
		plays = append(plays, left)
	}
	return plays
}

// lookup returns what the play would have set a variable to on a host, if it would have.
func (m absence) lookup(host, name string) (value.Value, bool) {
	l := m.lockstep
	l.mu.RLock()
	defer l.mu.RUnlock()
	for _, a := range slices.Backward(l.assigned[name]) {
		switch {
		case !a.at.before(l.now):
		case a.shared != nil:
			return a.shared, true
		case m.reason == "":
			return jinja.Unknowable{
				Message: fmt.Sprintf("this play sets %s, and has not done so on %s, which is in a later wave; set it in an earlier play", name, host),
				Hint:    "a play that only sets variables or gathers facts runs on all its hosts at once",
			}, true
		default:
			return jinja.Unknowable{
				Message: fmt.Sprintf("the play %q sets %s, and has not done so on %s, which %s", l.play, name, host, m.reason),
				Hint:    "start a new rollout that has this host too",
			}, true
		}
	}
	return nil, false
}

// names lists the variables that the play has set on other hosts.
func (m absence) names() []string {
	m.lockstep.mu.RLock()
	defer m.lockstep.mu.RUnlock()
	return slices.Sorted(maps.Keys(m.lockstep.assigned))
}

// inLockstep corrects what a variable of the host is now to what it would be without waves.
func (e hostEntry) inLockstep(name string, v value.Value, defined bool) (value.Value, bool) {
	if before, changed := e.earlierValue(name); changed {
		return before, before != nil
	}
	plays := e.missedPlays()
	if name == factsName && len(plays) > 0 {
		return e.factsInLockstep(v.(*value.Map), plays), true
	}
	for _, play := range plays {
		if set, ok := play.lookup(e.host.name, name); ok {
			return set, true
		}
	}
	return v, defined
}

// earlierValue returns what a variable was at the current task, if the host has gone on to change it since.
func (e hostEntry) earlierValue(name string) (before value.Value, changed bool) {
	l := e.hosts.lockstep
	if l == nil || len(e.host.history) == 0 {
		return nil, false
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if e.host.historyIn != l.batch {
		return nil, false
	}
	for _, c := range e.host.history {
		if c.name == name && !c.at.before(l.now) {
			return c.before, true
		}
	}
	return nil, false
}

func (e hostEntry) factsInLockstep(facts *value.Map, plays []absence) *value.Map {
	corrected := facts
	for _, play := range slices.Backward(plays) {
		for _, name := range play.names() {
			if !isFactName(name) {
				continue
			}
			set, ok := play.lookup(e.host.name, name)
			if !ok {
				continue
			}
			if corrected == facts {
				corrected = facts.Clone()
			}
			corrected.Set(strings.TrimPrefix(name, factPrefix), set)
		}
	}
	return corrected
}

// namesInLockstep corrects the list of the host's variables.
func (e hostEntry) namesInLockstep(names []string) []string {
	plays := e.missedPlays()
	if len(plays) == 0 && len(e.host.history) == 0 {
		return names
	}
	for _, play := range plays {
		for _, name := range play.names() {
			if !isFactName(name) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, defined := e.Lookup(name)
		return !defined
	})
}

// groups returns the variable of that name. While hosts of a later wave may yet join a group, reading it fails.
func (l *lockstep) groups(all *value.Map) value.Value {
	if l == nil {
		return all
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if !l.followed {
		return all
	}
	unsettled := map[string]bool{}
	for group, at := range l.joined {
		if at.before(l.now) {
			unsettled[group] = true
		}
	}
	if len(unsettled) == 0 {
		return all
	}
	return jinja.Scoped{Scope: unsettledGroups{all, unsettled}}
}

type unsettledGroups struct {
	all       *value.Map
	unsettled map[string]bool
}

func (g unsettledGroups) Names() []string { return g.all.Names() }

func (g unsettledGroups) Lookup(name string) (value.Value, bool) {
	members, exists := g.all.Get(name)
	if exists && !g.unsettled[name] {
		return members, true
	}
	return jinja.Unknowable{
		Message: fmt.Sprintf("this play puts hosts in groups, and those of later waves may yet join %s; group them in an earlier play", name),
		Hint:    "a play that only groups hosts runs on all of them at once",
	}, true
}
