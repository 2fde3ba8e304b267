package executor_test

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/executor"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

func TestObservingStopsBeforeAnyEffect(t *testing.T) {
	var effects atomic.Int64
	stuck := make(chan struct{})
	defer close(stuck)
	planning := func(name string, plan func(*module.Node) (module.Plan, error)) module.Module {
		return module.New(name, func(_ context.Context, n *module.Node, _ struct{}) (module.Plan, error) { return plan(n) })
	}
	act := func(ctx context.Context) error {
		effects.Add(1)
		return ctx.Err()
	}
	n := &node{secrets: mask.NewSet()}
	n.Executor = executor.New([]module.Module{
		module.Observable(planning("settled", func(*module.Node) (module.Plan, error) { return module.Plan{}, nil })),
		module.Observable(planning("changing", func(*module.Node) (module.Plan, error) {
			return module.Change("change it").By(act), nil
		})),
		module.Observable(planning("downloading", func(n *module.Node) (module.Plan, error) {
			if err := module.NotAhead(n); err != nil {
				return module.Plan{}, err
			}
			return module.Plan{}, act(t.Context())
		})),
		module.Observable(planning("hanging", func(*module.Node) (module.Plan, error) {
			<-stuck
			return module.Plan{}, nil
		})),
		planning("unmarked", func(*module.Node) (module.Plan, error) { return module.Plan{}, act(t.Context()) }),
	}, n.secrets)
	t.Cleanup(n.Close)
	client := n.connect(t)

	marker := t.TempDir() + "/guard-ran"
	shellGuard := &executorv1.Guard{Test: &executorv1.Guard_Command{Command: []byte("touch " + marker)}}
	for _, stopper := range []*executorv1.Call{
		{Module: "changing"},
		{Module: "downloading"},
		{Module: "unmarked"},
		{Module: "unknown"},
		{Module: "hanging"},
		{Module: "settled", Guards: []*executorv1.Guard{shellGuard}},
		{Module: "changing", Job: &executorv1.Job{}},
	} {
		settled := &executorv1.Call{Module: "settled"}
		ahead := encodeAll(t, settled, stopper, settled)
		carrier := &executorv1.Call{Id: stopper.String(), Module: "settled", Ahead: ahead}
		result, err := client.Call(t.Context(), carrier, execstream.Hooks{})
		if err != nil || result.GetFailed() || len(result.GetObserved()) != 1 {
			t.Errorf("%v: got %v, %v", stopper, result, err)
		}
	}
	if effects.Load() != 0 || module.Exists(marker) {
		t.Errorf("observing had %d effects, or ran a guard", effects.Load())
	}
}

func encodeAll(t *testing.T, calls ...*executorv1.Call) (all [][]byte) {
	t.Helper()
	for _, call := range calls {
		encoded, err := proto.Marshal(call)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, encoded)
	}
	return all
}

func TestAnObservationIsMaskedBeforeItLeavesTheNode(t *testing.T) {
	const secret = "told-only-ahead"
	n := &node{secrets: mask.NewSet()}
	n.Executor = executor.New(modules.All(), n.secrets)
	t.Cleanup(n.Close)
	echo := &executorv1.Call{
		Module:    "ping",
		Arguments: value.MapToProto(value.NewMap(1).Set("data", value.Text(secret))),
		Secrets:   [][]byte{[]byte(secret)},
		Reply:     executorv1.Reply_REPLY_DISPLAY,
	}
	carrier := &executorv1.Call{Id: "carrier", Module: "ping", Ahead: append(encodeAll(t, echo), []byte("no call"))}
	result, err := n.connect(t).Call(t.Context(), carrier, execstream.Hooks{})
	if err != nil || len(result.GetObserved()) != 1 {
		t.Fatalf("got %v, %v", result, err)
	}
	if sent := string(result.GetObserved()[0]); strings.Contains(sent, secret) || !strings.Contains(sent, mask.Placeholder) {
		t.Errorf("the node has sent %q", sent)
	}
}

func TestOnlyAStreamThatBreaksOfItselfIsLost(t *testing.T) {
	n := &node{secrets: mask.NewSet()}
	n.Executor = executor.New(modules.All(), n.secrets)
	t.Cleanup(n.Close)
	closed := n.connect(t)
	closed.Close()
	if closed.Lost() {
		t.Error("a stream that this side has closed counts as lost")
	}

	ours, theirs := net.Pipe()
	cut := n.connectOver(t, ours, theirs)
	_ = theirs.Close()
	_, err := cut.Call(t.Context(), &executorv1.Call{Id: "late", Module: "ping"}, execstream.Hooks{})
	cut.Close()
	if err == nil || !cut.Lost() {
		t.Errorf("a stream that was cut is not lost, and its call gave %v", err)
	}
}
