// Package lookahead works out what the compiler leaves to the run, as far as the files and the inventory tell: what
// includes bring in, and which tasks need something that muster lacks. It serves plan and lint, and never a run.
package lookahead

import (
	"context"
	"errors"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/lang/inventory"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// Findings is what looking ahead has found.
type Findings struct {
	// Unseen says, for an include, why some or all of what it brings in is not known.
	Unseen map[*playbook.Task]string
	// Faults says why a task cannot run.
	Faults map[*playbook.Task]*source.Error
	// Warnings holds the faults that matter only on some path, and Errors those that are sure to stop a run.
	Warnings, Errors []*source.Error
	// LookupInPython reports whether a lookup runs through the bridge.
	LookupInPython func(name string) bool

	fragments map[*playbook.Task][]*playbook.Fragment
}

// Fragments returns all that an include or a custom resource is known to bring in.
func (f *Findings) Fragments(t *playbook.Task) []*playbook.Fragment {
	if t.Preloaded != nil {
		return []*playbook.Fragment{t.Preloaded}
	}
	return f.fragments[t]
}

// Err joins the errors.
func (f *Findings) Err() error {
	var errs []error
	for _, err := range f.Errors {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// walker goes through a plan in the order of a run.
type walker struct {
	ctx      context.Context
	compiler *playbook.Compiler
	engine   engine.Engine
	found    *Findings
	// lookups are the compiler's own, which may have effects.
	lookups func(project.SearchPath) jinja.Host
	// budget counts down the tasks that may still be visited.
	budget int

	play *playbook.Play
	// hosts are those of the play, or one nil if it has none. Kinds has one of them for each set of groups.
	hosts, kinds []*inventory.Host
	shared       []*playbook.Role

	// setByRun names the variables that tasks have set so far, and anySetByRun is true once any may have been.
	setByRun    map[string]bool
	anySetByRun bool
	// doubt says what the current evaluation has read that only a run can tell.
	doubt    string
	analyses map[playbook.Analysable]*analysis
}

// frame is what the includes around a task hand to it.
type frame struct {
	// params has an entry for each way to get here, such as the items of a loop.
	params []*value.Map
	// open identifies the includes that lead here.
	open []string
}

// mostTasks stops includes that multiply.
const mostTasks = 200_000

// Look goes through a plan, for the hosts of e's inventory. Nothing else may use the compiler meanwhile.
func Look(ctx context.Context, compiler *playbook.Compiler, e engine.Engine, plan *playbook.Plan) *Findings {
	found := &Findings{
		LookupInPython: compiler.LookupInPython,
		Unseen:         map[*playbook.Task]string{},
		Faults:         map[*playbook.Task]*source.Error{},
		fragments:      map[*playbook.Task][]*playbook.Fragment{},
	}
	w := &walker{
		ctx: ctx, compiler: compiler, engine: e, found: found, lookups: compiler.Host, budget: mostTasks,
		setByRun: map[string]bool{}, analyses: map[playbook.Analysable]*analysis{},
	}
	// The imports inside an include are resolved as it is loaded, and their names may hold lookups too.
	compiler.Host = w.harmlessLookups
	defer func() { compiler.Host = w.lookups }()
	for _, play := range plan.Plays {
		w.walkPlay(play)
	}
	found.Warnings = source.Distinct(found.Warnings)
	found.Errors = source.Distinct(found.Errors)
	return found
}

func (w *walker) walkPlay(play *playbook.Play) {
	w.play = play
	w.shared = slices.Clone(play.Roles)
	w.selectHosts()
	for _, prompt := range play.Prompts {
		w.setByRun[prompt.Name] = true
	}
	for _, file := range play.VarsFiles {
		w.anySetByRun = w.anySetByRun || file.Names != nil && file.Vars == nil
	}
	top := frame{params: []*value.Map{nil}}
	if w.gathers(top) {
		w.checkConnection(play.Gather, top)
	}
	w.steps(slices.Concat(play.Sections[:]...), top)
	w.handlers(play.Handlers, top)
}

func (w *walker) selectHosts() {
	w.hosts = nil
	w.kinds = nil
	var names []string
	if w.play.Hosts != nil {
		_, names, _ = w.engine.Hosts(w.ctx, w.play) // The outline says why they are not known.
	}
	seen := map[string]bool{}
	for _, name := range names {
		host, _ := w.engine.Inventory.Host(name)
		w.hosts = append(w.hosts, host)
		if groups := value.Repr(host.GroupNames()); !seen[groups] {
			seen[groups] = true
			w.kinds = append(w.kinds, host)
		}
	}
	if w.hosts == nil {
		w.hosts = []*inventory.Host{nil}
		w.kinds = w.hosts
	}
}

func (w *walker) gathers(top frame) bool {
	switch {
	case w.play.Gather == nil:
		return false
	case w.play.GatherFacts == nil:
		return w.engine.Options.Gathering != engine.GatherExplicit
	}
	v, err := w.view(w.play.Gather, w.hosts[0], top.params[0]).resolve(w.play.GatherFacts.Value)
	return err == nil && isTrue(v)
}

func (w *walker) steps(steps []playbook.Step, fr frame) {
	for _, step := range steps {
		switch step := step.(type) {
		case *playbook.Block:
			w.steps(slices.Concat(step.Body, step.Rescue, step.Always), fr)
		case *playbook.Task:
			w.task(step, fr)
		}
	}
}

func (w *walker) handlers(handlers []*playbook.Task, fr frame) {
	for _, handler := range handlers {
		w.task(handler, fr)
	}
}

func (w *walker) task(t *playbook.Task, fr frame) {
	w.budget--
	if t.Fault != nil {
		w.warn(t, source.At(t.Pos, t.Fault))
	}
	w.checkFunctions(t, fr)
	w.checkConnection(t, fr)
	switch {
	case t.IsInclude() && t.Fault == nil:
		w.include(t, fr)
	case t.Preloaded != nil: // A custom resource.
		params := value.NewMap(1).Set("new_resource", onlyInRun{})
		w.enter(t.Preloaded, frame{params: []*value.Map{params}, open: fr.open})
	}
	w.noteVariables(t)
}

func (w *walker) enter(fragment *playbook.Fragment, fr frame) {
	w.shared = append(w.shared, fragment.Public...)
	w.steps(fragment.Steps, fr)
	w.handlers(fragment.Handlers, fr)
}

// noteVariables keeps what a task sets from passing for what the files say.
func (w *walker) noteVariables(t *playbook.Task) {
	w.setByRun[t.Register] = true
	for _, projection := range t.Projections {
		w.setByRun[projection.Name] = true
	}
	switch nameOf(t) {
	case "set_fact":
		for _, name := range t.Args.Names() {
			w.setByRun[name] = true
		}
		w.anySetByRun = w.anySetByRun || t.NamedByTemplate != nil || t.MoreArgs != nil
	case "include_vars":
		w.anySetByRun = true
	}
}

func nameOf(t *playbook.Task) string {
	if t.Entry == nil {
		return ""
	}
	return t.Entry.Name
}

func (w *walker) warn(t *playbook.Task, fault *source.Error) {
	w.found.Warnings = append(w.found.Warnings, fault)
	w.mark(t, fault)
}

// mark keeps the first fault of a task.
func (w *walker) mark(t *playbook.Task, fault *source.Error) {
	if w.found.Faults[t] == nil {
		w.found.Faults[t] = fault
	}
}
