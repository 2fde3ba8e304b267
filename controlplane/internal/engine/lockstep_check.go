package engine

import (
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
)

// This file checks, when a later wave gets there, that what earlier waves have read was right.

// everything is the name in a read of all of a host's variables, or of all groups.
const everything = "*"

// mostHostsNamed is of how many hosts a task may read a variable before that counts as a read of them all.
// It keeps the journal from growing with the inventory.
const mostHostsNamed = 4

// readings are what a batch's tasks have read while later waves could still change it.
type readings struct {
	// earlier holds those of the passes before this one. It does not change during a pass.
	earlier map[task.Read][]reading
	current map[task.Read][]reading
	// journaled holds those of the current task, and whether each is in the journal yet.
	journaled map[task.Read]bool
	// named counts those of them that name a host, under the read that names none.
	named map[task.Read]int
	// foreseen stands in for positions where hosts walk alone. It holds the variables that earlier passes have come to
	// set. A read of one that was not refused came before that.
	foreseen map[string]bool
}

// reading is one task's.
type reading struct {
	at position
	// refused holds, for a read of everything, the variables that it could not have used.
	refused map[string]bool
}

func (r *readings) beginPass() {
	if r.earlier == nil {
		r.earlier = map[task.Read][]reading{}
	}
	for read, all := range r.current {
		for _, one := range all {
			r.earlier[read] = addReading(r.earlier[read], one)
		}
	}
	r.current = map[task.Read][]reading{}
	r.journaled = map[task.Read]bool{}
	r.named = map[task.Read]int{}
}

func (r *readings) beginTask() {
	clear(r.journaled)
	clear(r.named)
}

func ofAnyHost(read task.Read) task.Read {
	read.Host = ""
	return read
}

// covers reports whether the current task has made a read already, or a wider one.
func (r *readings) covers(read task.Read) bool {
	_, known := r.journaled[read]
	_, widened := r.journaled[ofAnyHost(read)]
	return known || widened
}

// addReading keeps the first at each position, which was refused the least.
func addReading(all []reading, one reading) []reading {
	if slices.ContainsFunc(all, func(other reading) bool { return slices.Equal(other.at, one.at) }) {
		return all
	}
	return append(all, one)
}

// noteRead keeps a read of the current task, if a later wave may prove it wrong.
func (l *lockstep) noteRead(read task.Read) {
	if l == nil {
		return
	}
	l.mu.RLock()
	// Without lock step, it is left to chance when groups change and when delegated facts arrive.
	wanted := l.followed && (!l.free || read.Of == task.LaterHost) && !l.reads.covers(read)
	l.mu.RUnlock()
	if !wanted {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reads.covers(read) {
		return
	}
	wide := ofAnyHost(read)
	l.reads.named[wide]++
	if l.reads.named[wide] > mostHostsNamed {
		read = wide
	}
	one := reading{at: l.now}
	if read.Of == task.LaterHost && read.Name == everything {
		one.refused = l.unknowableNames()
	}
	l.reads.current[read] = addReading(l.reads.current[read], one)
	l.reads.journaled[read] = false
}

// unknowableNames needs the lock.
func (l *lockstep) unknowableNames() map[string]bool {
	names := map[string]bool{}
	for name := range l.assigned {
		if a, found := l.lastAssignment(name, true); found && a.shared == nil {
			names[name] = true
		}
	}
	return names
}

// unjournaledReads returns those that the next outcome must take with it. One outcome of a task stands for all its
// hosts.
func (l *lockstep) unjournaledReads() (reads []task.Read) {
	if l == nil {
		return nil
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	for read, journaled := range l.reads.journaled {
		if !journaled {
			reads = append(reads, read)
		}
	}
	slices.SortFunc(reads, task.Read.Compare)
	return reads
}

// noteJournaled takes the reads of an outcome that is in the journal, be it from this process or an earlier one.
func (l *lockstep) noteJournaled(reads []task.Read) {
	if l == nil {
		return
	}
	for _, read := range reads {
		l.noteRead(read)
		l.mu.Lock()
		l.reads.journaled[read] = true
		l.mu.Unlock()
	}
}

// anyAfter reports whether an earlier wave has read anything past a position.
func (r *readings) anyAfter(at position) bool {
	for read := range r.earlier {
		if r.after(at, read, "") {
			return true
		}
	}
	return false
}

// after reports whether an earlier wave has made a read past a position, in which it was not refused that name.
func (r *readings) after(at position, read task.Read, name string) bool {
	return slices.ContainsFunc(r.earlier[read],
		func(one reading) bool { return at.before(one.at) && !one.refused[name] })
}

// ofGroupAfter reports whether an earlier wave has read a group past a position.
func (r *readings) ofGroupAfter(at position, group string) bool {
	for read := range r.earlier {
		named := read.Of == task.Groups && (read.Name == group || inventory.Mentions(read.Name, group))
		if named && r.after(at, read, "") {
			return true
		}
	}
	return false
}

// readsOf lists the reads that a variable of the snapshot's host may have been part of.
func (s *snapshot) readsOf(variable string) (reads []task.Read) {
	subjects := []task.Subject{task.LaterHost}
	if !s.own {
		subjects = append(subjects, task.OtherHost)
	}
	names := []string{variable, everything}
	if s.through {
		subjects = append(subjects, task.OwnHost)
		// Which of its own facts a host has read is not known, and gathering always changes some.
		if isFactName(variable) && !s.regathered {
			names = append(names, factsName)
		}
	}
	for _, of := range subjects {
		for _, name := range names {
			reads = append(reads, task.Read{Of: of, Name: name}, task.Read{Of: of, Name: name, Host: s.host.name})
		}
	}
	return reads
}

func (r *readings) anyOf(reads []task.Read) bool {
	return slices.ContainsFunc(reads, func(read task.Read) bool { return r.earlier[read] != nil })
}

// check returns an error if an earlier wave has read what a task has now changed on a host, at a point past that task.
func (r *readings) check(at position, s *snapshot, changes []change, moved []string) error {
	for _, group := range moved {
		if r.ofGroupAfter(at, group) {
			return earlyReadError(
				"this task has moved %s into or out of the group %s, which an earlier wave has read without that; "+
					"group the hosts in an earlier play",
				s.host.name,
				group,
			)
		}
	}
	for _, c := range changes {
		for _, read := range s.readsOf(c.name) {
			if r.after(at, read, c.name) && !r.foreseen[c.name] {
				return earlyReadError("this task has changed %s on %s, which an earlier wave has read as it was before; "+
					"set it in an earlier play", c.name, s.host.name)
			}
		}
	}
	return nil
}

func earlyReadError(format string, args ...any) error {
	return &source.Error{
		Message: fmt.Sprintf(format, args...),
		Hint:    "the hosts of the earlier waves may have been given the wrong value",
	}
}

// failMisread fails a host's task after all. Nothing ignores or rescues that, since the harm is on other hosts.
func (ps *pass) failMisread(j *taskRun, m *playHost, err error) {
	input := task.Input{ID: ps.id(j, m, ":misread"), Store: m.host.store}
	refuse := func(a *task.Attempt) *task.Outcome { return a.Refuse(source.At(j.task.Pos, err)) }
	ps.evaluate(j, m, input, event.Whole, refuse)
	failed := &task.Outcome{Status: event.Failed}
	m.host.count(failed, false, false)
	ps.halt(j, m, failed, false)
	ps.misread.Store(true)
}

// haltAfterMisread leaves hosts that walk alone to come to the end of the wave.
func (ps *pass) haltAfterMisread(j *taskRun) {
	if !ps.free {
		ps.haltAll(ps.members, j, false)
	}
}
