package engine

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
	"github.com/musterfleet/muster/controlplane/internal/engine/vars"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/value"
)

// visit is a task on one host. It implements [task.Walk].
type visit struct {
	pass   *pass
	job    *taskRun
	member *playHost
	site   task.Site
}

func (ps *pass) site(j *taskRun, m *playHost) *task.Site {
	play := ps.playRun.play
	v := &visit{pass: ps, job: j, member: m}
	v.site = task.Site{
		Task: j.task, Host: m.host.name, PlayDir: play.Dir, Walk: v, Depth: j.frame.depth,
		Gathering: j.task == play.Gather, Early: j.early, Silent: j.silent,
		Probing: j.frame.probing, Rescuable: j.frame.rescuable,
		SkippedBy: m.skippedBy, Prediction: m.host.prediction, Caller: m.caller,
	}
	return &v.site
}

// renderer renders a task's keywords outside any attempt.
func (ps *pass) renderer(j *taskRun, m *playHost, locals *value.Map) *task.Renderer {
	return task.NewRenderer(j.frame.ctx, ps.run.env, ps.site(j, m), m.host.store, locals)
}

func (v *visit) Scope(store *vars.Store, locals *value.Map) *vars.Scope {
	return v.scopeOf(v.member.host, store, locals)
}

func (v *visit) DelegateScope(name string, locals *value.Map) *vars.Scope {
	delegate := v.pass.run.hosts.get(name)
	return v.scopeOf(delegate, delegate.store, locals)
}

func (v *visit) HasHandler(name string) bool { return v.job.frame.handlers.find(name) != nil }

func (v *visit) HandlerNames() (names []string) {
	for _, h := range v.job.frame.handlers.all() {
		names = append(names, h.name)
		names = append(names, h.task.Listen...)
	}
	return names
}

func (v *visit) Sleep(ctx context.Context, length time.Duration) (err error) {
	v.pass.run.scheduler.Idle(v.member.host.name, func() { err = actions.Sleep(ctx, length) })
	v.pass.run.env.Calls.Void()
	return err
}

// Ask turns to the terminal, or in a rollout to whoever may approve it.
func (v *visit) Ask(
	ctx context.Context, id task.ID, question string, private bool,
) (answer string, answered bool, err error) {
	r := v.pass.run
	switch {
	case r.engine.Scheduler == nil:
		return r.operator.ask(ctx, question+": ", private)
	case r.engine.Options.Check || v.job.frame.probing: // Nothing that follows needs anybody's consent.
		return "", true, nil
	case private:
		return "", false, errors.New(
			"nobody can type a secret into a rollout; pass it with -e, or ask for it in a template's survey")
	}
	prompt := Prompt{ID: id.String(), Task: v.job.task.Pos.String(), Text: r.env.Secrets.Hide(question)}
	if v.pass.renderer(v.job, v.member, nil).Hidden() {
		prompt.Text = "(censored due to no_log)"
	}
	r.scheduler.Idle(v.member.host.name, func() { err = r.scheduler.Confirm(ctx, prompt) })
	return "", true, err
}

// banner announces a task once. The first host names it, after its arguments
// have registered their secrets, and the other hosts wait for that.
type banner struct {
	first *playHost
	hosts int
	// ready closes when the first host has announced the task, or will not do so soon.
	ready     chan struct{}
	readyOnce sync.Once
	shownOnce sync.Once
	task      *event.Task
	// name is that of task, for a scheduler, which may ask at any time.
	name atomic.Pointer[mask.Text]
}

func (b *banner) init(members []*playHost) {
	b.first = members[0]
	b.hosts = len(members)
	b.ready = make(chan struct{})
}

func (b *banner) release(m *playHost) {
	if m == b.first {
		b.readyOnce.Do(func() { close(b.ready) })
	}
}

// shown reports, once the task has ended, whether any of it was new to this process.
func (j *taskRun) shown() bool { return j.banner.task != nil }

// ShownName implements [Task].
func (j *taskRun) ShownName() string {
	if name := j.banner.name.Load(); name != nil {
		return name.String()
	}
	return ""
}

// isUnannounced reports whether a task goes unannounced.
func (j *taskRun) isUnannounced(m *playHost) bool {
	return j.silent || j.frame.probing || m.caller != nil
}

func (v *visit) Announce() *event.Task {
	if v.site.Rehearsal != nil {
		return nil
	}
	b, t := &v.job.banner, v.job.task
	env := v.pass.run.env
	if v.member != b.first {
		<-b.ready
	}
	b.shownOnce.Do(func() {
		b.task = &event.Task{
			Name:     env.Secrets.Rendered(v.taskName()),
			Action:   env.Secrets.Name(t.Action),
			Position: env.Secrets.Name(t.Pos.String()),
			Handler:  t.Handler,
		}
		if t.Role != nil {
			b.task.Role = env.Secrets.Name(t.Role.FullName())
		}
		b.name.Store(&b.task.Name)
		if !v.job.isUnannounced(v.member) {
			env.Sink.Emit(event.TaskStart{Task: b.task, Hosts: b.hosts})
		}
	})
	b.release(v.member)
	return b.task
}

// taskName leaves out the loop's variables: the name stands for all items.
func (v *visit) taskName() (name, written string) {
	t := v.job.task
	switch {
	case t.Name != nil && t.Name.Value.Kind() == value.KindOpaque:
		return t.Qualify(v.pass.renderer(v.job, v.member, nil).Name(t.Name)), t.Title()
	case t.Name == nil && t.Kind == playbook.IncludeRole:
		name = t.Action + " : " + cmp.Or(t.Args.Text("name"), t.Args.Text("role"))
		return name, name
	}
	return t.Title(), t.Title()
}
