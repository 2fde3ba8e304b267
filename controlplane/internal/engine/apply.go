package engine

import (
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/value"
)

// apply changes the run's state by a task's outcomes. The host m ran it, and
// learners learn from it: m alone, or all under run_once.
func (ps *pass) apply(j *taskRun, m *playHost, learners []*playHost, outcomes taskOutcomes) {
	whole := outcomes.whole()
	if !whole.Failed() {
		for _, o := range outcomes {
			ps.takeEffect(m, o.Effects)
			if o.Called || !ps.changesOnce(j) { // What a retry adopts, another host may have said.
				ps.run.hosts.noteFacts(m.host, o)
			}
		}
	}
	if j.task == ps.playRun.play.Gather {
		ps.run.hosts.noteGathered(whole.Facts)
	}
	m.host.prediction.Add(whole)
	for _, learner := range learners {
		ps.storeVariables(j, m, learner, outcomes)
	}
	if j.task.Role != nil && whole.Status != event.Skipped && whole.Status != event.Unreachable {
		if m.ranRoles == nil {
			m.ranRoles = map[string]bool{}
		}
		m.ranRoles[j.frame.identity(j.task.Role)] = true
	}
	for _, notified := range whole.Notify {
		if notified.Timing == playbook.Delayed && !slices.Contains(m.notices, notified.Name) {
			m.notices = append(m.notices, notified.Name)
		}
	}
	count(j, m.host, outcomes)
	if m.caller != nil {
		m.caller.AbsorbStep(j.task, whole, j.rescues(whole))
	}
	if whole.Failed() && !whole.Ignored {
		ps.halt(j, m, whole, j.rescues(whole))
	}
}

// rescues reports whether a rescue takes up a failure of the task.
func (j *taskRun) rescues(o *task.Outcome) bool { return j.frame.rescuable && !o.Premature }

// storeVariables stores on learner the variables that a task has set when runner ran it.
func (ps *pass) storeVariables(j *taskRun, runner, learner *playHost, outcomes taskOutcomes) {
	whole := outcomes.whole()
	store := learner.host.store
	if !whole.Failed() {
		for _, o := range outcomes {
			// Facts that were delegated in an earlier wave are where they belong already.
			if o.FactsHost != "" && o.ID.Host != runner.host.name {
				continue
			}
			ps.copyMergeTargets(j, runner, store, o)
			ps.learn(store, o)
			if o.Facts.Len() > 0 {
				learner.reconsiderVarsFiles()
			}
		}
	}
	store.Put(vars.Set, whole.Registered, ps.run.engine.Rule)
}

func count(j *taskRun, h *host, outcomes taskOutcomes) {
	whole := outcomes.whole()
	switch {
	case j.silent && !whole.Failed():
	case j.task.IsInclude() && whole.Status == event.OK:
		for _, o := range outcomes {
			if o.Include != nil {
				h.counts.OK++
			}
		}
	default:
		h.count(whole, j.task.IsResource() && !j.silent, j.rescues(whole))
	}
}

// halt takes a failed host out of the flow, until a rescue or for good.
func (ps *pass) halt(j *taskRun, m *playHost, o *task.Outcome, rescuable bool) {
	m.halted = true
	switch {
	case o.Status == event.Unreachable:
		m.host.unreachable.Store(true)
	case rescuable:
		ps.describeFailure(j, m, o)
		return
	default:
		m.host.failed.Store(true)
	}
	ps.run.hosts.failures.Add(1)
}

// describeFailure sets the variables that a rescue may read.
func (ps *pass) describeFailure(j *taskRun, m *playHost, o *task.Outcome) {
	name, _ := j.task.Name.Literal()
	if name == "" {
		name, _ = ps.renderer(j, m, nil).Text(j.task.Name)
	}
	failed := value.NewMap(3)
	failed.Set("name", value.Text(name))
	failed.Set("action", value.Text(j.task.Action))
	failed.Set("path", value.Text(j.task.Pos.String()))
	variables := value.NewMap(2).Set("ansible_failed_task", failed).Set("ansible_failed_result", o.Result.Clone())
	m.host.store.Put(vars.Set, variables, vars.Replace)
}

// storeFor is where an outcome's variables go: to own, unless they are delegated.
func (ps *pass) storeFor(own *vars.Store, o *task.Outcome) *vars.Store {
	if o.FactsHost != "" {
		return ps.run.hosts.get(o.FactsHost).store
	}
	return own
}

// copyMergeTargets copies the maps that a file of variables is to be merged into, such as a role's defaults, to where it will
// look for them.
func (ps *pass) copyMergeTargets(j *taskRun, m *playHost, store *vars.Store, o *task.Outcome) {
	for _, included := range o.Effects.Included {
		if !included.Merge {
			continue
		}
		variables, _ := included.Read(ps.run.engine.Project) // learn reports the error.
		scope := ps.site(j, m).Walk.Scope(m.host.store, nil)
		seen := &value.Map{}
		for name := range variables.All() {
			if v, ok := scope.Lookup(name); ok && v.Kind() == value.KindMap {
				seen.Set(name, v)
			}
		}
		ps.storeFor(store, o).Put(vars.Included, seen, vars.Replace)
	}
}

// learn stores the variables and facts that an outcome holds.
func (ps *pass) learn(store *vars.Store, o *task.Outcome) {
	rule := ps.run.engine.Rule
	store = ps.storeFor(store, o)
	store.AddFacts(o.Facts)
	if o.Effects.Cacheable {
		store.AddFacts(o.Set)
	}
	store.Put(vars.Set, o.Set, rule)
	for _, included := range o.Effects.Included {
		variables, err := included.Read(ps.run.engine.Project)
		if err != nil {
			ps.run.abort(err)
		}
		store.Put(vars.Included, variables, rule || vars.Rule(included.Merge))
	}
}

// takeEffect makes the changes that reach beyond one host.
func (ps *pass) takeEffect(m *playHost, effects actions.Effects) {
	r := ps.run
	if err := effects.ChangeInventory(r.engine.Inventory, m.host.name); err != nil {
		r.abort(err)
	}
	for _, stats := range effects.Stats {
		owner := "_run"
		if stats.PerHost {
			owner = m.host.name
		}
		r.statsMu.Lock()
		r.stats.Set(owner, stats.AddTo(r.stats.Map(owner)))
		r.statsMu.Unlock()
	}
}
