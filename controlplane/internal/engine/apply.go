package engine

import (
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/actions"
	"github.com/musterfleet/muster/controlplane/internal/event"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/controlplane/internal/vars"
	"github.com/musterfleet/muster/proto/value"
)

// ending is how a task ended on one host: the outcomes of a loop's items, if
// any, and last that of the task as a whole. It is empty if the run was over first.
type ending []*Outcome

func (e ending) whole() *Outcome { return e[len(e)-1] }

// apply changes the run's state by a task's outcomes. The host m ran it, and
// those in sharing learn from it: m alone, or all under run_once.
func (b *batch) apply(j *job, m *member, sharing []*member, e ending) {
	whole := e.whole()
	for _, o := range e {
		if !whole.failed() {
			b.takeEffect(m, o.Effects)
		}
	}
	m.prediction.add(whole)
	for _, learner := range sharing {
		for _, o := range e {
			if !whole.failed() {
				b.underlay(j, m, learner.store, o)
				b.learn(learner.store, o)
			}
		}
		learner.store.Put(vars.Set, whole.Registered, b.Compiler.Rule)
	}
	if j.task.Role != nil && whole.Status != event.Skipped {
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
	b.count(j, m, e)
	if m.within != nil {
		m.within.absorb(j, e)
	}
	if whole.failed() && !whole.Ignored {
		b.halt(j, m, whole)
	}
}

func (b *batch) count(j *job, m *member, e ending) {
	whole := e.whole()
	switch kind := j.task.Kind; {
	case j.silent && !whole.failed():
	case (kind == playbook.IncludeTasks || kind == playbook.IncludeRole) && whole.Status == event.OK:
		for _, o := range e {
			if o.Include != nil {
				m.counts.OK++
			}
		}
	default:
		m.count(whole, j.task.IsResource() && !j.silent, j.frame.rescuable)
	}
}

// halt takes a failed host out of the flow, until a rescue or for good.
func (b *batch) halt(j *job, m *member, o *Outcome) {
	m.halted = true
	if o.Status == event.Failed && j.frame.rescuable {
		name, _ := j.task.Name.Literal()
		if rendered, err := b.newTurn(j, m).text(j.task.Name); name == "" && err == nil {
			name = rendered
		}
		task := value.NewMap(3).Set("name", value.Text(name)).Set("action", value.Text(j.task.Action)).Set("path", value.Text(j.task.Pos.String()))
		m.store.Put(vars.Set, value.NewMap(2).Set("ansible_failed_task", task).Set("ansible_failed_result", o.Result.Clone()), vars.Replace)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	m.unreachable = m.unreachable || o.Status == event.Unreachable
	m.failed = m.failed || o.Status == event.Failed
	b.standing.Store(nil)
}

// storeFor is where an outcome's variables go: to own, unless they are delegated.
func (b *batch) storeFor(own *vars.Store, o *Outcome) *vars.Store {
	if o.FactsHost != "" {
		return b.host(o.FactsHost).store
	}
	return own
}

// underlay copies the maps that include_vars was asked to merge into, such as a role's defaults, to where it will look for them.
func (b *batch) underlay(j *job, m *member, store *vars.Store, o *Outcome) {
	for _, included := range o.Effects.Included {
		if !included.Merge {
			continue
		}
		variables, _ := included.Read(b.Compiler.Files) // learn reports the error.
		scope, seen := b.newTurn(j, m).scope, &value.Map{}
		for name := range variables.All() {
			if v, ok := scope.Lookup(name); ok && v.Kind() == value.KindMap {
				seen.Set(name, v)
			}
		}
		b.storeFor(store, o).Put(vars.Included, seen, vars.Replace)
	}
}

// learn stores the variables and facts that an outcome holds.
func (b *batch) learn(store *vars.Store, o *Outcome) {
	store = b.storeFor(store, o)
	if store.AddFacts(o.Facts); o.Effects.Cacheable {
		store.AddFacts(o.Set)
	}
	store.Put(vars.Set, o.Set, b.Compiler.Rule)
	for _, included := range o.Effects.Included {
		variables, err := included.Read(b.Compiler.Files)
		if err != nil {
			b.abort(err)
		}
		store.Put(vars.Included, variables, b.Compiler.Rule || vars.Rule(included.Merge))
	}
}

// takeEffect makes the changes that reach beyond one host.
func (b *batch) takeEffect(m *member, effects actions.Effects) {
	for _, added := range effects.Hosts {
		if _, err := b.Inventory.AddHost(added.Name, added.Groups, added.Vars); err != nil {
			b.abort(err)
		}
	}
	for _, group := range effects.Groups {
		if _, err := b.Inventory.AddToGroup(m.name, group.Name, group.Parents); err != nil {
			b.abort(err)
		}
	}
	for _, stats := range effects.Stats {
		owner := "_run"
		if stats.PerHost {
			owner = m.name
		}
		b.mu.Lock()
		b.stats.Set(owner, stats.AddTo(b.stats.Map(owner)))
		b.mu.Unlock()
	}
}

// enforce stops the hosts that did not fail, where the play asks for that.
func (b *batch) enforce(j *job, members []*member, once bool) {
	failed := slices.IndexFunc(members, func(m *member) bool { return m.halted })
	if failed < 0 || b.free || members[0].within != nil {
		return
	}
	fatal, _ := b.newTurn(j, members[failed]).flag(j.task.AnyErrorsFatal, false)
	switch {
	case b.tooManyFailed():
		members = b.members
		b.say(event.Notice, "NO MORE HOSTS LEFT: more than %g%% of the batch failed", b.maxFailPercentage)
	case fatal && !j.frame.rescuable:
		members = b.members
		b.say(event.Notice, "NO MORE HOSTS LEFT: any_errors_fatal is set")
	case !fatal && !once:
		return
	case !fatal: // As in Ansible, a rescue takes up only the host that ran the task.
		j = &job{task: j.task, frame: frame{ctx: j.frame.ctx}}
	}
	for _, m := range where(members, (*member).active) {
		b.halt(j, m, &Outcome{Status: event.Failed})
	}
}

func (b *batch) tooManyFailed() bool {
	failed := len(where(b.members, func(m *member) bool { return m.out() }))
	return b.maxFailPercentage >= 0 && float64(failed)*100 > b.maxFailPercentage*float64(len(b.members))
}

// reached reports whether the task is at or past the one that --start-at-task names.
func (b *batch) reached(task *playbook.Task) bool {
	if b.started.Load() || task == b.play.Gather {
		return true
	}
	title := task.Title()
	_, bare, _ := strings.Cut(title, " : ")
	if matchesGlob(b.StartAtTask, title) || matchesGlob(b.StartAtTask, bare) {
		b.started.Store(true)
	}
	return b.started.Load()
}
