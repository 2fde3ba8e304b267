package task

import (
	"cmp"
	"errors"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

const (
	defaultRetries = 3
	// defaultDelay is in seconds.
	defaultDelay = 5
)

// decision says how a task runs.
type decision struct {
	// task is the site's, completed if a template names its module.
	task     *playbook.Task
	mode     executorv1.Mode
	diff     bool
	delegate string
}

// decider works out whether a task runs, and with what. It reaches no node.
type decider struct {
	render *Renderer
	id     ID
	edits  *Edits
	// timeLeft may be nil.
	timeLeft *TimeLeft
	decision *decision
}

// checkConditions waits for the attempt's turn, and returns the first condition that does not hold.
func (d decider) checkConditions() (unmet *jinja.Expr, err error) {
	if err := d.wait(); err != nil {
		return nil, err
	}
	conditions := d.decision.task.When
	if len(conditions) == 0 {
		return nil, nil
	}
	return firstFalse(d.render.Context(), conditions)
}

// rereadConditions is for the outcome's [Read]s, which an earlier process had not journaled yet. It runs no lookup.
func (d decider) rereadConditions() {
	c := d.render.Context()
	c.Host = nil
	for _, condition := range d.decision.task.When {
		_, _ = c.Test(condition) // The task has been decided.
	}
}

// wait pauses before a retry, and between the items of a loop.
func (d decider) wait() error {
	task := d.decision.task
	site := d.render.site
	var length float64
	var err error
	switch {
	case d.id.Attempt > 1:
		d.render.env.Calls.Void() // It waits for something, however short its delay.
		length, err = d.render.Number(task.Delay, defaultDelay)
	case d.id.Item > 1:
		length, err = d.render.Number(task.Loop.Pause, 0)
	}
	if err != nil || length <= 0 || site.Probing {
		return err
	}
	site.Walk.Announce()
	return site.Walk.Sleep(d.render.ctx, d.timeLeft.take(seconds(length)))
}

func (d decider) readKeywords() error {
	// A fault in the arguments is found again once they are rendered, where failed_when may overrule it.
	if err := d.decision.task.Fault; err != nil && !isArgumentFault(err) {
		return err
	}
	if err := d.nameAction(); err != nil {
		return err
	}
	r, task := d.render, d.decision.task
	options := &r.env.Options
	check, checkErr := r.Flag(task.CheckMode, options.Check)
	_, onceErr := r.Flag(task.RunOnce, false)
	_, hiddenErr := r.Flag(task.NoLog, false)
	diff, diffErr := r.Flag(task.Diff, options.Diff)
	delegate, delegateErr := r.Delegate()
	d.decision.diff = diff
	d.decision.delegate = delegate

	predicting := options.WhyRun || r.site.Probing
	switch {
	// A task that always runs, and is declared to change nothing, only observes.
	case options.WhyRun && !check && task.NeverChanges():
	case predicting && (check == options.Check || !check):
		d.decision.mode = executorv1.Mode_MODE_WHY_RUN
	case check:
		d.decision.mode = executorv1.Mode_MODE_CHECK
	}
	return cmp.Or(checkErr, onceErr, hiddenErr, diffErr, delegateErr)
}

// nameAction completes a task whose module is named by a template.
func (d decider) nameAction() error {
	task := d.decision.task
	if task.LateAction == nil {
		return nil
	}
	name, err := d.render.Text(task.LateAction)
	if err != nil {
		return err
	}
	named, err := d.render.env.Project.NameAction(task, name)
	if err != nil {
		return err
	}
	d.decision.task = named
	return nil
}

// renderArguments renders and checks the arguments, and registers the secrets among them.
func (d decider) renderArguments() (*value.Map, error) {
	task := d.decision.task
	if task.Entry == nil {
		return nil, nil
	}
	more, err := d.render.typed(task.MoreArgs, value.TypeMap, (*value.Map)(nil))
	if err != nil {
		return nil, err
	}
	own := task.Args
	if d.edits != nil {
		own = own.Clone().Update(&d.edits.args)
	}
	args := value.NewMap(task.Args.Len() + task.Defaults.Len())
	for _, layer := range []*value.Map{d.shellDefault(), d.managerDefault(), task.Defaults, more.(*value.Map), own} {
		if layer.Len() == 0 {
			continue
		}
		rendered, err := d.render.Context().Resolve(layer)
		if err != nil {
			d.registerWhatRenders(layer)
			return nil, err
		}
		args.Update(rendered.(*value.Map))
	}
	for _, e := range task.NamedByTemplate {
		rendered, err := d.render.Context().Resolve(value.List{e.Key, e.Value})
		if err != nil {
			return nil, err
		}
		if pair := rendered.(value.List); len(pair) == 2 {
			args.Set(value.String(pair[0]), pair[1])
		}
	}
	if _, given := task.ArgNodes[task.Entry.Expression]; given {
		args.Set(task.Entry.Expression, actions.Expressions(task.Expressions))
	}
	if task.Entry.IgnoresUnknown {
		dropUnknown(task.Entry.Schema, args)
	}
	playbook.RegisterSecrets(task.Entry.Schema, args, d.render.env.Secrets)
	checked, faults := task.Entry.Schema.Check(task.Action, args)
	if len(faults) > 0 && faults[0].Customary != "" && task.Entry.Module != "" {
		return nil, verbatim{faults[0].Customary, task.ArgumentError(faults[0])}
	}
	if len(faults) > 0 {
		return nil, task.ArgumentError(faults[0])
	}
	if task.Kind != playbook.Ordinary {
		return checked, nil
	}
	return args, nil // Defaults are for the module to fill in; they need not travel.
}

func dropUnknown(schema *value.Schema, args *value.Map) {
	for _, name := range args.Names() {
		if _, known := schema.Field(name); !known {
			args.Delete(name)
		}
	}
}

// isArgumentFault reports whether err says that the task's own arguments do not fit their schema.
func isArgumentFault(err error) bool {
	_, is := errors.AsType[playbook.ArgumentFault](err)
	return is
}

// shellDefault names the shell that a variable or ansible.cfg has chosen.
func (d decider) shellDefault() *value.Map {
	argument := d.decision.task.Entry.ShellArgument
	if argument == "" {
		return nil
	}
	shell, set := d.render.scope.Lookup("ansible_shell_executable")
	if !set {
		shell = value.Text(d.render.env.Behaviour.Shell)
	}
	if !value.Truthy(shell) {
		return nil
	}
	return value.NewMap(1).Set(argument, shell)
}

// managerDefault names the package manager that a variable has chosen.
func (d decider) managerDefault() *value.Map {
	variable := d.decision.task.Entry.ManagerVariable
	if variable == "" {
		return nil
	}
	manager, set := d.render.scope.Lookup(variable)
	if !set {
		return nil
	}
	return value.NewMap(1).Set("use", manager)
}

// registerWhatRenders finds the secret arguments of a task that fails on another one.
func (d decider) registerWhatRenders(args *value.Map) {
	d.decision.task.Entry.Schema.EachSecret(args, func(v value.Value) {
		if rendered, err := d.render.Context().Resolve(v); err == nil {
			value.EachScalar(rendered, d.render.env.Secrets.Add)
		}
	})
}

// guards are a task's guards, rendered.
type guards struct {
	tests []*executorv1.Guard
	// directory is the task's chdir.
	directory string
}

func (d decider) renderGuards(args *value.Map) (*guards, error) {
	if d.id.Attempt > 1 { // They have let the task start, and would now see its own work.
		return nil, nil
	}
	var tests []*executorv1.Guard
	for _, guard := range d.decision.task.Guards {
		v, err := d.render.Context().Resolve(guard.Value)
		if err != nil {
			return nil, err
		}
		if v.Kind() == value.KindOpaque { // Omitted.
			continue
		}
		playbook.RegisterURLPasswords(v, d.render.env.Secrets)
		more, err := guard.Tests(v)
		if err != nil {
			return nil, err
		}
		tests = append(tests, more...)
	}
	if tests == nil {
		return nil, nil
	}
	return &guards{tests, args.Text("chdir")}, nil
}
