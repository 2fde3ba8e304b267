package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/actions"
	"github.com/musterfleet/muster/proto/action"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

func (h *actionHost) Route() (actions.Route, error) {
	conn, err := h.connection()
	if err != nil {
		return actions.Route{}, err
	}
	own := &settings{turn: h.turn, scope: h.scope}
	return actions.Route{
		Host: own.target(h.member.name), Runner: conn.target, Delegated: h.delegate != "",
		BecomeUser: conn.become.GetUser(), BecomeMethod: conn.become.GetMethod(),
	}, own.err
}

func (h *actionHost) NodeVariable(name string) (string, error) {
	s := &settings{turn: h.turn, scope: h.scope}
	if h.delegate != "" && h.delegate != h.member.name {
		delegate := h.host(h.delegate)
		s.scope = h.scopeOf(delegate, delegate.store)
	}
	text := s.text(nil, "", name)
	return text, s.err
}

func (h *actionHost) Probe(ctx context.Context, name string, args *value.Map, patience time.Duration) (action.Result, error) {
	conn, err := h.connection()
	if err != nil {
		return action.Result{}, err
	}
	entry, err := h.Compiler.Catalog.Find("ansible.builtin."+name, nil)
	if entry == nil {
		return action.Result{}, fmt.Errorf("there is no module %q: %w", name, err)
	}
	call := h.newCall(ctx, entry, action.Call{Args: args}, conn)
	call.Mode, call.StreamOutput, call.SecretResults = executorv1.Mode_MODE_UNSPECIFIED, false, nil
	call.Secrets = h.secretsIn(call, action.Call{Args: args})
	if patience > 0 {
		// Logging in has limits of its own, and may have to upload the executor.
		if _, err := h.World.Open(ctx, conn.target); err != nil {
			return action.Result{}, err
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %s", patience))
		defer cancel()
	}
	result, err := h.exchange(ctx, conn, entry, action.Call{}, call, &offers{})
	if err != nil {
		h.World.Reset(conn.target)
		return action.Result{}, err
	}
	values := value.MapFromProto(result.GetData())
	return action.Result{Failed: result.GetFailed(), Message: value.MapFromProto(result.GetDisplay()).Update(values).Text("msg"), Values: values}, nil
}
