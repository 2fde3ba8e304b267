package module

import (
	"context"

	"github.com/musterfleet/muster/proto/value"
)

// Delegate plans with another module, for one that only chooses which.
func Delegate(ctx context.Context, n *Node, to Module, args *value.Map) (Plan, error) {
	return to.plan(ctx, n, args)
}

// Given returns the arguments of the call as they were written, without the defaults of their schema.
func Given(n *Node) *value.Map { return value.MapFromProto(n.call.GetArguments()) }

// Apply makes a plan's changes at once, for a step that can only be planned after the one before it.
func Apply(ctx context.Context, p Plan) error {
	for _, s := range p.steps {
		if s.apply == nil {
			continue
		}
		if err := s.apply(ctx); err != nil {
			return err
		}
	}
	return nil
}
