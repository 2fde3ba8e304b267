package sdk

import (
	"context"
	"fmt"

	"github.com/musterfleet/muster/plugins/internal/feature"
	"github.com/musterfleet/muster/plugins/internal/govalue"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/value"
)

// NewFilter makes a filter, used as `input | acme.tools.name(arguments)`.
// Positional arguments fill the fields of the struct A in order; struct{} takes
// none. The input is converted as by [Decode], and R is what [Args] may hold.
func NewFilter[T, A, R any](
	name string, filter func(ctx context.Context, input T, args A) (R, error), options ...Option,
) Feature {
	return newFunction(action.KindFilter, name, options, withoutScope(filter))
}

// NewTest makes a test, used as `input is acme.tools.name(arguments)`. See [NewFilter].
func NewTest[T, A any](
	name string, test func(ctx context.Context, input T, args A) (bool, error), options ...Option,
) Feature {
	return newFunction(action.KindTest, name, options, withoutScope(test))
}

// NewLookup makes a lookup, used as `lookup('acme.tools.name', terms…, option=…)`.
// Its options are the struct A. It usually returns one item for each term.
func NewLookup[T, A, R any](
	name string, lookup func(ctx context.Context, scope *Scope, terms []T, options A) ([]R, error), options ...Option,
) Feature {
	return newFunction(
		action.KindLookup,
		name,
		options,
		func(ctx context.Context, scope *Scope, input Value, args A) ([]R, error) {
			list, _ := input.(value.List)
			terms := make([]T, len(list))
			for i, term := range list {
				if err := Decode(term, &terms[i]); err != nil {
					return nil, fmt.Errorf("term %d: %w", i+1, err)
				}
			}
			return lookup(ctx, scope, terms, args)
		},
	)
}

func withoutScope[T, A, R any](
	apply func(context.Context, T, A) (R, error),
) func(context.Context, *Scope, Value, A) (R, error) {
	return func(ctx context.Context, _ *Scope, raw Value, args A) (result R, _ error) {
		var input T
		if err := Decode(raw, &input); err != nil {
			return result, fmt.Errorf("its input: %w", err)
		}
		return apply(ctx, input, args)
	}
}

func newFunction[A, R any](
	kind action.Kind, name string, options []Option, run func(context.Context, *Scope, Value, A) (R, error),
) Feature {
	f := action.Function{
		Kind: kind, Name: name, Doc: settle(options).doc, Schema: value.SchemaOf[A](),
		Run: func(ctx context.Context, scope action.Scope, input Value, raw *Map) (Value, error) {
			args, err := value.Decode[A](name, raw, nil)
			if err != nil {
				return nil, err
			}
			result, err := run(ctx, &Scope{scope}, input, args)
			if err != nil {
				return nil, err
			}
			return govalue.From(result)
		},
	}
	return Feature(feature.New(func(p *action.Plugin) { p.Functions = append(p.Functions, f) }))
}
