package worker

import (
	"errors"
	"net"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/wire"
	"github.com/musterfleet/muster/controlplane/internal/transport"
	"github.com/musterfleet/muster/proto/link"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// staleServer returns the world of a worker whose server greets for any node, and refuses each remembered call as stale.
func staleServer(t *testing.T, recordsCalls bool) world {
	t.Helper()
	ours, theirs := net.Pipe()
	peer := wire.New(theirs)
	w := &worker{secrets: mask.NewSet(), server: newServer(wire.New(ours), nil), assignment: &apiv1.WorkerOrder_Assignment{RecordsCalls: recordsCalls}}
	w.journal = newJournal(w.server, newFleet(), w.secrets)
	t.Cleanup(peer.Close)
	t.Cleanup(w.server.conn.Close)
	go func() {
		for report := (&apiv1.WorkerReport{}); peer.Receive(report) == nil; {
			answer := &apiv1.WorkerOrder{Order: &apiv1.WorkerOrder_Result{Result: &executorv1.Result{}}}
			if report.GetGreet() != "" {
				answer.Order = &apiv1.WorkerOrder_Hello{Hello: &executorv1.Hello{Instance: "first"}}
			} else if report.GetCall().GetRemembered() {
				answer.Order = &apiv1.WorkerOrder_Refusal_{Refusal: &apiv1.WorkerOrder_Refusal{Stale: true}}
			}
			// Past the worker's listener, which kills the process group when its stream ends.
			w.server.mu.Lock()
			w.server.waiting[report.GetRequest()] <- answer
			w.server.mu.Unlock()
		}
	}()
	return world{worker: w}
}

func (w world) callFor(t *testing.T, host string) (engine.Node, error) {
	t.Helper()
	opened, err := w.Open(t.Context(), transport.Target{Kind: transport.Enrolled, Address: "delegate"})
	if err != nil {
		t.Fatal(err)
	}
	_, err = opened.Call(t.Context(), &executorv1.Call{Id: engine.ID{Run: "r", Host: host}.String()}, link.Hooks{})
	return opened, err
}

func TestACallThatIsRefusedAsStaleTouchesNoHost(t *testing.T) {
	w := staleServer(t, true)
	if _, err := w.callFor(t, "one"); err != nil || !w.journal.touched("one") {
		t.Errorf("the call that was sent: %v, touched: %t", err, w.journal.touched("one"))
	}
	if _, err := w.callFor(t, "two"); !errors.Is(err, engine.ErrStale) || w.journal.touched("two") {
		t.Errorf("the call that was refused: %v, touched: %t", err, w.journal.touched("two"))
	}
}

func TestUnderAnOlderServerTheEngineJournalsEachCall(t *testing.T) {
	w := staleServer(t, false)
	for range 2 {
		opened, err := w.callFor(t, "one")
		if _, journals := opened.(engine.JournalingNode); journals || err != nil {
			t.Errorf("it leaves the record to the server: %t, %v", journals, err)
		}
	}
}
