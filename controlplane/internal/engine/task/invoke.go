package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
	"github.com/musterfleet/muster/proto/value/suggest"
)

// maxActionDepth bounds actions that call actions.
const maxActionDepth = 32

// invoke runs a module or an action.
func (c *caller) invoke(
	ctx context.Context, entry *catalog.Entry, request action.Call, depth int,
) (action.Result, error) {
	if entry.Action == nil || request.Module {
		return c.callModule(ctx, entry, request)
	}
	if !entry.Action.Resumable {
		record := calls.Record{Delegate: c.decision.delegate}
		if err := c.attempt.sequence.BeginUnrepeatable(entry.Name, record); err != nil {
			return action.Result{}, err
		}
	}
	if !entry.Observable && !entry.Inert && !entry.Prints {
		defer c.env.Calls.Void()
	}
	if entry.WritesHere || entry.Plugin != "" {
		c.attempt.render.mayHaveWritten.Store(true)
	}
	began := time.Now()
	host := &actionHost{caller: c, entry: entry, depth: depth, forwarded: request.Forwarded}
	result, err := entry.Action.Run(ctx, host, action.Invocation{
		Host:      c.site.Host,
		TaskID:    c.taskID(depth),
		Args:      request.Args,
		Check:     c.decision.mode != executorv1.Mode_MODE_UNSPECIFIED,
		Diff:      c.decision.diff,
		Verbosity: c.env.Options.Verbosity,
	})
	if entry.Plugin != "" {
		c.env.Sink.Emit(event.Call{Name: c.env.Secrets.Name(entry.Name), Plugin: true, Duration: time.Since(began)})
	}
	// The type of this error is lost on its way through a plugin.
	if down := host.unreachable.Load(); down != nil && (err != nil || result.Failed) {
		return action.Result{}, *down
	}
	return result, err
}

// taskID is the attempt's id without its host. An action that another one calls is
// told apart by the number of calls before it.
func (c *caller) taskID(depth int) string {
	id := c.attempt.input.ID
	text := fmt.Sprintf("%s %s %d.%d", id.Run, id.Path, id.Item, id.Attempt)
	if depth == 0 {
		return text
	}
	return fmt.Sprintf("%s#%d", text, c.attempt.sequence.Count())
}

// Run implements [action.Host].
func (h *actionHost) Run(ctx context.Context, call action.Call) (action.Result, error) {
	entry, err := h.findEntry(&call)
	if err != nil {
		return action.Result{}, err
	}
	if h.entry.Plugin != "" { // A core action's arguments have been through this already.
		call.Args, err = h.admitArguments(entry, call)
		if err != nil || call.ValidateOnly {
			return action.Result{}, err
		}
	}
	call.Forwarded = call.Forwarded && h.forwarded
	result, err := h.caller.invoke(ctx, entry, call, h.depth+1)
	calledAction := entry.Action != nil && !call.Module
	switch {
	case isUnreachable(err):
		h.unreachable.Store(&err)
	case err != nil && calledAction && !errors.Is(err, errGuarded) && ctx.Err() == nil:
		return action.Result{Failed: true, Message: err.Error()}, nil
	case err == nil && !call.Forwarded:
		result.Values = result.Values.Clone()
		addLines(result.Values)
	}
	return result, err
}

// findEntry finds what an action calls, and marks the call if that is the module of the action's own name.
func (h *actionHost) findEntry(call *action.Call) (*catalog.Entry, error) {
	project := h.caller.env.Project
	collections := append([]string{h.entry.Plugin}, h.caller.decision.task.Collections...)
	entry, err := project.FindEntry(call.Name, collections)
	if err != nil {
		return nil, err
	}
	if entry == nil {
		unknown := source.Errorf(source.Pos{}, "there is no module or action %q", call.Name)
		return nil, unknown.WithHint(suggest.Hint(call.Name, project.EntryNames()))
	}
	ownName := entry.Name == h.entry.Name
	if ownName && entry.Module != "" {
		call.Module = true
	}
	if ownName && entry.Module == "" && h.entry.Plugin != "" {
		if builtin, _ := project.FindEntry(call.Name, nil); builtin != nil {
			entry = builtin
		}
	}
	if entry.Module == "" && (call.Module || entry.Action == nil) {
		return nil, fmt.Errorf("%s is not a module, so an action cannot run it so", call.Name)
	}
	if h.depth >= maxActionDepth {
		return nil, fmt.Errorf("actions call each other deeper than the limit of %d", maxActionDepth)
	}
	return entry, nil
}

// admitArguments does for a plugin's call what the compiler does for a task.
func (h *actionHost) admitArguments(entry *catalog.Entry, call action.Call) (*value.Map, error) {
	if call.Module && entry.ModuleSchema != nil {
		entry = &catalog.Entry{Name: entry.Name, Module: entry.Module, Schema: entry.ModuleSchema}
	}
	args, err := playbook.ExpandBareText(entry, call.Args)
	if err != nil {
		return nil, err
	}
	playbook.RegisterSecrets(entry.Schema, args, h.caller.env.Secrets)
	if _, faults := entry.Schema.Check(call.Name, args); len(faults) > 0 {
		return nil, faults[0]
	}
	return args, nil
}

// Probe implements [actions.Engine].
func (h *actionHost) Probe(
	ctx context.Context, name string, args *value.Map, patience time.Duration,
) (action.Result, error) {
	c := h.caller
	nodes := c.env.Calls.Nodes
	conn, err := c.connection()
	if err != nil {
		return action.Result{}, err
	}
	entry, err := c.env.Project.FindEntry("ansible.builtin."+name, nil)
	if entry == nil {
		return action.Result{}, fmt.Errorf("there is no module %q: %w", name, err)
	}
	request := action.Call{Args: args}
	call := c.newCall(ctx, entry, request, conn)
	call.Mode = executorv1.Mode_MODE_UNSPECIFIED
	call.StreamOutput = false
	call.SecretResults = nil
	call.Secrets = secretsIn(c.env.Secrets, call, request)
	if patience > 0 {
		// Logging in has limits of its own, and may have to upload the executor.
		if _, err := nodes.Greet(ctx, conn.target); err != nil {
			return action.Result{}, err
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %s", patience))
		defer cancel()
	}
	result, err := c.attempt.sequence.Send(ctx, c.newRequest(call, conn))
	if err != nil {
		nodes.Reset(conn.target)
		return action.Result{}, err
	}
	values := value.MapFromProto(result.GetData())
	said := value.MapFromProto(result.GetDisplay()).Update(values).Text("msg")
	return action.Result{Failed: result.GetFailed(), Message: said, Values: values}, nil
}
