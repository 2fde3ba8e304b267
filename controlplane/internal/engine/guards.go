package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/catalog"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// guards are a task's guards, rendered.
type guards struct {
	tests []*executorv1.Guard
	// directory is the task's chdir.
	directory string
}

func (t *turn) renderGuards(args *value.Map) (*guards, error) {
	if t.id.Attempt > 1 { // They have let the task start, and would now see its own work.
		return nil, nil
	}
	var tests []*executorv1.Guard
	for _, guard := range t.task.Guards {
		v, err := t.context().Resolve(guard.Value)
		if err != nil {
			return nil, err
		}
		if v.Kind() == value.KindOpaque { // Omitted.
			continue
		}
		playbook.RegisterURLPasswords(v, t.Secrets)
		more, err := guard.Tests(v)
		if err != nil {
			return nil, err
		}
		tests = append(tests, more...)
	}
	if tests == nil {
		return nil, nil
	}
	return &guards{tests, args.Text("chdir")}, nil
}

// passGuards has the guards answered by themselves, if no call has carried them.
func (t *turn) passGuards(ctx context.Context) error {
	t.mu.Lock()
	pending := t.guards
	t.mu.Unlock()
	if pending == nil {
		return nil
	}
	needsNode := func(test *executorv1.Guard) bool {
		_, constant := test.GetTest().(*executorv1.Guard_Constant)
		return !constant
	}
	if !slices.ContainsFunc(pending.tests, needsNode) {
		t.guards = nil
		for _, test := range pending.tests {
			if test.GetConstant() == test.GetSkipWhen() {
				t.outcome.SkippedBy = test.GetKeyword()
				return errGuarded
			}
		}
		return nil
	}
	result, err := t.callModule(ctx, &catalog.Entry{}, action.Call{Forwarded: true})
	if err == nil && result.Failed {
		return errors.New(result.Message)
	}
	return err
}
