package jinja

import (
	"context"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja/syntax"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// Scope holds variables. Their values may hold templates at any depth, and are never changed.
type Scope interface {
	Lookup(name string) (value.Value, bool)
	Names() []string
}

// Scoped is a lazy read-only mapping. With Own set, the templates in it render
// in that scope itself, as in hostvars['x']; without, in the current one.
type Scoped struct {
	Scope Scope
	Own   bool
	// Doubtful is set if some of its variables may be [Unknowable].
	Doubtful bool
	// Unlisted is set if more names may exist than the scope lists. It is then the error of going through them.
	Unlisted *Unknowable
}

// Kind implements [value.Value].
func (Scoped) Kind() value.Kind { return value.KindOpaque }

// Lazy is a value computed when first read, such as a !vault value. The result may hold templates.
type Lazy interface {
	value.Value
	Force() (value.Value, error)
}

// Sealed is a [Lazy] that is encrypted.
type Sealed interface{ Ciphertext() string }

// Secrets is the set of values that must not be shown.
type Secrets interface {
	Add(secret string)
	AddImplicit(secret string)
	// Has reports whether text is a secret, and In returns the secrets that occur in it.
	Has(text string) bool
	In(text string) []string
	Len() int
	Replace(text, placeholder string) string
}

// Host does the I/O of lookups and of templates that use other templates.
type Host interface {
	// Lookup runs a lookup on plain data. The options wantlist and errors never reach it.
	Lookup(c *Context, name string, terms []value.Value, options *value.Map) (value.List, error)
	// LoadTemplate serves include, import and extends. A missing template is fs.ErrNotExist.
	LoadTemplate(name string, from *Template) (*Template, error)
	Warn(message string)
}

// Context is all that a render needs. It is cheap to make and to copy. Ctx,
// Scope, Host and Secrets may be nil.
type Context struct {
	Ctx     context.Context
	Env     *Env
	Scope   Scope
	Host    Host
	Secrets Secrets
	// AdmitPlugin, if set, may refuse a filter or a test that is not built in.
	AdmitPlugin func() error
	// PluginRan, if set, follows each use of one.
	PluginRan func()
	// BeforeLookingOutside, if set, precedes each use of one, and of a filter or a test that looks at files.
	BeforeLookingOutside func()

	depth int
}

// With returns a context with other variables, at the same depth of recursion.
func (c *Context) With(scope Scope) *Context {
	inner := *c
	inner.Scope = scope
	return &inner
}

// Resolve renders every template and [Lazy] in v, to plain data. [Omit] drops
// out of lists and maps. It returns v itself when nothing needs rendering.
func (c *Context) Resolve(v value.Value) (value.Value, error) {
	if v == nil || v.Kind() < value.KindList {
		return v, nil
	}
	return c.run(func(s *state) value.Value {
		if t, ok := v.(*Template); ok {
			if t.isVerbatim() {
				return value.Text(t.text)
			}
			return s.plain(s.render(t))
		}
		return s.plain(v)
	})
}

// Variable is [Context.Resolve] of one variable.
func (c *Context) Variable(name string) (value.Value, error) {
	return c.run(func(s *state) value.Value { return s.plain(s.variable(name)) })
}

// Eval evaluates an expression to plain data.
func (c *Context) Eval(e *Expr) (value.Value, error) {
	return c.run(func(s *state) value.Value { return s.plain(s.render(&e.template)) })
}

// Test evaluates a conditional. Any value counts by its truthiness, and an empty conditional holds.
func (c *Context) Test(e *Expr) (bool, error) {
	failed, err := c.FirstFalse(e)
	return failed == nil && err == nil, err
}

// FirstFalse is [Context.Test], and returns the condition that does not hold: e, or one that e names.
func (c *Context) FirstFalse(e *Expr) (failed *Expr, err error) {
	if strings.TrimSpace(e.Source()) == "" {
		return nil, nil
	}
	var named []*Expr
	result, err := c.run(func(s *state) value.Value {
		v := s.render(&e.template)
		if e.isWrapped() {
			named = s.namedConditions(e, v)
			if named != nil {
				return value.Bool(true)
			}
			if text, isText := value.AsText(v); isText && text != "" {
				v = literal(text)
			}
		}
		return value.Bool(s.truth(v))
	})
	if err != nil || !value.Truthy(result) {
		return e, err
	}
	for _, condition := range named {
		failed, err = c.FirstFalse(condition)
		if failed != nil {
			break
		}
	}
	return failed, err
}

// namedConditions reads what `when: "{{ name }}"` gave: a condition, or a list of
// them. Only text that the project's author wrote, untouched, is taken for one.
func (s *state) namedConditions(e *Expr, v value.Value) (conditions []*Expr) {
	items, isList := s.plain(v).(value.List)
	if !isList {
		items = value.List{v}
	}
	isCondition := func(v value.Value) bool {
		text, isText := value.AsText(v)
		return isText && text != "" && literal(text).Kind() == value.KindText
	}
	if !slices.ContainsFunc(items, isCondition) {
		return nil
	}
	for _, item := range items {
		trusted, isTrusted := item.(Trusted)
		switch {
		case !isCondition(item):
			if text, isText := value.AsText(item); isText {
				item = literal(text)
			}
			conditions = append(conditions, NewExpr(value.Repr(value.Bool(s.truth(item))), e.Pos()))
		case isTrusted:
			conditions = append(conditions, NewExpr(trusted.Text, trusted.Pos))
		default:
			s.abort(
				source.Errorf(e.Pos(), "the conditional is a template that gave text, and text is never evaluated unless the project's files hold it as it is").
					WithHint("write the condition itself, without {{ }}"),
			)
		}
	}
	return conditions
}

func (e *Expr) isWrapped() bool {
	return e.template.dialect != syntax.Bare || e.template.tree.Body[0].X.Op == syntax.Splice
}

// Render renders a template to text. To keep the type of a lone expression, as
// the template lookup does, give the template to [Context.Resolve].
func (c *Context) Render(t *Template) (string, error) {
	if t.isVerbatim() {
		return t.text, nil
	}
	var text string
	_, err := c.run(func(s *state) value.Value {
		text = s.printed(s.render(t))
		return nil
	})
	return text, err
}
