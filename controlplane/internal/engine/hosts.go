package engine

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// hosts holds every machine that a run has met.
type hosts struct {
	run *run
	// hostvars is the variable of that name.
	hostvars value.Value
	// playDir and lockstep are those of the current play.
	playDir  string
	lockstep *lockstep
	// incomplete holds, for each play that may change groups, one of the hosts that it has left out.
	incomplete []absence
	// failures counts the changes to who has failed, so that lists of the others know when they are stale.
	failures atomic.Int64

	mu     sync.RWMutex
	byName map[string]*host
	// reported holds, in order, the facts that each enrolled node has given.
	reported map[string][]*value.Map
	// gathered holds the names of the facts that the plays of a rollout have gathered.
	gathered map[string]bool
}

// host is what a run knows of one machine.
type host struct {
	name string
	// listed is nil for a delegate that the inventory lacks.
	listed    *inventory.Host
	inventory vars.Layer
	store     *vars.Store
	// entry is the host's in hostvars.
	entry      func() value.Value
	prediction *task.Prediction
	outlook    calls.Outlook

	counts              event.Counts
	updated, resources  int
	failed, unreachable atomic.Bool
	gathered            bool

	// lastPlay is the last that it has taken part in, and waitsIn its batch while its wave has yet to come.
	lastPlay *playbook.Play
	waitsIn  *batch
	// absences and history say how it must look to the hosts of other waves. See [lockstep].
	absences []absence
	history  []change
	// entered is the pass in which it last began a play that waves divide.
	entered passPoint
	// factsFetched is set once [lockstep.fetchStoredFacts] has done so.
	factsFetched bool

	// neverRan names the handlers that were notified and never ran, and owed also those that failed.
	neverRan, owed []string
	// inherited names those that an earlier run has left owed.
	inherited []string
}

func newHosts(r *run) *hosts {
	all := &hosts{run: r, byName: map[string]*host{}, reported: map[string][]*value.Map{}, gathered: map[string]bool{}}
	all.hostvars = jinja.Scoped{Scope: hostvarsScope{all}}
	return all
}

// placeholderHost stands in for a host where a play has none yet.
func placeholderHost() *host {
	return &host{inventory: (*value.Map)(nil), store: &vars.Store{}, prediction: &task.Prediction{}}
}

func (all *hosts) get(name string) *host {
	all.mu.RLock()
	h, ok := all.byName[name]
	all.mu.RUnlock()
	if ok && h.listed != nil {
		return h
	}
	listed, inInventory := all.run.engine.Inventory.Host(name)
	all.mu.Lock()
	defer all.mu.Unlock()
	known, ok := all.byName[name]
	if ok && (known.listed != nil || !inInventory) {
		return known
	}
	h = placeholderHost()
	h.name = name
	if ok { // A task has added a former delegate to the inventory.
		h.store = known.store
	} else {
		all.recallFacts(h)
	}
	if inInventory {
		h.listed = listed
		h.inventory = vars.Funcs{Lookup: listed.Var, List: listed.VarNames}
	}
	h.entry = sync.OnceValue(func() value.Value {
		return jinja.Scoped{Own: true, Doubtful: all.run.engine.Scheduler != nil, Scope: all.newEntry(h)}
	})
	all.byName[name] = h
	return h
}

// clearErrors lets the failed hosts among these take part in later plays.
func (all *hosts) clearErrors(names value.List) {
	for _, name := range names {
		h := all.get(value.String(name))
		h.failed.Store(false)
		h.unreachable.Store(false)
	}
	all.failures.Add(1)
}

func (h *host) out() bool { return h.failed.Load() || h.unreachable.Load() }

// count adds a task's outcome to the recap.
func (h *host) count(o *task.Outcome, resource, rescuable bool) {
	c := &h.counts
	switch {
	case o.Status == event.Skipped:
		c.Skipped++
	case !o.Failed() || o.Ignored:
		c.OK++
		if o.Changed {
			c.Changed++
		}
		if o.Ignored {
			c.Ignored++
		}
	case o.Status == event.Unreachable:
		c.Unreachable++
	case rescuable:
		c.Rescued++
	default:
		c.Failed++
	}
	if resource {
		h.resources++
		if o.Changed {
			h.updated++
		}
	}
}

// playHost is a host within one pass of a play, or within a custom resource.
type playHost struct {
	host *host
	// halted is set by a failure, until a rescue takes it up.
	halted bool
	// clearings counts the times that it has run clear_host_errors, and recovered is set if one of them let it go on.
	clearings int
	recovered bool
	// ended is set by end_host, end_batch and end_play.
	ended bool
	// left is set by end_host alone.
	left bool
	// finished is set when the walk has come to its end, and passedOver if the play had ended before it began.
	finished, passedOver bool
	// called and touched are as in [task.Outcome], for any of its tasks.
	called, touched atomic.Bool
	work            work
	// lost is set while the host has not answered its last call.
	lost atomic.Bool
	// touchedDelegates holds the names of the other hosts that its tasks have touched.
	touchedDelegates sync.Map
	// replaying is set while a host that walks alone is still within the journal.
	replaying bool
	// leaving is the role that end_role has ended.
	leaving *playbook.Role
	// skippedBy is set while the host is in a block whose guard skipped it.
	skippedBy string
	// notices are the names that tasks have notified, and due the keys of the handlers that are to run.
	notices  []string
	due      map[string]bool
	ranRoles map[string]bool

	varsFiles []*value.Map
	// varsFilesSettled is set while the name of every vars file is known.
	varsFilesSettled bool

	// caller is the call of the custom resource that the member exists for.
	caller *task.Attempt
}

func (m *playHost) active() bool {
	return !m.halted && !m.ended && !m.host.unreachable.Load() && m.leaving == nil
}

func (m *playHost) note(j *taskRun, o *task.Outcome) {
	if o == nil {
		return
	}
	if o.Called {
		m.called.Store(true)
	}
	if o.Touched {
		m.touched.Store(true)
	}
	own := o.Delegate == "" || o.Delegate == m.host.name
	m.work.note(j, o, own)
	switch {
	case own && (o.Called || o.Status == event.Unreachable):
		m.lost.Store(o.Status == event.Unreachable)
	case !own && o.Touched:
		m.touchedDelegates.Store(o.Delegate, true)
	}
}

func (m *playHost) report(updated int) HostReport {
	h := m.host
	report := HostReport{Name: h.name, Updated: updated, Owed: slices.Concat(h.inherited, h.owed)}
	report.Called = m.called.Load()
	report.Touched = m.touched.Load()
	report.Tried = m.work.tried(m.ended)
	report.Left = m.left
	for name := range m.touchedDelegates.Range {
		report.TouchedDelegates = append(report.TouchedDelegates, name.(string))
	}
	switch {
	case h.unreachable.Load():
		report.State = HostUnreachable
	case h.failed.Load():
		report.State = HostFailed
	case m.passedOver:
		report.State = HostPassedOver
	case m.finished:
		report.State = HostFinished
		report.Lost = m.lost.Load()
		report.Cleared = m.halted || m.recovered
		// A handler that the playbook itself has dropped, as end_host does, is not owed.
		if !m.halted {
			h.owed = nil
			report.Owed = slices.Clone(h.inherited)
		}
	}
	return report
}

func where(members []*playHost, keep func(*playHost) bool) []*playHost {
	drop := func(m *playHost) bool { return !keep(m) }
	if !slices.ContainsFunc(members, drop) {
		return members
	}
	return slices.DeleteFunc(slices.Clone(members), drop)
}

// warnOfGroupNames speaks as force_valid_group_names says, in the words that scripts look for.
func (r *run) warnOfGroupNames() {
	const found = "Invalid characters were found in group names"
	name := r.engine.Inventory.OddGroupName()
	switch rule := r.engine.Behaviour.GroupNames; {
	case name == "":
	case rule == "never":
		r.env.Say(event.Detail, "%s but not replaced, as in %q", found, name)
	case rule == "always":
		r.env.Say(event.Warning, "%s and automatically replaced, as in %q", found, name)
	}
}
