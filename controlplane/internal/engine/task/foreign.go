package task

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/engine/actions"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

var _ actions.Foreign = (*actionHost)(nil)

func (h *actionHost) Circumstances() (actions.Circumstances, error) {
	c := h.caller
	r, task := c.attempt.render, c.decision.task
	route, err := h.Route()
	if err != nil {
		return actions.Circumstances{}, err
	}
	conn, _ := c.connection() // Route has read it.
	environment := &value.Map{}
	for _, pair := range conn.environment[c.env.Options.Environment.Len():] {
		name, text, _ := strings.Cut(string(pair), "=")
		environment.Set(name, value.Text(text))
	}
	async, asyncErr := r.Number(task.Async, 0)
	poll, pollErr := r.Number(task.Poll, 1)
	address, addressErr := h.NodeVariable("ansible_host")
	runner, _ := r.settingsOf(c.decision.delegate)
	return actions.Circumstances{
		Task: task, Name: r.Name(task.Name), Route: route, Address: address,
		Delegate: c.decision.delegate, DelegateScope: runner.scope,
		Environment: environment, NoLog: c.notes.noLog, Async: async, Poll: poll,
	}, cmp.Or(asyncErr, pollErr, addressErr)
}

func (h *actionHost) RunAside(ctx context.Context, call actions.Aside) (action.Result, actions.Remarks, error) {
	if h.depth >= maxActionDepth {
		return action.Result{}, actions.Remarks{}, errors.New("actions call each other too deeply")
	}
	aside, err := h.caller.aside(call)
	if err != nil {
		return action.Result{}, actions.Remarks{}, err
	}
	defer aside.removeTempDir()
	result, err := aside.invoke(ctx, call.Entry, call.Call, h.depth+1)
	if isUnreachable(err) {
		h.unreachable.Store(&err)
	}
	h.caller.notes.adopt(aside.notes, call.Unnoted)
	result.Values = result.Values.Clone()
	addLines(result.Values)
	found := aside.notes
	return result, actions.Remarks{
		Diffs: found.details.diffs, Warnings: found.details.warnings, Facts: found.outcome.Facts,
	}, err
}

// aside returns a caller for one call, with notes of its own.
func (c *caller) aside(call actions.Aside) (*caller, error) {
	own, err := c.connection()
	if err != nil {
		return nil, err
	}
	conn := &connection{target: own.target}
	if call.Become {
		conn.become = own.become
	}
	conn.addEnvironment(c.env.Options.Environment)
	conn.addEnvironment(call.Environment)

	decided := *c.decision
	decided.diff = call.Diff
	decided.mode = executorv1.Mode_MODE_UNSPECIFIED
	if call.Check {
		decided.mode = cmp.Or(c.decision.mode, executorv1.Mode_MODE_CHECK)
	}
	// These name values in the result of the action, and not in those of its calls.
	task := *decided.task
	task.SecretResults = nil
	decided.task = &task

	aside := &caller{
		attempt: c.attempt, env: c.env, site: c.site, decision: &decided, scope: call.Scope,
		notes:      &notes{outcome: &Outcome{}, noLog: c.notes.noLog},
		connection: func() (*connection, error) { return conn, nil },
		muted:      call.Unnoted || c.decision.task.SecretResults != nil,
	}
	if call.Background {
		aside.background = c.background
		aside.polled = c.polled
	}
	return aside, nil
}

// adopt takes what stays true of the task, whatever its action makes of a call.
func (n *notes) adopt(call *notes, unnoted bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.timedOut = n.timedOut || call.timedOut
	n.refused = n.refused || call.refused
	o := n.outcome
	o.Effects.Add(call.outcome.Effects)
	if unnoted {
		return
	}
	n.changed = n.changed || call.changed
	o.Unpredictable = o.Unpredictable || call.outcome.Unpredictable
	o.Paths = append(o.Paths, call.outcome.Paths...)
	n.details.changes = append(n.details.changes, call.details.changes...)
	n.details.assumptions = append(n.details.assumptions, call.details.assumptions...)
}

func (h *actionHost) Remark(remarks actions.Remarks) {
	n := h.caller.notes
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.noLog && h.caller.decision.diff {
		n.details.diffs = append(n.details.diffs, remarks.Diffs...)
	}
	n.details.warnings = append(n.details.warnings, remarks.Warnings...)
	if remarks.Facts.Len() > 0 {
		n.outcome.Facts = n.outcome.Facts.Clone().Update(remarks.Facts)
	}
}

func (h *actionHost) GiveUp(message string, values *value.Map, unreachable bool) error {
	n := h.caller.notes
	n.mu.Lock()
	defer n.mu.Unlock()
	n.outcome.Result = values
	n.changed = values.Bool("changed") // The action may have undone what its calls did.
	if unreachable {
		return &transport.UnreachableError{Err: errors.New(message)}
	}
	return errors.New(message)
}

func (h *actionHost) Unpredictable() bool {
	n := h.caller.notes
	n.mu.Lock()
	defer n.mu.Unlock()
	whyRun := h.caller.decision.mode == executorv1.Mode_MODE_WHY_RUN
	n.outcome.Unpredictable = n.outcome.Unpredictable || whyRun
	return whyRun
}

func (h *actionHost) ResetConnection() error {
	conn, err := h.caller.connection()
	if err == nil {
		h.caller.env.Calls.Nodes.Reset(conn.target)
	}
	return err
}
