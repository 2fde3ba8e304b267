package jinja

import (
	"errors"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/value"
)

// Unknowable is a variable of which nobody can tell yet what it holds, or whether it exists. Reading it, or asking
// for it with `in`, is an error of its own kind and not an undefined value, so that `default` does not hide it.
type Unknowable struct {
	Message, Hint string
	// Exists is set if only its value is in doubt, so that it can be counted among the keys of its map.
	Exists bool
}

// Kind implements [value.Value].
func (Unknowable) Kind() value.Kind { return value.KindOpaque }

// String is how it shows in a report, as part of a loop's item.
func (Unknowable) String() string { return "(not known yet)" }

// Force implements [Lazy].
func (u Unknowable) Force() (value.Value, error) { return nil, u.Err() }

// Err returns the error of reading it.
func (u Unknowable) Err() error {
	return &source.Error{Message: u.Message, Hint: u.Hint, Cause: unknowableError{u}}
}

type unknowableError struct{ read Unknowable }

func (e unknowableError) Error() string { return e.read.Message }

// IsUnknowable reports whether an error comes from reading an [Unknowable].
func IsUnknowable(err error) bool {
	_, is := errors.AsType[unknowableError](err)
	return is
}

// ResolvePartly is [Context.Resolve], but the map that a [Scoped] becomes keeps each [Unknowable] of its
// variables. The result must not leave the control plane: it is for templates, which fail if they read one.
func (c *Context) ResolvePartly(v value.Value) (value.Value, error) {
	return c.run(func(s *state) value.Value {
		if t, ok := v.(*Template); ok {
			return s.reducePartly(s.render(t), asPlain)
		}
		return s.reducePartly(v, asPlain)
	})
}

func (s *state) reducePartly(v value.Value, to finish) value.Value {
	r := reducer{walk: walk{state: s}, to: to, partly: true}
	return r.whole(v)
}

// names lists the keys of a scope, which fails if they are not all known.
func (s *state) names(v Scoped) []string {
	if v.Unlisted != nil {
		s.abort(v.Unlisted.Err())
	}
	return v.Scope.Names()
}

// mustExist fails for a value of a map whose key may not belong there.
func (s *state) mustExist(v value.Value) {
	if unknowable, is := v.(Unknowable); is && !unknowable.Exists {
		s.abort(unknowable.Err())
	}
}

// keys is [state.names] for a template that asks for the names alone.
func (s *state) keys(v Scoped) []string {
	names := s.names(v)
	if !v.Doubtful {
		return names
	}
	for _, name := range names {
		item, _ := v.Scope.Lookup(name)
		s.mustExist(item)
	}
	return names
}

// scopePartly reduces each variable of a scope that can be known.
func (r *reducer) scopePartly(v Scoped) *value.Map {
	names := r.names(v)
	r.visit(len(names))
	m := value.NewMap(len(names))
	for _, name := range names {
		item, ok := v.Scope.Lookup(name)
		if !ok {
			continue
		}
		if v.Own && item != nil && item.Kind() >= value.KindList {
			// A realm of its own, since a render that fails leaves its templates marked as under way.
			item = &bound{raw: item, realm: r.realmOf(v.Scope)}
		}
		m.Set(name, item)
	}
	reduced, _ := r.children(m, r.unlessUnknowable)
	return reduced.(*value.Map)
}

// unlessUnknowable reduces v, or gives the [Unknowable] that is in the way.
func (r *reducer) unlessUnknowable(v value.Value) (result value.Value, changed bool) {
	nesting := r.nesting
	defer func() {
		problem := recover()
		if problem == nil {
			return
		}
		failed, _ := problem.(failure)
		cause, is := errors.AsType[unknowableError](failed.err)
		if !is {
			panic(problem)
		}
		r.nesting = nesting
		result = cause.read
		changed = true
	}()
	return r.reduce(v)
}

// entryPartly reduces a value of a map, which may be one that was resolved partly before.
func (r *reducer) entryPartly(v value.Value) (value.Value, bool) {
	if _, is := v.(Unknowable); is {
		return v, false
	}
	return r.reduce(v)
}
