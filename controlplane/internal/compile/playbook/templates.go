package playbook

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// Templates calls visit with every template and expression of the task.
func (t *Task) Templates(visit func(Analysable)) {
	settings := slices.Concat(t.Environment, []*Setting{
		t.MoreArgs, t.Retries, t.Delay, t.Async, t.Poll, t.Become, t.BecomeUser, t.BecomeMethod, t.Connection,
		t.RemoteUser, t.Port, t.DelegateTo, t.Timeout, t.CheckMode, t.Diff, t.NoLog, t.IgnoreErrors,
	})
	expressions := slices.Concat(t.When, t.ChangedWhen, t.FailedWhen, t.Until, t.Expressions)
	if t.Loop != nil {
		settings = append(settings, &t.Loop.Items, t.Loop.Label)
		expressions = append(expressions, t.Loop.BreakWhen...)
	}
	for i := range t.Guards {
		settings = append(settings, &t.Guards[i].Setting)
	}
	for _, projection := range t.Projections {
		expressions = append(expressions, projection.Expr)
	}
	EachTemplate(t.Args, visit)
	for _, e := range t.NamedByTemplate {
		EachTemplate(value.List{e.Key, e.Value}, visit)
	}
	for _, s := range settings {
		if s != nil {
			EachTemplate(s.Value, visit)
		}
	}
	for _, e := range expressions {
		visit(e)
	}
}

// Analysable is a template or an expression.
type Analysable interface {
	Uses() (jinja.Uses, error)
	Pos() source.Pos
	Source() string
}

// EachTemplate calls visit with every template in v.
func EachTemplate(v value.Value, visit func(Analysable)) {
	switch v := v.(type) {
	case *jinja.Template:
		visit(v)
	case value.List:
		for _, item := range v {
			EachTemplate(item, visit)
		}
	case *value.Map:
		for _, e := range v.Entries() {
			EachTemplate(e.Value, visit)
		}
	}
}

// checkTemplates parses the task's templates, and resolves the names in them.
// A task that is conditional or forgiven keeps no fault for them: evaluation finds the same, and
// only on the branch that it takes.
func (u *unit) checkTemplates(t *Task) {
	if err := u.CheckLoop(t); err != nil {
		if len(t.When) == 0 && err.Hint != "" && !u.dynamic && !t.forgiven && !t.avoidable {
			u.errs = append(u.errs, err)
		} else {
			u.warnings = append(u.warnings, err)
		}
	}
	t.Templates(func(template Analysable) { u.templateFaults(t, u.sound.check(template, u.Check)) })
}

func (u *unit) templateFaults(t *Task, faults []*source.Error) {
	for _, fault := range faults {
		if t.failureStopsRun() && !errors.Is(fault, jinja.ErrInBranch) {
			u.errs = append(u.errs, fault)
		} else {
			u.warnings = append(u.warnings, fault)
		}
	}
}

// Check returns what is wrong with a template: its syntax, or unknown filters, tests and lookups.
func (c *Compiler) Check(template Analysable) (faults []*source.Error) {
	uses, err := template.Uses()
	if err != nil {
		return []*source.Error{source.At(template.Pos(), err)}
	}
	for _, err := range c.Env.Check(uses) {
		faults = append(faults, source.At(template.Pos(), err))
	}
	for _, lookup := range uses.Lookups {
		if c.HasLookup(lookup.Name) {
			continue
		}
		fault := c.unknownLookup(lookup.Name, lookup.Locate())
		if lookup.InBranch {
			fault.Cause = errors.Join(fault.Cause, jinja.ErrInBranch)
		}
		faults = append(faults, fault)
	}
	for _, fault := range faults {
		fault.Cause = errors.Join(fault.Cause, ErrUnknownFunction)
	}
	return faults
}

// ErrUnknownFunction is the cause of the error for a filter, a test or a lookup that does not exist.
var ErrUnknownFunction = errors.New("unknown function")

// CheckLoop returns the error for a with_ keyword whose lookup does not exist.
func (c *Compiler) CheckLoop(t *Task) *source.Error {
	if t.Loop == nil || t.Loop.Lookup == "" || c.HasLookup(t.Loop.Lookup) {
		return nil
	}
	fault := c.unknownLookup(t.Loop.Lookup, t.Loop.Items.Pos)
	fault.Cause = errors.Join(fault.Cause, ErrUnknownFunction)
	return fault
}

func (c *Compiler) unknownLookup(name string, pos source.Pos) *source.Error {
	if err := c.Bridge.RefuseLookup(name, pos); err != nil {
		return err
	}
	return source.Errorf(pos, "there is no lookup %q", name).WithHint(suggest.Hint(name, c.LookupNames()))
}

// checkTemplateFile parses the source of a `template` task, when the task says plainly which and how.
func (u *unit) checkTemplateFile(t *Task) {
	args := t.Defaults.Clone().Update(t.Args)
	src, _ := args.Get("src")
	name, literal := value.AsText(src)
	if !literal || t.MoreArgs != nil ||
		slices.ContainsFunc(args.Names(), func(name string) bool { return strings.HasSuffix(name, "_string") }) {
		return
	}
	pos := t.ArgPos(&value.ArgError{Name: "src"})
	path, err := t.Search.Find("templates", string(name))
	var template *jinja.Template
	if err == nil {
		template, err = u.Files.Template(path, jinja.DefaultSyntax())
	}
	switch {
	case errors.Is(err, fs.ErrNotExist): // An earlier task may write it.
		u.warnings = append(u.warnings, source.At(pos, err))
	case err != nil:
		u.templateFaults(t, []*source.Error{source.At(pos, err)})
	default:
		u.templateFaults(t, u.Check(template))
	}
}

// AsWritten turns the templates in v into their text.
func AsWritten(v value.Value) value.Value {
	return value.MapLeaves(v, func(leaf value.Value) value.Value {
		if leaf.Kind() == value.KindOpaque {
			return value.Text(value.String(leaf))
		}
		return leaf
	})
}
