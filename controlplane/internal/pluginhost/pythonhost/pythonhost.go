// Package pythonhost is the plugin that runs Ansible's Python plugins.
//
// Towards muster it is a go-plugin subprocess like any other. Towards Python it speaks lines of JSON over socket
// pairs, so Python needs nothing but Ansible. It passes jobs and questions on, and the bridge gives them their meaning.
//
// One Python process imports Ansible, and only forks. An action or a lookup is imported in a fork of that, its
// template, and each use runs in a fork of the template: as under Ansible, it starts from fresh state, and its crash
// harms no other. Filters, tests and caches are called too often for that, so their processes are kept.
package pythonhost

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/action/serve"
	"github.com/musterfleet/muster/proto/value"
)

// windDownTime is how long a cancelled plugin may be silent. It is within the patience that muster has with this host.
const windDownTime = action.Patience * 3 / 4

var errDied = errors.New("its Python process died; -v shows what that printed")

// Serve makes this process the plugin.
func Serve(interpreter string) {
	// go-plugin replaces os.Stderr while it starts.
	h := &host{pool: newPool(interpreter, os.Stderr)}
	serve.Plugin(action.Plugin{
		Name: pluginhost.PythonName,
		Functions: []action.Function{
			{Kind: action.KindLookup, Name: pluginhost.PythonFunction, Schema: &value.Schema{}, Run: h.run},
		},
	})
}

type host struct{ pool *pool }

// run takes a job as the list of a kind of plugin, its name, the directories that ship plugins, and the details.
func (h *host) run(ctx context.Context, scope action.Scope, input value.Value, _ *value.Map) (value.Value, error) {
	job, _ := input.(value.List)
	if len(job) != 4 {
		return nil, errors.New("the job is malformed")
	}
	kind := value.String(job[0])
	w, err := h.pool.take(ctx, kind, job[:3])
	if err != nil {
		return nil, err
	}
	spared := context.AfterFunc(ctx, w.interrupt)
	result, sound, err := converse(ctx, scope, w, job)
	if spared() && sound {
		h.pool.release(kind, w)
	} else {
		w.kill()
	}
	if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return result, err
}

// converse reports whether the worker has ended the job by itself.
func converse(
	ctx context.Context, scope action.Scope, w *worker, job value.List,
) (result value.Value, sound bool, err error) {
	if err := w.send(job); err != nil {
		return nil, false, errDied
	}
	for {
		if ctx.Err() != nil {
			_ = w.conn.SetReadDeadline(time.Now().Add(windDownTime)) // A closed socket fails the read.
		}
		verb, body, err := w.receive()
		if err != nil {
			return nil, false, err
		}
		switch verb {
		case "done":
			return body, true, nil
		case "failed":
			return nil, true, errors.New(value.String(body))
		case "ask":
			err = w.send(answer(ctx, scope, body))
		case "detail":
			err = scope.Log(ctx, action.Info, value.String(body))
		case "notice":
			err = scope.Log(ctx, action.Notice, value.String(body))
		case "warning":
			err = scope.Log(ctx, action.Warning, value.String(body))
		default:
			err = fmt.Errorf("its Python process said %q out of turn", verb)
		}
		if err != nil {
			return nil, false, err
		}
	}
}

func answer(ctx context.Context, scope action.Scope, question value.Value) value.List {
	if ctx.Err() != nil { // The plugin has been interrupted, and may clean up.
		ctx = context.WithoutCancel(ctx)
	}
	v, err := scope.(action.Querier).Query(ctx, question)
	if err != nil {
		return value.List{value.Text("refused"), value.Text(err.Error())}
	}
	return v.(value.List)
}
