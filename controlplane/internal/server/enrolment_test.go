package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/server/fleet"
	"github.com/musterfleet/muster/controlplane/internal/server/pki"
	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

func TestAJoinTokenGrantsWhatItSaysAndNoMore(t *testing.T) {
	r := newRig(t)
	token := r.joinToken(&apiv1.CreateJoinTokenRequest{
		Groups: []string{"web", "eu", "web"},
		Labels: map[string]string{"rack": "r1"},
		Names:  "web*",
		Uses:   3,
	})
	wantError(t, r.newAgent().Join(t.Context(), "db1", token), "only for names that match web*")
	var joined atomic.Int32
	var joining sync.WaitGroup
	for i := range 8 {
		joining.Go(func() {
			if err := r.newAgent().Join(t.Context(), fmt.Sprint("web", i), token); err == nil {
				joined.Add(1)
			} else if !strings.Contains(err.Error(), "no uses left") {
				t.Error(err)
			}
		})
	}
	joining.Wait()
	nodes := must(r.Fleet.Nodes(t.Context(), ""))
	wantEqual(t, "joins, nodes, groups and labels",
		fmt.Sprint(joined.Load(), len(nodes), nodes[0].Groups, nodes[0].Labels), "3 3 [eu web] map[rack:r1]")

	revoked := r.joinToken(&apiv1.CreateJoinTokenRequest{Uses: 7})
	expired := r.joinToken(&apiv1.CreateJoinTokenRequest{})
	listed := must(r.nodes.ListJoinTokens(t.Context(), &apiv1.ListJoinTokensRequest{})).GetTokens()
	wantEqual(t, "usable tokens", len(listed), 2)
	for _, token := range listed {
		if token.GetUsesLeft() == 7 {
			must(r.nodes.RevokeJoinToken(t.Context(), &apiv1.RevokeJoinTokenRequest{Id: token.GetId()}))
		}
	}
	wantError(t, r.newAgent().Join(t.Context(), "late", revoked), "unknown, expired or revoked")
	r.advance(time.Hour)
	wantError(t, r.newAgent().Join(t.Context(), "late", expired), "unknown, expired or revoked")
}

func TestBadNamesAndGrantsAreRefused(t *testing.T) {
	r := newRig(t)
	token := r.joinToken(&apiv1.CreateJoinTokenRequest{})
	for _, name := range []string{"", "a b", "../x", "a,b", "!a", "-a", "{{x}}", "a\x1b[2J", "wéb", strings.Repeat("x", 254)} {
		wantError(t, r.newAgent().Join(t.Context(), name, token), "cannot name a node")
	}
	for _, name := range []string{"localhost", "LocalHost", "127.0.0.1", "all"} {
		wantError(t, r.newAgent().Join(t.Context(), name, token), "meaning of its own")
	}
	wantError(
		t,
		second(
			executorv1.NewAgentServiceClient(r.dial(token)).Join(t.Context(), &executorv1.JoinRequest{Name: "web1"})),
		"not PKCS #10",
	)
	wantError(t, r.newAgent().Join(t.Context(), "web1", r.admin), "not of the form muster-join")

	hour := durationpb.New(time.Hour)
	var many []string
	for i := range 101 {
		many = append(many, fmt.Sprint("group", i))
	}
	for part, request := range map[string]*apiv1.CreateJoinTokenRequest{
		"lifetime must be":    {Uses: 1},
		"at least one use":    {Lifetime: hour},
		"cannot name a group": {Uses: 1, Lifetime: hour, Groups: []string{"a:b"}},
		"cannot be granted":   {Uses: 1, Lifetime: hour, Groups: []string{"all"}},
		"cannot name a label": {Uses: 1, Lifetime: hour, Labels: map[string]string{"1st": ""}},
		"must be one line":    {Uses: 1, Lifetime: hour, Labels: map[string]string{"a": "x\ny"}},
		"at most 100 groups":  {Uses: 1, Lifetime: hour, Groups: many},
		"not a pattern":       {Uses: 1, Lifetime: hour, Names: "web["},
	} {
		wantError(t, second(r.nodes.CreateJoinToken(t.Context(), request)), part)
	}
}

func TestANodeCannotTakeAnothersName(t *testing.T) {
	r := newRig(t)
	first := r.newAgent()
	token := r.joinToken(&apiv1.CreateJoinTokenRequest{Groups: []string{"web"}})
	wantError(t, first.Join(t.Context(), "web1", token), "")
	wantError(t, first.Join(t.Context(), "web1", token), "") // As if the reply had been lost.

	other := r.joinToken(&apiv1.CreateJoinTokenRequest{Groups: []string{"db"}})
	for _, name := range []string{"web1", "WEB1"} {
		wantError(t, r.newAgent().Join(t.Context(), name, other), "another node is called web1")
	}
	wantError(t, first.Join(t.Context(), "web1", other), "")
	wantEqual(t, "groups after joining again", fmt.Sprint(must(r.Fleet.Node(t.Context(), "web1")).Groups), "[web]")
	for name, mode := range map[string]os.FileMode{".": 0o700, "node.key": 0o600} {
		wantEqual(t, name, must(os.Stat(filepath.Join(first.Dir, name))).Mode().Perm(), mode)
	}
}

func TestRevokingCutsANodeOff(t *testing.T) {
	r := newRig(t)
	node := r.enrol("web1")
	older := r.joinToken(&apiv1.CreateJoinTokenRequest{Uses: 5})
	r.enrol("away")
	r.run(node)
	client := r.await("web1")
	oldCertificate := certificateOf(node)
	called := make(chan error)
	awaited := make(chan error)
	started := filepath.Join(t.TempDir(), "started")
	go func() {
		called <- second(client.Call(t.Context(), shellCall("1", "touch "+started+"; sleep 600"), execstream.Hooks{}))
	}()
	go func() { awaited <- second(r.Fleet.Await(t.Context(), "away")) }()
	eventually(t, "the call starts", func() bool { return second(os.Stat(started)) == nil })

	r.advance(time.Second)
	for _, name := range []string{"web1", "away"} {
		must(r.nodes.RevokeNode(t.Context(), &apiv1.RevokeNodeRequest{Name: name}))
	}
	wantEqual(t, "the client once the revocation has returned", r.Fleet.Client("web1"), nil)
	wantError(t, <-called, "connection to the executor was lost")
	wantEqual(t, "the wait for a node that is away", <-awaited, fleet.ErrNotEnrolled)
	wantCode(t, second(r.attach(oldCertificate, validHello())), codes.PermissionDenied)
	wantError(t, node.Join(t.Context(), "web1", older), "needs a join token that was made after")
	wantEqual(t, "enrolled nodes", r.metric("muster_nodes_enrolled"), 0)

	wantError(t, node.Join(t.Context(), "web1", r.joinToken(&apiv1.CreateJoinTokenRequest{})), "")
	wantEqual(t, "the node after joining afresh", r.stdout(r.await("web1"), shellCall("2", "echo new")), "new")
	wantCode(t, second(r.attach(oldCertificate, validHello())), codes.PermissionDenied)
}

func TestANodeThatIsRevokedBeforeItsHelloIsNotAttached(t *testing.T) {
	r := newRig(t)
	agents := executorv1.NewAgentServiceClient(r.dial("", certificateOf(r.enrol("web1"))))
	stream := must(agents.Attach(t.Context()))
	// The first stream has its certificate checked in the meantime.
	must(r.attach(certificateOf(r.enrol("web2")), validHello()))
	must(r.nodes.RevokeNode(t.Context(), &apiv1.RevokeNodeRequest{Name: "web1"}))

	hello := &executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Hello{Hello: validHello()}}
	_ = stream.Send(&executorv1.AgentFrame{Node: hello}) // Recv says why it failed.
	wantCode(t, second(stream.Recv()), codes.PermissionDenied)
	wantEqual(t, "the revoked node's client", r.Fleet.Client("web1"), nil)
}

func TestCertificatesRenewByThemselves(t *testing.T) {
	r := newRig(t, func(c *Config) {
		c.Lifetimes = pki.Lifetimes{Authority: 30 * day, Server: 9 * day, Node: 9 * day}
	})
	node := r.enrol("web1")
	away := r.enrol("away")
	r.run(node)
	client := r.await("web1")
	firstRoot := r.authority.Certificate()

	for r.now().Before(firstRoot.NotAfter.Add(4 * day)) {
		r.advance(4 * day)
		eventually(t, "every certificate is fresh", func() bool {
			return !r.authority.Due(certificateOf(node).Leaf) && !r.authority.Due(r.authority.Certificate()) &&
				!r.authority.Due(r.authority.ServerTLS().Certificates[0].Leaf)
		})
	}
	wantEqual(t, "the stream after the renewals", r.Fleet.Client("web1"), client)
	wantEqual(t, "the authority's file",
		must(enrolment.ReadCertificate(r.Store.KeyPath(authorityCertificate))).Equal(r.authority.Certificate()), true)

	// Every first certificate has now expired, and the first token still names the authority.
	r.restart(r.Data)
	wantEqual(t, "the node on a new stream", r.stdout(r.await("web1"), shellCall("1", "echo here")), "here")
	wantCode(t, second(r.attach(certificateOf(away), validHello())), codes.Unavailable)
	wantError(t, away.Join(t.Context(), "away", r.joinToken(&apiv1.CreateJoinTokenRequest{})), "")
	wantCode(t, second(r.attach(certificateOf(away), validHello())), codes.OK)
}

func TestHoldsLabelsAndFacts(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"c", "a", "b"} {
		r.enrol(name, "web")
	}
	hold := func(name, reason string) error {
		return second(r.nodes.HoldNode(t.Context(),
			&apiv1.HoldNodeRequest{Name: name, Reason: reason, Lifetime: durationpb.New(time.Hour)}))
	}
	wantError(t, hold("a", " "), "needs a reason")
	wantError(t, errors.Join(hold("a", "disk"), hold("b", "fan")), "")
	must(r.nodes.ReleaseNode(t.Context(), &apiv1.ReleaseNodeRequest{Name: "b"}))
	must(r.nodes.UpdateNode(t.Context(), &apiv1.UpdateNodeRequest{
		Name:         "a",
		AddGroups:    []string{"db"},
		RemoveGroups: []string{"web"},
		SetLabels:    map[string]string{"x": "1", "y": "2"},
	}))
	must(r.nodes.UpdateNode(t.Context(), &apiv1.UpdateNodeRequest{Name: "a", RemoveLabels: []string{"x"}}))
	a := must(r.Fleet.Node(t.Context(), "a"))
	wantEqual(t, "a", fmt.Sprintln(a.Groups, a.Labels, a.Hold.Reason, a.Hold.By, r.metric("muster_nodes_held")),
		"[db] map[y:2] disk admin 1\n")
	r.advance(time.Hour)
	wantEqual(t, "an expired hold", must(r.Fleet.Node(t.Context(), "a")).Hold, nil)

	page := must(r.nodes.ListNodes(t.Context(), &apiv1.ListNodesRequest{PageSize: 2}))
	last := must(
		r.nodes.ListNodes(t.Context(), &apiv1.ListNodesRequest{PageSize: 2, PageToken: page.GetNextPageToken()}))
	wantEqual(t, "pages",
		fmt.Sprintf("%d %s %q", len(page.GetNodes()), last.GetNodes()[0].GetName(), last.GetNextPageToken()), `2 c ""`)

	secrets := mask.NewSet()
	secrets.Add("hunter2-pw")
	facts := func(text string) fleet.StoredFacts {
		return fleet.StoredFacts{Shown: secrets.Value(value.NewMap(1).Set("env", value.Text(text)))}
	}
	wantError(
		t,
		r.Fleet.SaveFacts(t.Context(), map[string]fleet.StoredFacts{
			"a": facts("old"),
			"b": facts("kept"),
			"c": {Shown: secrets.Value(value.NewMap(0))},
		}),
		"",
	)
	wantError(
		t,
		r.Fleet.SaveFacts(t.Context(), map[string]fleet.StoredFacts{
			"a":        facts("is hunter2-pw"),
			"b":        facts(strings.Repeat("x", 1<<20)),
			"ssh-host": facts(""),
		}),
		"",
	)
	for name, want := range map[string]string{"a": "is $REDACTED$", "b": "kept", "c": ""} {
		wantEqual(
			t,
			"facts of "+name,
			value.MapFromProto(must(r.nodes.GetNode(t.Context(), &apiv1.GetNodeRequest{Name: name})).GetFacts()).
				Text("env"),
			want,
		)
	}

	// With a deadline, a dial to the database could notice it before the context does.
	ctx, cancel := context.WithCancelCause(t.Context())
	defer time.AfterFunc(20*time.Millisecond, func() { cancel(context.DeadlineExceeded) }).Stop()
	wantEqual(t, "a wait that runs out", second(r.Fleet.Await(ctx, "a")), context.DeadlineExceeded)
}
