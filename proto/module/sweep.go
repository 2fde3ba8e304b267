package module

import "context"

// mostListed keeps a tree of a million files from making a result of a million lines.
const mostListed = 100

// Walk goes through a tree, and hands each change to take as soon as it finds it.
type Walk func(ctx context.Context, take func(Plan) error) error

// Sweep plans changes that may be too many to hold. It walks once to describe the first of them. Applying the
// plan walks again, and makes each change within take.
func Sweep(ctx context.Context, walk Walk) (Plan, error) {
	var plan Plan
	err := walk(ctx, func(found Plan) error {
		for _, s := range found.steps {
			if len(plan.steps) < mostListed {
				plan.steps = append(plan.steps, step{description: s.description, path: s.path})
			}
		}
		return nil
	})
	if err != nil || !plan.Changes() {
		return Plan{}, err
	}
	plan.steps[0].apply = func(ctx context.Context) error {
		return walk(ctx, func(found Plan) error { return Apply(ctx, found) })
	}
	return plan, nil
}
