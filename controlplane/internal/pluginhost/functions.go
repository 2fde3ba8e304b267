package pluginhost

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/lang/jinja"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

// Function describes a filter, a test or a lookup.
type Function struct {
	// Kind is "filter", "test" or "lookup", and Name is qualified.
	Kind, Name, Summary string
	Doc                 module.Doc
	Schema              *value.Schema
}

// Functions lists those of every plugin, by name.
func (h *Host) Functions() []Function {
	var all []Function
	for _, p := range h.usable() {
		for _, o := range p.description.Offers {
			if o.Kind != action.KindAction && o.Kind != action.KindModule {
				all = append(all,
					Function{string(o.Kind), p.description.Name + "." + o.Name, o.Doc.Summary, o.Doc, o.Schema})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Function) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Filter implements [jinja.Extension].
func (h *Host) Filter(name string) (jinja.Func, bool) { return h.function(action.KindFilter, name) }

// Test implements [jinja.Extension].
func (h *Host) Test(name string) (jinja.Func, bool) { return h.function(action.KindTest, name) }

// Lookup finds a plugin's lookup.
func (h *Host) Lookup(
	name string,
) (func(c *jinja.Context, terms []value.Value, options *value.Map) (value.List, error), bool) {
	lookup, ok := h.function(action.KindLookup, name)
	if !ok {
		return nil, false
	}
	return func(c *jinja.Context, terms []value.Value, options *value.Map) (value.List, error) {
		found, err := lookup(c, value.List(terms), nil, options)
		list, isList := found.(value.List)
		if err == nil && !isList {
			err = fmt.Errorf("the lookup %s returned %s in place of a list", name, found.Kind())
		}
		return list, err
	}, true
}

// function finds a name whose plugin cannot be loaded too, so that using it says why.
func (h *Host) function(kind action.Kind, name string) (jinja.Func, bool) {
	found, loadErr := h.resolve(name, kind)
	if found.plugin == nil && loadErr == nil {
		return nil, false
	}
	return func(
		c *jinja.Context, input value.Value, positional []value.Value, named *value.Map,
	) (result value.Value, err error) {
		if loadErr != nil {
			return nil, loadErr
		}
		offer, _ := found.description.Find(kind, found.short)
		args, err := nameArguments(name, offer.Schema, positional, named)
		if err != nil {
			return nil, err
		}
		offer.Schema.EachSecret(args, func(v value.Value) { value.EachScalar(v, h.config.Secrets.Add) })
		if found.deprecation != "" && c.Host != nil {
			c.Host.Warn(found.deprecation)
		}
		ctx := cmp.Or(c.Ctx, context.Background())
		err = found.call(ctx, found.short, func(on *process) error {
			result, err = on.client.Apply(ctx, kind, found.short, templateScope{c, h.config, on}, input, args)
			return err
		})
		return result, err
	}, true
}

func nameArguments(owner string, schema *value.Schema, positional []value.Value, named *value.Map) (*value.Map, error) {
	if len(positional) > len(schema.Fields) {
		return nil, fmt.Errorf("%s was given %d positional arguments, and takes %d", owner, len(positional),
			len(schema.Fields))
	}
	args := named.Clone()
	for i, v := range positional {
		if args.Has(schema.Fields[i].Name) {
			return nil, fmt.Errorf("%s was given %q both by position and by name", owner, schema.Fields[i].Name)
		}
		args.Set(schema.Fields[i].Name, v)
	}
	if _, faults := schema.Check(owner, args); len(faults) > 0 {
		return nil, faults[0]
	}
	return args, nil
}

// templateScope serves a function from the template that uses it.
type templateScope struct {
	context *jinja.Context
	config  Config
	process *process
}

func (s templateScope) Var(ctx context.Context, name string) (value.Value, bool, error) {
	if s.context.Scope == nil {
		return nil, false, nil
	}
	if _, defined := s.context.Scope.Lookup(name); !defined {
		return nil, false, nil
	}
	c := s.context.With(s.context.Scope)
	c.Ctx = ctx
	v, err := c.Variable(name)
	return v, err == nil && v.Kind() != value.KindOpaque, err
}

func (s templateScope) RegisterSecret(_ context.Context, secret string) error {
	s.config.Secrets.Add(secret)
	return nil
}

func (s templateScope) Log(_ context.Context, level action.Level, message string) error {
	switch {
	case !s.process.output.admit(len(message), 1):
	case level == action.Warning && s.context.Host != nil:
		s.context.Host.Warn(s.process.program.plugin + ": " + message)
	default:
		s.process.output.show(s.config.Secrets.Hide(message))
	}
	return nil
}
