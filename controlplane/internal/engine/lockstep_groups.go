package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/value"
)

// This file shows groups as they would be without waves.

// grouping is what a play does to groups.
type grouping struct {
	// joined holds where it first changes each group, or may, and keys where it first makes groups of such names.
	joined map[string]position
	keys   map[groupKey]position
	// moves holds, by group, what the waves have changed.
	moves map[string][]move
}

// groupKey is what is known of the name of a group that a template gives.
type groupKey struct{ prefix, suffix string }

func (k groupKey) matches(name string) bool {
	return strings.HasPrefix(name, k.prefix) && strings.HasSuffix(name, k.suffix)
}

// move is the hosts that one task of one pass has put in a group, or taken from it.
type move struct {
	passPoint
	hosts []string
}

func keepFirst[K comparable](positions map[K]position, key K, at position) {
	if first, known := positions[key]; !known || at.before(first) {
		positions[key] = at
	}
}

func (g *grouping) join(at position, groups ...string) {
	for _, group := range groups {
		if group != "all" {
			keepFirst(g.joined, group, at)
		}
	}
}

// noteWrittenGroups notes the groups that the written arguments of a task name.
func (g *grouping) noteWrittenGroups(at position, args *value.Map) {
	hyphenated := func(text string) string { return strings.ReplaceAll(text, " ", "-") }
	key, _ := args.Get("key")
	template, isTemplate := key.(*jinja.Template)
	switch {
	case isTemplate:
		prefix, suffix := template.Ends()
		keepFirst(g.keys, groupKey{hyphenated(prefix), hyphenated(suffix)}, at)
	case key != nil && key.Kind() < value.KindList:
		g.join(at, hyphenated(value.String(key)))
	default:
		keepFirst(g.keys, groupKey{}, at)
	}
}

func (g *grouping) move(now passPoint, host string, groups []string) {
	for _, group := range groups {
		moves := g.moves[group]
		last := len(moves) - 1
		if last < 0 || moves[last].pass != now.pass || !slices.Equal(moves[last].at, now.at) {
			moves = append(moves, move{passPoint: now})
			last++
		}
		moves[last].hosts = append(moves[last].hosts, host)
		g.moves[group] = moves
	}
}

// mayJoin reports whether the host, had it been through the play so far, might have changed a group.
// Of the groups that a template may name, one that exists is taken to be left alone until a host joins it.
func (m absence) mayJoin(group string, exists bool) bool {
	l := m.lockstep
	l.mu.RLock()
	defer l.mu.RUnlock()
	if at, joined := l.groups.joined[group]; joined && at.before(l.now) {
		return true
	}
	for key, at := range l.groups.keys {
		if !exists && key.matches(group) && at.before(l.now) {
			return true
		}
	}
	return false
}

// joinedGroups lists those that the play has changed so far, or may have. A * stands for what a template gives.
func (m absence) joinedGroups() (names []string) {
	l := m.lockstep
	l.mu.RLock()
	defer l.mu.RUnlock()
	for group, at := range l.groups.joined {
		if at.before(l.now) {
			names = append(names, group)
		}
	}
	for key, at := range l.groups.keys {
		if at.before(l.now) {
			names = append(names, key.prefix+"*"+key.suffix)
		}
	}
	slices.Sort(names)
	return names
}

func (m absence) unsettled(group string) jinja.Unknowable {
	if m.reason == "" {
		return jinja.Unknowable{
			Message: fmt.Sprintf(
				"this play puts hosts in groups, and those of later waves may yet join %s; group them in an earlier play",
				group),
			Hint: "a play that only groups hosts runs on all of them at once",
		}
	}
	return jinja.Unknowable{
		Message: fmt.Sprintf("the play %q puts hosts in groups such as %s, and has not done so for %s, which %s",
			m.lockstep.play, group, m.host.name, m.reason),
		Hint: "start a new rollout that has this host too",
	}
}

// groupsScope is the variable groups while waves bear on it.
type groupsScope struct {
	all *value.Map
	// lockstep is nil unless the current play may change groups.
	lockstep *lockstep
	// missed are the plays that may change groups, and that some host has not been through.
	missed []absence
}

func (all *hosts) groupsScope() groupsScope {
	g := groupsScope{all: all.run.engine.Inventory.Groups(), missed: all.incomplete}
	if l := all.lockstep; l != nil && l.regroups {
		g.lockstep = l
		if l.followed {
			g.missed = append([]absence{{lockstep: l}}, g.missed...)
		}
	}
	return g
}

// groups returns the variable of that name.
func (all *hosts) groups() value.Value {
	g := all.groupsScope()
	if g.lockstep == nil && len(g.missed) == 0 {
		return g.all
	}
	scoped := jinja.Scoped{Scope: g}
	for _, play := range g.missed {
		if joined := play.joinedGroups(); len(joined) > 0 {
			scoped.Unlisted = new(play.unsettled(joined[0]))
			break
		}
	}
	return scoped
}

func (g groupsScope) Names() []string {
	g.lockstep.noteRead(task.Read{Of: task.Groups, Name: everything})
	return slices.DeleteFunc(g.all.Names(), func(name string) bool {
		_, exists := g.members(name)
		return !exists
	})
}

func (g groupsScope) Lookup(name string) (value.Value, bool) {
	members, exists := g.members(name)
	for _, play := range g.missed {
		if play.mayJoin(name, exists) {
			return play.unsettled(name), true
		}
	}
	g.lockstep.noteRead(task.Read{Of: task.Groups, Name: name})
	return members, exists
}

// members undoes what earlier waves have done to a group past the current task.
func (g groupsScope) members(name string) (value.Value, bool) {
	current, exists := g.all.Get(name)
	moved := g.lockstep.movedAhead(name)
	if len(moved) == 0 && !g.reordered(name) {
		return current, exists
	}
	members := value.List{}
	listed := map[string]bool{}
	value.EachScalar(current, func(host string) { listed[host] = true })
	// A host that has moved was a member only if it is none now. Those from the start keep their places.
	take := func(host string) {
		if listed[host] != moved[host] {
			members = append(members, value.Text(host))
		}
		delete(listed, host)
		delete(moved, host)
	}
	atStart, existed := g.lockstep.groupsAtStart.Get(name)
	value.EachScalar(atStart, take)
	value.EachScalar(current, take)
	return members, existed || len(members) > 0
}

// reordered reports whether a group is all, and the waves so far have left it in another order than it began in.
// Joining a group can move a host in that list. It usually ends up as it began, which [lockstep.checkOrder] makes sure
// of.
func (g groupsScope) reordered(name string) bool {
	l := g.lockstep
	return name == "all" && l != nil && l.followed && !sameOrder(l.groupsAtStart, g.all)
}

// sameOrder compares the group all in two values of the variable groups, leaving aside the hosts that were added.
func sameOrder(before, after *value.Map) bool {
	if before == after {
		return true
	}
	wanted, _ := before.Get("all")
	found, _ := after.Get("all")
	rest := wanted.(value.List)
	for _, host := range found.(value.List) {
		if len(rest) > 0 && rest[0] == host {
			rest = rest[1:]
		}
	}
	return len(rest) == 0
}

// checkOrder follows a task that has put hosts in groups. In the last wave, the order of all is the one without waves.
func (l *lockstep) checkOrder(j *taskRun) error {
	if l == nil || l.followed || j.frame.position == nil || j.task.Entry == nil || !j.task.Entry.JoinsGroup {
		return nil
	}
	if !l.reads.ofGroupAfter(j.frame.position, "all") ||
		sameOrder(l.groupsAtStart, l.hosts.run.engine.Inventory.Groups()) {
		return nil
	}
	return earlyReadError(
		"this task has changed the order of the group all, which an earlier wave has read as it was before; " +
			"group the hosts in an earlier play",
	)
}

// movedAhead returns the hosts that earlier waves have moved into or out of a group past the current task.
func (l *lockstep) movedAhead(group string) map[string]bool {
	if l == nil {
		return nil
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	moved := map[string]bool{}
	for _, m := range l.groups.moves[group] {
		if !l.isAhead(m.passPoint) {
			continue
		}
		for _, host := range m.hosts {
			moved[host] = true
		}
	}
	return moved
}

// ReadHosts refuses a pattern that names a group whose members are not those that it would have without waves.
func (v *visit) ReadHosts(pattern string) error {
	g := v.pass.run.hosts.groupsScope()
	if g.lockstep == nil && len(g.missed) == 0 {
		return nil
	}
	for _, group := range slices.Concat(g.all.Names(), inventory.Names(pattern)) {
		_, isHost := v.pass.run.engine.Inventory.Host(group)
		if isHost || !inventory.Mentions(pattern, group) {
			continue
		}
		members, _ := g.Lookup(group)
		if unknowable, refused := members.(jinja.Unknowable); refused {
			return unknowable.Err()
		}
		if g.reordered(group) {
			return absence{lockstep: g.lockstep}.unsettled("other groups, which changes the order of all").Err()
		}
		if len(g.lockstep.movedAhead(group)) > 0 {
			return jinja.Unknowable{
				Message: fmt.Sprintf(
					"a later task of this play changes the group %s, and has done so in an earlier wave; "+
						"group the hosts in an earlier play",
					group,
				),
				Hint: "the variable groups shows it as it was",
			}.Err()
		}
	}
	g.lockstep.noteRead(task.Read{Of: task.Groups, Name: pattern})
	return nil
}
