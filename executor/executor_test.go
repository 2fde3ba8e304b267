package executor_test

import (
	"bufio"
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/musterfleet/muster/executor"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// node is an executor whose one module counts its runs, and waits to be released.
type node struct {
	*executor.Executor
	secrets          *mask.Set
	runs             atomic.Int64
	started, release chan struct{}
}

func newNode(t *testing.T) *node {
	n := &node{secrets: mask.NewSet(), started: make(chan struct{}, 10), release: make(chan struct{})}
	count := module.New("count", func(context.Context, *module.Node, struct{}) (module.Plan, error) {
		run := n.runs.Add(1)
		n.started <- struct{}{}
		<-n.release
		return module.Plan{}.Returning(value.NewMap(1).Set("run", value.Int(run))), nil
	})
	n.Executor = executor.New([]module.Module{count}, n.secrets)
	t.Cleanup(n.Close)
	return n
}

func (n *node) connect(t *testing.T) *execstream.Client {
	t.Helper()
	ours, theirs := net.Pipe()
	return n.connectOver(t, ours, theirs)
}

func (n *node) connectOver(t *testing.T, ours, theirs net.Conn) *execstream.Client {
	t.Helper()
	go func() { _ = execstream.Serve(t.Context(), theirs, theirs, n.Executor, n.secrets) }()
	greeting := bufio.NewReader(ours)
	for range 2 {
		if _, err := greeting.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}
	client, err := execstream.Connect(t.Context(), ours, mask.NewSet(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func call(t *testing.T, client *execstream.Client, id string, fence uint64) string {
	result, err := client.Call(t.Context(),
		&executorv1.Call{Id: id, Module: "count", Fence: fence, Reply: executorv1.Reply_REPLY_DISPLAY},
		execstream.Hooks{})
	if err != nil {
		return err.Error()
	}
	return value.Repr(value.MapFromProto(result.GetDisplay()))
}

func TestACallOutlivesItsStreamAndRunsOnce(t *testing.T) {
	n := newNode(t)
	first := n.connect(t)
	lost := make(chan string)
	go func() { lost <- call(t, first, "a", 0) }()
	<-n.started
	first.Close()
	if got := <-lost; !strings.Contains(got, "was lost") {
		t.Errorf("the first stream got %s", got)
	}
	close(n.release)

	second := n.connect(t)
	for range 2 {
		got := call(t, second, "a", 0)
		if got != "{'run': 1}" || second.Hello.GetInstance() != first.Hello.GetInstance() {
			t.Errorf("the second stream got %s", got)
		}
	}
	second.Acknowledge("a")
	if got := call(t, second, "a", 0); got != "{'run': 2}" {
		t.Errorf("after the acknowledgement, got %s", got)
	}
}

func TestAnOlderFencingNumberIsRefused(t *testing.T) {
	n := newNode(t)
	close(n.release)
	client := n.connect(t)
	call(t, client, "a", 7)
	got := call(t, client, "b", 6)
	if !strings.Contains(got, "another control plane has taken over") || n.runs.Load() != 1 {
		t.Errorf("got %s after %d runs", got, n.runs.Load())
	}
}
