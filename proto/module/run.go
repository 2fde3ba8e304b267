package module

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

var errTimedOut = errors.New("timed out")

// Run takes one call through its guards and the module's three steps. The zero
// Module runs the guards alone. Whatever goes wrong is a failed result.
func Run(ctx context.Context, m Module, call *executorv1.Call, services Services) *executorv1.Result {
	node := &Node{call: call, services: services, result: &executorv1.Result{CallId: call.GetId()}}
	limit := time.Duration(call.GetTimeoutMs()) * time.Millisecond
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w after %s", errTimedOut, limit))
		defer cancel()
	}
	values, err := node.converge(ctx, m)
	for _, held := range node.held {
		services.Locks.release(held)
	}
	if err != nil {
		values = node.fail(err)
	}
	node.registerSecretResults(values)
	switch {
	case call.GetReply() == executorv1.Reply_REPLY_DATA || err != nil && call.GetFailureData():
		node.result.Data = value.MapToProto(values)
	case call.GetReply() == executorv1.Reply_REPLY_DISPLAY || err != nil:
		node.result.Display = value.MapToProto(values)
	}
	return node.result
}

// ExpandPath is [Node.ExpandPath], for a call that runs no module.
func ExpandPath(call *executorv1.Call, path string) string {
	node := &Node{call: call}
	return node.ExpandPath(path)
}

// Refuse returns the result of a call that could not be run.
func Refuse(call *executorv1.Call, err error) *executorv1.Result {
	values := value.NewMap(1).Set("msg", value.Text(err.Error()))
	return &executorv1.Result{CallId: call.GetId(), Failed: true, Refused: true, Display: value.MapToProto(values)}
}

func (n *Node) converge(ctx context.Context, m Module) (values *value.Map, err error) {
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("the module %s crashed: %v", m.Name, fault)
		}
	}()
	if passed, err := n.passGuards(ctx); !passed || m.plan == nil {
		n.result.Refused = err != nil
		return nil, err
	}
	plan, err := m.plan(ctx, n, value.MapFromProto(n.call.GetArguments()))
	if missing, ok := errors.AsType[*Missing](err); ok && n.assume(missing) {
		plan = missing.predicted()
		err = nil
	}
	if err != nil {
		return nil, err
	}
	applying := n.call.GetMode() == executorv1.Mode_MODE_UNSPECIFIED
	if n.call.GetObserve() && applying && plan.Changes() {
		return nil, errNotObserved
	}
	if plan.facts != nil {
		n.result.Facts = value.MapToProto(plan.facts)
	}
	if n.call.GetDiff() && plan.Changes() {
		n.result.Diffs = diffsOf(plan)
	} else if n.call.GetUnshownDiff() && plan.Changes() {
		n.result.UnshownDiffs = diffsOf(plan)
	}
	for _, s := range plan.steps {
		if err := n.take(ctx, s, applying); err != nil {
			return nil, err
		}
	}
	return n.report(plan, applying || !plan.Changes())
}

func (n *Node) assume(missing *Missing) bool {
	if n.call.GetMode() == executorv1.Mode_MODE_UNSPECIFIED {
		return false
	}
	if !n.call.GetAssume() && !n.expects(missing.Path) {
		return missing.Tolerated && n.call.GetMode() == executorv1.Mode_MODE_CHECK
	}
	n.result.Assumptions = append(n.result.Assumptions, missing.What)
	return true
}

// expects reports whether an earlier task of a why-run would have changed path,
// something beneath it or something that leads to it.
func (n *Node) expects(path string) bool {
	if path == "" {
		return false
	}
	path = absolute(path) + "/"
	return slices.ContainsFunc(n.call.GetExpectedPaths(), func(changed []byte) bool {
		expected := string(changed) + "/"
		return strings.HasPrefix(path, expected) || strings.HasPrefix(expected, path)
	})
}

// absolute gives a path one spelling.
func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

func (n *Node) take(ctx context.Context, s step, applying bool) error {
	if s.unpredictable && n.call.GetMode() == executorv1.Mode_MODE_CHECK {
		n.result.Skipped = true
		return nil
	}
	if applying && s.apply != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := s.apply(ctx); err != nil {
			return err
		}
	}
	n.result.Changed = true
	n.result.Unpredictable = n.result.GetUnpredictable() || s.unpredictable && !applying
	if len(n.result.Changes) < mostListed {
		n.result.Changes = append(n.result.Changes, s.description)
		if s.path != "" {
			n.result.Paths = append(n.result.Paths, []byte(absolute(s.path)))
		}
	}
	return nil
}

func (n *Node) report(plan Plan, applied bool) (*value.Map, error) {
	if n.call.GetReply() == executorv1.Reply_REPLY_UNSPECIFIED && len(n.call.GetSecretResults()) == 0 {
		return nil, nil
	}
	values := &value.Map{}
	for _, report := range plan.returns {
		more, err := report(applied)
		if err != nil {
			return nil, err
		}
		values.Update(more)
	}
	n.addDiff(plan, values)
	return values, nil
}

func (n *Node) fail(err error) *value.Map {
	values := &value.Map{}
	if failure, ok := errors.AsType[*Failure](err); ok {
		values.Update(failure.Values)
		n.result.Changed = n.result.GetChanged() || failure.Changed
	}
	n.result.Failed = true
	n.result.Skipped = false
	n.result.Diffs = nil
	n.result.TimedOut = errors.Is(err, errTimedOut)
	return values.Set("msg", value.Text(err.Error()))
}

func diffsOf(plan Plan) (diffs []*executorv1.Diff) {
	for _, compute := range plan.diffs {
		d := compute().bounded()
		diffs = append(diffs, &executorv1.Diff{
			BeforeHeader: d.BeforeHeader,
			AfterHeader:  d.AfterHeader,
			Before:       d.Before,
			After:        d.After,
			Omitted:      d.Omitted,
		})
	}
	return diffs
}

// registerSecretResults puts them in the result, whose masking registers them
// before anything is shown.
func (n *Node) registerSecretResults(values *value.Map) {
	for _, path := range n.call.GetSecretResults() {
		found, ok := value.Dig(values, path)
		if !ok {
			continue // The control plane knows the whole result, and objects.
		}
		value.EachScalar(found, func(secret string) {
			n.result.Secrets = append(n.result.Secrets, []byte(secret))
		})
	}
}
