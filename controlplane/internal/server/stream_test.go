package server

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/musterfleet/muster/proto/execstream"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

func TestACallOutlivesItsStreamAndItsServer(t *testing.T) {
	r := newRig(t)
	r.run(r.enrol("web1"))
	dir := t.TempDir()
	call := func() *executorv1.Call {
		return shellCall("1", "cd "+dir+"; echo ran >>log; until [ -e go ]; do sleep 0.01; done; cat log")
	}
	before := r.await("web1")
	broken := make(chan error)
	go func() { broken <- second(before.Call(t.Context(), call(), execstream.Hooks{})) }()
	eventually(t, "the call starts", func() bool { return second(os.Stat(filepath.Join(dir, "log"))) == nil })

	r.restart(r.Data)
	wantError(t, <-broken, "connection to the executor was lost")
	wantEqual(t, "the first token at a second start", r.FirstToken, "")
	wantError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600), "")
	after := r.await("web1")
	wantEqual(t, "the instance", after.Hello.GetInstance(), before.Hello.GetInstance())
	wantEqual(t, "the call, asked for again", r.stdout(after, call()), "ran")

	// No further frame carries this acknowledgement, so upkeep must.
	after.Acknowledge("1")
	eventually(t, "the node forgets the call", func() bool { return r.stdout(after, call()) == "ran\nran" })
}

func TestADaemonOutlivesTheExecutorThatStartedIt(t *testing.T) {
	r := newRig(t)
	_, stop := r.run(r.enrol("web1"))
	dir := t.TempDir()
	// It also ends if the directory goes, so that a failed test leaves nothing running.
	r.stdout(r.await("web1"), shellCall("1",
		"cd "+dir+"; touch wait; (while [ -e wait ]; do sleep 0.01; done; touch alive) >/dev/null 2>&1 &"))
	stop()
	wantError(t, os.Remove(filepath.Join(dir, "wait")), "")
	eventually(t, "the daemon answers", func() bool { return second(os.Stat(filepath.Join(dir, "alive"))) == nil })
}

func TestEachStreamHasItsOwnSecretsAndLetsThemGo(t *testing.T) {
	r := newRig(t)
	restless := r.enrol("a")
	restful := r.enrol("b")
	restful.Quiet = 100 * time.Millisecond
	r.run(restless)
	e, _ := r.run(restful)
	const secret = "tok-4471-zzq"
	wantEqual(t, "the node that was told", r.stdout(r.await("a"), shellCall("1", "echo "+secret, secret)), "$REDACTED$")
	wantEqual(t, "a later call on it", r.stdout(r.await("a"), shellCall("2", "echo "+secret)), "$REDACTED$")
	first := r.await("b")
	wantEqual(t, "another node", r.stdout(first, shellCall("1", "echo "+secret+" other-secret", "other-secret")),
		secret+" $REDACTED$")

	eventually(t, "the quiet node starts afresh", first.Broken)
	rested := r.await("b")
	wantEqual(t, "its secrets", e.Secrets().Len(), 0)
	wantEqual(t, "its instance", rested.Hello.GetInstance(), first.Hello.GetInstance())
	wantEqual(t, "the result that it still holds", r.stdout(rested, shellCall("1", "echo again", "other-secret")),
		secret+" $REDACTED$")
}

func TestTheServerMasksWhatANodeDoesNot(t *testing.T) {
	r := newRig(t)
	stream := must(r.attach(certificateOf(r.enrol("web1")), validHello()))
	go func() {
		call := must(stream.Recv()).GetControl().GetCall()
		result := &executorv1.Result{
			CallId:  call.GetId(),
			Display: value.MapToProto(value.NewMap(1).Set("stdout", value.Text(call.GetSecrets()[0]))),
		}
		_ = stream.Send(&executorv1.AgentFrame{})
		_ = stream.Send(
			&executorv1.AgentFrame{Node: &executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Result{Result: result}}})
	}()
	wantEqual(t, "the result", r.stdout(r.await("web1"), shellCall("1", "true", "tok-4471-zzq")), "$REDACTED$")
}

func TestAStalledNodeDelaysNobody(t *testing.T) {
	r := newRig(t)
	must(r.attach(certificateOf(r.enrol("stalled")), validHello())) // It never reads.
	healthy := r.enrol("healthy")
	r.run(healthy)
	stalled := r.await("stalled")
	ended := make(chan error)
	const calls = 4
	for i := range calls {
		go func() {
			ended <- second(stalled.Call(t.Context(), shellCall(fmt.Sprint(i), strings.Repeat("x", execstream.WindowSize)), execstream.Hooks{}))
		}()
	}
	eventually(t, "its window is full", func() bool { return r.metric("grpc_server_msg_sent_total") > 0 })

	r.await("healthy")
	r.advance(31 * day)
	eventually(t, "the other node's certificate is renewed",
		func() bool { return !r.authority.Due(certificateOf(healthy).Leaf) })
	wantEqual(t, "the other node", r.stdout(r.await("healthy"), shellCall("1", "echo fine")), "fine")
	must(r.nodes.RevokeNode(t.Context(), &apiv1.RevokeNodeRequest{Name: "stalled"}))
	for range calls {
		wantError(t, <-ended, "connection to the executor was lost")
	}
}

func TestANewStreamReplacesTheOld(t *testing.T) {
	r := newRig(t)
	certificate := certificateOf(r.enrol("web1"))
	old := must(r.attach(certificate, validHello()))
	first := r.await("web1")
	must(r.attach(certificate, validHello()))
	wantCode(t, second(old.Recv()), codes.Aborted)
	current := r.await("web1")
	wantEqual(t, "the same client", current == first, false)

	wantError(t, second(r.attach(certificate, &executorv1.Hello{ProtocolVersion: 99})), "it speaks protocol 99")
	wantError(t,
		second(r.attach(certificate, &executorv1.Hello{ProtocolVersion: execstream.ProtocolVersion, Os: "../\x1b"})),
		"not a GOOS")
	wantEqual(t, "the client after streams that were refused", r.Fleet.Client("web1"), current)
	wantEqual(t, "connected nodes", r.metric("muster_nodes_connected"), 1)
}

func TestManyNodesInOneProcessComeBackAfterARestart(t *testing.T) {
	r := newRig(t)
	const count = 20
	token := r.joinToken(&apiv1.CreateJoinTokenRequest{Uses: count})
	var stop func()
	for i := range count {
		node := r.newAgent()
		wantError(t, node.Join(t.Context(), fmt.Sprint("n", i), token), "")
		_, stop = r.run(node)
	}
	connected := func(want float64) {
		eventually(t, fmt.Sprint(want, " nodes are connected"),
			func() bool { return r.metric("muster_nodes_connected") == want })
	}
	connected(count)
	stop()
	r.restart(r.Data)
	connected(count - 1)
	wantEqual(t, "the size of the fleet", r.Fleet.Size(), count)
	gone := must(r.nodes.GetNode(t.Context(), &apiv1.GetNodeRequest{Name: fmt.Sprint("n", count-1)})).GetNode()
	if gone.GetConnected() || gone.GetLastSeenAt() == nil || gone.GetPlatform() == "" {
		t.Errorf("the node that stopped is %v", gone)
	}
}
