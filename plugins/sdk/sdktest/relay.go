package sdktest

import (
	"cmp"
	"context"
	"errors"

	"github.com/musterfleet/muster/plugins/internal/govalue"
	"github.com/musterfleet/muster/plugins/sdk"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/ansiblename"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// relay stands between an action and the engine, to record and to answer from the script.
type relay struct {
	action.Host
	test       *Host
	plugin     action.Plugin
	invocation action.Invocation
	// caller is the action that it serves.
	caller string
}

func (r *relay) Log(_ context.Context, level action.Level, message string) error {
	h := r.test
	h.mu.Lock()
	defer h.mu.Unlock()
	if level == action.Warning {
		h.warnings = append(h.warnings, h.Mask(message))
	} else {
		h.logs = append(h.logs, h.Mask(message))
	}
	return nil
}

func (r *relay) Run(ctx context.Context, call action.Call) (action.Result, error) {
	if ctx.Err() != nil {
		return action.Result{}, ctx.Err()
	}
	h := r.test
	name := ansiblename.Short(call.Name)
	call.Module = call.Name == r.caller
	h.mu.Lock()
	handler := h.handlers[name]
	if !call.ValidateOnly {
		h.calls = append(h.calls, recorded{name, call.Args})
	}
	h.mu.Unlock()
	if handler != nil && call.ValidateOnly {
		return action.Result{}, nil
	} else if handler != nil {
		return toAction(handler(ctx, govalue.PlainMap(call.Args)))
	}
	if result, own := r.runOwn(ctx, call); own {
		return result, nil
	}
	call.Module = false
	if h.task.Executor == "" {
		return action.Result{}, nil
	}
	return r.Host.Run(ctx, call)
}

// runOwn runs an action or a module of the plugin, if it has one of that name.
func (r *relay) runOwn(ctx context.Context, call action.Call) (result action.Result, own bool) {
	for _, a := range r.plugin.Actions {
		if a.Name == call.Name && !call.Module {
			return r.admit(a.Schema, call, func() (action.Result, error) {
				inner := *r
				inner.caller, inner.invocation.Args = a.Name, call.Args
				return a.Run(ctx, &inner, inner.invocation)
			}), true
		}
	}
	for _, m := range r.plugin.Modules {
		if m.Name == call.Name {
			return r.admit(m.Schema(), call,
				func() (action.Result, error) { return r.runModule(ctx, m, call.Args), nil }), true
		}
	}
	return action.Result{}, false
}

func (r *relay) admit(
	schema *value.Schema, call action.Call, run func() (action.Result, error),
) (result action.Result) {
	r.registerSecrets(schema, call.Args)
	var err error
	if _, faults := schema.Check(call.Name, call.Args); len(faults) > 0 {
		err = faults[0]
	} else if !call.ValidateOnly {
		result, err = run()
	}
	if err != nil {
		return action.Result{Failed: true, Message: err.Error()}
	}
	return result
}

func (r *relay) registerSecrets(schema *value.Schema, args *value.Map) {
	schema.EachSecret(args, func(v value.Value) { value.EachScalar(v, r.test.task.Secrets.Add) })
}

func (r *relay) runModule(ctx context.Context, m module.Module, args *value.Map) action.Result {
	call := &executorv1.Call{
		Arguments: value.MapToProto(args),
		Reply:     executorv1.Reply_REPLY_DATA,
		Diff:      r.invocation.Diff,
	}
	if r.invocation.Check {
		call.Mode = executorv1.Mode_MODE_CHECK
	}
	reply := module.Run(ctx, m, call, module.Services{Secrets: r.test.task.Secrets})
	for _, warning := range reply.GetWarnings() {
		_ = r.Log(ctx, action.Warning, warning) // It only records.
	}
	values := value.MapFromProto(reply.GetData())
	if reply.GetFacts() != nil {
		values.Set("ansible_facts", value.MapFromProto(reply.GetFacts()))
	}
	return action.Result{
		Changed: reply.GetChanged(),
		Failed:  reply.GetFailed(),
		Skipped: reply.GetSkipped(),
		Message: values.Text("msg"),
		Values:  values,
	}
}

func toAction(result sdk.Result, err error) (action.Result, error) {
	if failure, ok := errors.AsType[*sdk.Failure](err); ok {
		result = failure.Result
	}
	if err != nil {
		result.Message = err.Error()
	}
	values, valuesErr := govalue.FromMap(result.Values)
	facts, factsErr := govalue.FromMap(result.Facts)
	converted := action.Result{
		Changed: result.Changed,
		Failed:  err != nil,
		Skipped: result.Skipped,
		Message: result.Message,
		Values:  values,
		Facts:   facts,
	}
	return converted, cmp.Or(valuesErr, factsErr)
}

func fromAction(r action.Result) (sdk.Result, error) {
	result := sdk.Result{
		Changed: r.Changed,
		Skipped: r.Skipped,
		Message: r.Message,
		Values:  govalue.PlainMap(r.Values),
		Facts:   govalue.PlainMap(r.Facts),
	}
	if r.Failed {
		return result, &sdk.Failure{Result: result}
	}
	return result, nil
}
