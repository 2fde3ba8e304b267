// Package module defines a unit of work on a node: a tagged struct of
// arguments, and a function that observes the node and plans the difference.
// Applying the plan, check mode, why-run, diffs and "changed" are handled here,
// once for all modules.
package module

import (
	"context"

	"github.com/musterfleet/muster/proto/value"
)

// Module is a named unit of work.
type Module struct {
	Name string
	Doc  Doc
	// Close, if set, ends the processes that it keeps between calls. No call is running then.
	Close func()

	observable bool
	schema     func() *value.Schema
	plan       func(context.Context, *Node, *value.Map) (Plan, error)
}

// Doc is what `muster doc` shows beside the arguments.
type Doc struct {
	Summary string
	// Examples is a YAML list of tasks.
	Examples string
	Returns  []Return
	// ReadOnly says that it never changes a node, so it is not counted as a resource.
	ReadOnly bool
}

// Return documents one return value.
type Return struct {
	Name string
	Type value.Type
	Doc  string
}

// New makes a module. Its arguments are the struct A, as [value.Schema]
// describes. The plan function must not change the node.
func New[A any](name string, plan func(context.Context, *Node, A) (Plan, error)) Module {
	return Module{
		Name:   name,
		schema: value.SchemaOf[A],
		plan: func(ctx context.Context, node *Node, raw *value.Map) (Plan, error) {
			args, err := value.Decode[A](name, raw, node.ExpandPath)
			if err != nil {
				return Plan{}, err
			}
			return plan(ctx, node, args)
		},
	}
}

// Documented returns m with its documentation.
func (m Module) Documented(doc Doc) Module {
	m.Doc = doc
	return m
}

// Schema describes the module's arguments.
func (m Module) Schema() *value.Schema { return m.schema() }
