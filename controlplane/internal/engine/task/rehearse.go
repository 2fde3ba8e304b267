package task

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// errUndecided ends an attempt that is rehearsed, and needs what only its turn can give.
var errUndecided = errors.New("the task cannot be decided before its turn")

// Foresight is what a rehearsal has found of an attempt.
type Foresight uint8

// The kinds of foresight, the best first.
const (
	// Decided is an attempt whose outcome is known.
	Decided Foresight = iota
	// Open is one whose outcome is not, though the tasks after it will be reached unless the node fails it.
	Open
	// Opaque is one that may change the node or steer the run, so that nothing after it can be foreseen.
	Opaque
)

// Rehearsal evaluates tasks ahead of their turn, to learn which calls they will make. It leaves no trace: it shows
// nothing, registers no secret, and runs no plugin and no lookup that acts.
type Rehearsal struct {
	calls *calls.Rehearsal
	env   Env
	// pending holds the variables that results still to come will set.
	pending map[string]bool
	// inWaves is set if what a host reads of others is recorded, which must not happen before its turn.
	inWaves bool
	// unreached is set once it has come to what the host may never get to.
	unreached bool
	// makesSecret is set once a task would register a secret. A later one may hold it, and nothing would know.
	makesSecret bool

	// These concern the attempt in hand. ReadsOthers is set once it has read what other hosts may yet change.
	undecided, acts, readsOthers bool
}

type silence struct{}

func (silence) Emit(event.Event) {}

// NewRehearsal begins one.
func NewRehearsal(env *Env, collected *calls.Rehearsal, inWaves bool) *Rehearsal {
	r := &Rehearsal{calls: collected, env: *env, pending: map[string]bool{}, inWaves: inWaves}
	r.env.Sink = silence{}
	r.env.Secrets = env.Secrets.Tentative(func() { r.undecided, r.makesSecret = true, true })
	return r
}

// MoveOn notes that the host has yet to reach what is rehearsed from here on, and may not.
func (r *Rehearsal) MoveOn() { r.unreached = true }

// admitCall keeps a task's secrets from a node until its host has reached the task.
func (r *Rehearsal) admitCall(call *executorv1.Call, request action.Call, noLog bool) error {
	if r.unreached && (noLog || r.calls.Discloses(call) || holdsUnlistedSecret(r.env.Secrets, call, request)) {
		r.undecided = true
	}
	if r.undecided {
		return errUndecided
	}
	return nil
}

// LeaveOpen notes that what a task registers is yet to come.
func (r *Rehearsal) LeaveOpen(task *playbook.Task) {
	if task.Register != "" {
		r.pending[task.Register] = true
	}
	for _, projection := range task.Projections {
		r.pending[projection.Name] = true
	}
	if task.Entry != nil && task.Entry.SetsArguments {
		for name := range task.Args.All() {
			r.pending[name] = true
		}
	}
}

// Settle notes that the variables of an outcome are known, whatever earlier tasks will make of them.
func (r *Rehearsal) Settle(o *Outcome) {
	for _, name := range slices.Concat(o.Set.Names(), o.Registered.Names()) {
		delete(r.pending, name)
	}
}

// ofOtherHosts are the variables through which a task can read what happens on other hosts.
var ofOtherHosts = []string{"hostvars", "vars", "groups", "ansible_play_hosts", "ansible_play_batch", "play_hosts"}

// withholds reports whether a variable cannot be read yet.
func (r *Rehearsal) withholds(name string) bool {
	showsPending := len(r.pending) > 0 && (name == "hostvars" || name == "vars")
	showsOthers := slices.Contains(ofOtherHosts, name)
	if r.pending[name] || name == delegatedVariables || showsPending || r.inWaves && showsOthers {
		r.undecided = true
		return true
	}
	r.readsOthers = r.readsOthers || showsOthers
	return false
}

// refusePlugin is asked before a filter or a test that is not muster's own.
func (r *Rehearsal) refusePlugin() error {
	r.undecided = true
	return errUndecided
}

// admitLookup refuses one that may act, and under waves one whose reads are recorded.
func (r *Rehearsal) admitLookup(name string, acts bool) error {
	r.acts = r.acts || acts
	if acts || r.inWaves && name == "fileglob" {
		r.undecided = true
		return errUndecided
	}
	return nil
}

// admitFile keeps a rehearsal from a pipe or a device, since what it read there would be lost to the task.
func (r *Renderer) admitFile(subdirectory, name string) error {
	rehearsal := r.site.Rehearsal
	if rehearsal == nil {
		return nil
	}
	path, _ := r.env.Project.FindFile(r.site.Task.Search, subdirectory, name) // Its reader reports one that is missing.
	if r.env.Project.IsSpecial(path) {
		rehearsal.undecided = true
		return errUndecided
	}
	return nil
}

func (r *Rehearsal) newAttempt(ctx context.Context, site *Site, input Input) *Attempt {
	r.undecided = false
	r.acts = false
	r.readsOthers = false
	site.Rehearsal = r
	input.TimeLeft = &TimeLeft{}
	return newAttempt(ctx, &r.env, site, input, r.calls.Begin(input.ID.String()))
}

// ResolveLoop is [Attempt.ResolveLoop] ahead of its turn.
func (r *Rehearsal) ResolveLoop(ctx context.Context, site *Site, input Input) (*Outcome, Foresight) {
	o := r.newAttempt(ctx, site, input).ResolveLoop()
	return o, r.judge(site.Task, o)
}

// Run is [Attempt.Run] ahead of its turn.
func (r *Rehearsal) Run(ctx context.Context, site *Site, input Input) (*Outcome, Foresight) {
	a := r.newAttempt(ctx, site, input)
	task := site.Task
	var o *Outcome
	seen := Open
	onlyPrints := task.Entry != nil && task.Entry.Prints && task.FailedWhen == nil
	if !onlyPrints {
		o, seen = a.rehearse()
	}
	if seen == Open && (onlyPrints || r.undecided) { // Some of its arguments may not have been rendered.
		a.render.registerArguments(true)
	}
	if r.env.Project.MentionsRegisterSecret() {
		r.trySecrets(a.render)
	}
	if r.makesSecret {
		return o, Opaque
	}
	return o, seen
}

// trySecrets renders the parts of a task that its rehearsal may have passed over, to see whether they make a secret.
// Another host may run a task that this one skips.
func (r *Rehearsal) trySecrets(render *Renderer) {
	task := render.site.Task
	c := render.Context()
	c.Host = idleLookups{c.Host}
	if task.Name != nil {
		_, _ = c.Resolve(task.Name.Value) // Its turn reports what is wrong with it.
	}
	_, _ = firstFalse(c, task.When)
	render.registerArguments(true)
}

func (a *Attempt) rehearse() (*Outcome, Foresight) {
	r, task := a.site.Rehearsal, a.site.Task
	if !Foreseeable(task) {
		return a.rehearseConditions()
	}
	o := a.Run()
	if a.sequence.Guessed() && !a.notes.refused {
		return o, max(Open, r.judge(task, &Outcome{}))
	}
	return o, r.judge(task, o)
}

// rehearseConditions sees past a task that cannot be rehearsed, as long as it may be skipped.
func (a *Attempt) rehearseConditions() (*Outcome, Foresight) {
	r, o := a.site.Rehearsal, a.notes.outcome
	unmet, _ := firstFalse(a.render.Context(), a.site.Task.When)
	if unmet == nil && !r.undecided {
		return o, Opaque
	}
	if unmet != nil {
		a.notes.skipFor(unmet)
		a.render.registerUnused()
		a.judge().register()
	}
	return o, r.judge(a.site.Task, o)
}

func (r *Rehearsal) judge(task *playbook.Task, o *Outcome) Foresight {
	switch {
	case r.acts || r.makesSecret || r.undecided && steers(task) || r.readsOthers && stops(task):
		return Opaque
	case r.undecided:
		r.calls.LeaveGap()
		return Open
	case o.Failed() || o.Again || o.Last || o.Effects.Cacheable:
		return Opaque
	}
	return Decided
}

// stops reports whether a task is there to keep a host from those after it.
func stops(task *playbook.Task) bool {
	return task.Kind == playbook.Meta || task.Entry != nil && (task.Entry.Name == "assert" || task.Entry.Name == "fail")
}

// steers reports whether a task may keep a host from those after it, without its node's say, or send them elsewhere.
// Their arguments must not reach a node before that is known.
func steers(task *playbook.Task) bool {
	entry := task.Entry
	switch {
	case task.Kind != playbook.Ordinary || entry == nil || task.DelegateTo != nil || task.RunOnce != nil:
		return true
	case entry.SetsArguments:
		setsLogin := func(name string) bool { return strings.HasPrefix(name, "ansible_") }
		return task.MoreArgs != nil || task.NamedByTemplate != nil || slices.ContainsFunc(task.Args.Names(), setsLogin)
	}
	return !entry.Observable && !entry.Prints
}

// Foreseeable reports whether evaluating a task has no effect but its calls, and those can be observed ahead.
func Foreseeable(task *playbook.Task) bool {
	entry := task.Entry
	switch {
	case task.Kind != playbook.Ordinary || entry == nil || task.LateAction != nil || task.Debugger != "":
		return false
	case task.DelegateTo != nil || task.RunOnce != nil || task.Throttle != nil || task.Async != nil:
		return false
	case task.SecretResults != nil || task.Loop != nil && task.Loop.Pause != nil:
		return false
	}
	notifiesFirst := func(n playbook.Notification) bool { return n.Timing == playbook.Before }
	return (entry.Observable || entry.Inert) && !slices.ContainsFunc(task.Notify, notifiesFirst)
}

// isObservable reports whether a call can change nothing without saying so, and can be answered without a change.
func isObservable(entry *catalog.Entry, call *executorv1.Call) bool {
	return entry.Observable && call.GetJob() == nil && !module.HasShellGuard(call)
}

// alwaysRuns reports whether a call is a command that nothing holds back.
func alwaysRuns(entry *catalog.Entry, call *executorv1.Call, guardedByArguments bool) bool {
	applies := call.GetMode() == executorv1.Mode_MODE_UNSPECIFIED
	return entry.RunsCommand && applies && len(call.GetGuards()) == 0 && !guardedByArguments
}
