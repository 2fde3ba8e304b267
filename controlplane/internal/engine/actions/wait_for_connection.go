package actions

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/musterfleet/muster/controlplane/internal/compile/catalog"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type waitForConnectionArgs struct {
	Delay          int `arg:"delay" default:"0" doc:"Seconds to wait before the first try."`
	Sleep          int `arg:"sleep" default:"1" doc:"Seconds between tries."`
	Timeout        int `arg:"timeout" default:"600" doc:"Seconds after which to give up."`
	ConnectTimeout int `arg:"connect_timeout" default:"5" doc:"Seconds after which a connection that does not answer is given up for a new one."`
}

func waitForConnectionEntry() catalog.Entry {
	doc := module.Doc{
		Summary: "Wait until the node can run a task.", ReadOnly: true,
		Examples: "- wait_for_connection: {delay: 10, timeout: 300}\n",
		Returns:  []module.Return{{Name: "elapsed", Type: value.TypeInt, Doc: "The seconds that it took."}},
	}
	return entry("wait_for_connection", doc, catalog.Traits{}, waitForConnection)
}

func waitForConnection(
	ctx context.Context, engine Engine, invocation action.Invocation, args waitForConnectionArgs,
) (action.Result, error) {
	if invocation.Check {
		return action.Result{Skipped: true}, nil
	}
	// No wait mends a connection that muster lacks.
	if _, err := engine.Route(); err != nil {
		return action.Result{}, err
	}
	began := time.Now()
	if err := Sleep(ctx, seconds(args.Delay)); err != nil {
		return action.Result{}, err
	}
	err := poll(ctx, seconds(args.Timeout), seconds(args.Sleep), func(ctx context.Context) error {
		return succeeded(engine.Probe(ctx, "ping", nil, seconds(args.ConnectTimeout)))
	})
	return waited(ctx, began, "timed out waiting for ping module test", err)
}

func seconds(n int) time.Duration { return time.Duration(min(max(n, 0), 1<<31-1)) * time.Second }

func succeeded(result action.Result, err error) error {
	if err == nil && result.Failed {
		return errors.New(result.Message)
	}
	return err
}

// poll returns, if try does not succeed in time, the last reason that it gave of its own.
func poll(ctx context.Context, limit, pause time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for last := errors.New("no answer"); ; {
		if err := try(ctx); err == nil {
			return nil
		} else if ctx.Err() == nil {
			last = err
		}
		if Sleep(ctx, max(pause, 100*time.Millisecond)) != nil {
			return last
		}
	}
}

// waited makes a failed task of a wait that ran out, even if the node could not be reached.
func waited(ctx context.Context, began time.Time, message string, err error) (action.Result, error) {
	result := action.Result{
		Failed: err != nil,
		Values: value.NewMap(2).Set("elapsed", value.Int(time.Since(began).Seconds())),
	}
	if err != nil {
		result.Message = fmt.Sprintf("%s: %v", message, err)
	}
	return result, context.Cause(ctx)
}
