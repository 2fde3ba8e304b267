package jinja

import (
	"errors"
	"fmt"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// ErrUndefined is the cause of an error about an undefined variable or attribute.
var ErrUndefined = errors.New("undefined")

// undefined stands for a missing value. It passes through attributes, filters
// and calls until default or a test catches it; any other use panics with it.
// It is cheap to make, since most are caught.
type undefined struct {
	tmpl *Template
	at   int
	// One of these says what is missing: a variable of scope, a key of owner, or in so many words.
	variable   string
	scope      Scope
	key, owner value.Value
	message    string
	cause      error
	// quiet marks the result of an "if" without "else", which reads as empty text.
	quiet bool
}

func (*undefined) Kind() value.Kind { return value.KindOpaque }

func (s *state) undefined(message string) value.Value {
	return &undefined{tmpl: s.tmpl, at: s.at, message: message}
}

func isUndefined(v value.Value) bool {
	_, missing := v.(*undefined)
	return missing
}

// defined panics when v is undefined.
func defined(v value.Value) value.Value {
	if u, missing := v.(*undefined); missing {
		if u.quiet {
			return value.Text("")
		}
		panic(u)
	}
	return v
}

// catchUndefined, when deferred, makes a result of a use of an undefined value.
func catchUndefined(result *value.Value) {
	switch problem := recover().(type) {
	case nil:
	case *undefined:
		*result = problem
	default:
		panic(problem)
	}
}

func (u *undefined) explain() error {
	if u.cause != nil {
		return u.cause
	}
	e := &source.Error{Message: u.message, Cause: ErrUndefined}
	if u.tmpl != nil {
		e.Pos = u.tmpl.locate(u.at)
	}
	switch {
	case u.key != nil:
		e.Message = fmt.Sprintf("object of type '%s' has no attribute %s", typeName(u.owner), value.Repr(u.key))
		e.Hint = suggest.Hint(value.String(u.key), keyNames(u.owner))
	case u.message == "":
		e.Message = fmt.Sprintf("'%s' is undefined", u.variable)
		if u.scope != nil {
			e.Hint = suggest.Hint(u.variable, u.scope.Names())
		}
		if u.mayBeInPassword() {
			e.Hint = "if the braces are part of a password, write !unsafe before the value"
		}
	}
	return e
}

// mayBeInPassword reports whether the template is an encrypted value that has a tag in the middle of its one word.
func (u *undefined) mayBeInPassword() bool {
	t := u.tmpl
	if t == nil || t.pos.File == nil || !t.pos.File.Confidential {
		return false
	}
	return !strings.HasPrefix(t.text, "{{") && !strings.ContainsAny(t.text, " /\n")
}

func keyNames(v value.Value) []string {
	switch v := v.(type) {
	case *value.Map:
		return v.Names()
	case Scoped:
		return v.Scope.Names()
	}
	return nil
}
