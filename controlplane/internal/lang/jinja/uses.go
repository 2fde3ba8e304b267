package jinja

import (
	"errors"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/value"
)

// Ref is one use of a name. Filters, tests and lookups are named without an
// ansible.builtin. or ansible.legacy. prefix.
type Ref struct {
	Name string
	// Pos is exact in a template file. In a YAML string it is where the string starts; see [Ref.Locate].
	Pos source.Pos
	// Args holds the operand of a filter or a test, or the terms of a lookup. Each
	// is a constant, a [*Template] that renders it, or nil when it needs the names around it.
	Args []value.Value
	// InBranch is set under a condition, where rendering may never come to it.
	InBranch bool

	tmpl *Template
	at   int
}

// Locate returns the exact place of the name, which costs a pass over the file.
func (r Ref) Locate() source.Pos {
	if r.tmpl == nil {
		return r.Pos
	}
	return r.tmpl.locate(r.at)
}

// ErrInBranch is among the causes of an error that only some of a template's branches come to.
var ErrInBranch = errors.New("in a branch")

// Uses lists what a template refers to, in order. Variables are the free ones.
type Uses struct {
	Variables, Filters, Tests, Lookups []Ref
	// Templates names those that it includes, imports or extends, in the form of [Ref.Args].
	Templates []value.Value
}

// Uses returns what e refers to, or its syntax error.
func (e *Expr) Uses() (Uses, error) { return e.template.Uses() }

// Uses returns what t refers to, or its syntax error.
func (t *Template) Uses() (Uses, error) {
	tree, err := t.parsed()
	if err != nil {
		return Uses{}, err
	}
	u := &survey{tmpl: t, pos: t.pos}
	u.statements(tree.Body)
	return u.Uses, nil
}

type survey struct {
	Uses
	tmpl   *Template
	locals []string
	// localReads counts the reads of names that the template has set.
	localReads int
	// branches counts the conditions around what is being surveyed.
	branches int
	// pos is the place of the offset posAt, so that a file is passed over once.
	pos   source.Pos
	posAt int
}

func (u *survey) ref(name string, at int, args ...value.Value) Ref {
	if u.tmpl.dialect == syntax.File {
		if at < u.posAt {
			u.pos, u.posAt = u.tmpl.pos, 0
		}
		u.pos = advance(u.pos, u.tmpl.text[u.posAt:at])
		u.posAt = at
	}
	return Ref{Name: ansiblename.Short(name), Pos: u.pos, Args: args, InBranch: u.branches > 0, tmpl: u.tmpl, at: at}
}

func (u *survey) statements(body []*syntax.Stmt) {
	for _, stmt := range body {
		switch stmt.Tag {
		case syntax.Include, syntax.Import, syntax.FromImport, syntax.Extends:
			name := u.argument(stmt.X)
			u.Templates = append(u.Templates, name)
		default:
			u.expression(stmt.X)
		}
		switch stmt.Tag {
		case syntax.If:
			u.branches++
			u.statements(stmt.Body)
			u.statements(stmt.Else)
			u.branches--
		case syntax.Set, syntax.SetBlock:
			u.scoped(stmt)
			u.declare(stmt.Target)
		case syntax.Macro, syntax.Import:
			u.locals = append(u.locals, stmt.Text)
			u.scoped(stmt)
		case syntax.FromImport:
			for _, param := range stmt.Params {
				u.declare(param)
			}
		default:
			u.scoped(stmt)
		}
	}
}

// scoped surveys the inside of a statement, whose names end with it.
func (u *survey) scoped(stmt *syntax.Stmt) {
	outer := len(u.locals)
	switch stmt.Tag {
	case syntax.For:
		u.locals = append(u.locals, "loop")
		u.declare(stmt.Target)
		u.expression(stmt.Condition)
	case syntax.Macro, syntax.CallBlock:
		u.locals = append(u.locals, "caller", "varargs", "kwargs")
	case syntax.Block:
		u.locals = append(u.locals, "super", "self")
	}
	for _, param := range stmt.Params {
		u.expression(param.X)
		u.declare(param)
	}
	u.statements(stmt.Else)
	u.statements(stmt.Body)
	u.locals = u.locals[:outer]
}

func (u *survey) declare(target *syntax.Expr) {
	if target.Op == syntax.Name || target.Op == syntax.Keyword {
		u.locals = append(u.locals, target.Name)
	}
	for _, part := range target.Args {
		u.declare(part)
	}
}

// expression surveys e, and reports whether it can be evaluated by itself.
func (u *survey) expression(e *syntax.Expr) bool {
	if e == nil {
		return false
	}
	before := u.localReads
	switch {
	case e.Op == syntax.Name && slices.Contains(u.locals, e.Name):
		u.localReads++
	case e.Op == syntax.Name:
		if !slices.Contains(
			[]string{"omit", "range", "dict", "namespace", "cycler", "joiner", "now", "undef", "lookup", "query", "q"},
			e.Name) {
			u.Variables = append(u.Variables, u.ref(e.Name, e.At))
		}
	case e.Op == syntax.Filter, e.Op == syntax.Test:
		u.filter(e)
	case e.Op == syntax.Call && syntax.IsLookup(e.X) && len(e.Args) > 0 && e.Args[0].Op == syntax.Const:
		ref := u.ref(value.String(e.Args[0].Value), e.Args[0].At)
		for _, arg := range e.Args[1:] {
			if term := u.argument(arg); arg.Op != syntax.Keyword {
				ref.Args = append(ref.Args, term)
			}
		}
		u.Lookups = append(u.Lookups, ref)
	case e.Op == syntax.Embedded:
		inner := &survey{Uses: u.Uses, tmpl: u.embedded(e), pos: u.pos, locals: u.locals, branches: u.branches}
		inner.statements(e.Body)
		u.Uses = inner.Uses
		u.localReads += inner.localReads
	case e.Op == syntax.Choice:
		u.branch(e.X)
		u.expression(e.Y)
		for _, otherwise := range e.Args {
			u.branch(otherwise)
		}
	default:
		u.expression(e.X)
		u.expression(e.Y)
		for _, arg := range e.Args {
			u.expression(arg)
		}
	}
	return u.localReads == before
}

func (u *survey) branch(e *syntax.Expr) {
	u.branches++
	u.expression(e)
	u.branches--
}

func (u *survey) embedded(e *syntax.Expr) *Template {
	return &Template{text: value.String(e.Value), pos: u.pos, dialect: syntax.Inline}
}

func (u *survey) filter(e *syntax.Expr) {
	if e.X == nil {
		u.localReads++
	}
	operand := u.argument(e.X)
	ref := u.ref(e.Name, e.At, operand)
	if e.Op == syntax.Test {
		u.Tests = append(u.Tests, ref)
	} else {
		u.Filters = append(u.Filters, ref)
	}
	for i, arg := range e.Args {
		u.expression(arg)
		name, isName := arg.Value.(value.Text)
		switch {
		case !isName || arg.Op != syntax.Const || e.Op == syntax.Test:
		case i == 0 && ref.Name == "map":
			u.Filters = append(u.Filters, u.ref(string(name), arg.At, operand))
		case i == 0 && (ref.Name == "select" || ref.Name == "reject"),
			i == 1 && (ref.Name == "selectattr" || ref.Name == "rejectattr"):
			u.Tests = append(u.Tests, u.ref(string(name), arg.At, nil))
		}
	}
}

// argument surveys e, and returns what stands for it in [Ref.Args].
func (u *survey) argument(e *syntax.Expr) value.Value {
	switch standsAlone := u.expression(e); {
	case !standsAlone, e.Op == syntax.Spread, e.Op == syntax.SpreadMap, e.Op == syntax.Keyword:
		return nil
	case e.Op == syntax.Const:
		return e.Value
	case e.Op == syntax.Embedded:
		return u.embedded(e)
	}
	// The text is parsed again only if somebody renders it.
	t := &Template{text: u.tmpl.text[e.Start:e.End], pos: u.pos, dialect: syntax.Bare}
	if u.tmpl.dialect == syntax.Inline {
		t.text = "{{ " + t.text + " }}"
		t.dialect = syntax.Inline
	}
	return t
}
