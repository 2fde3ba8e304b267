package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	"github.com/musterfleet/muster/executor"
	"github.com/musterfleet/muster/executor/agent"
	"github.com/musterfleet/muster/executor/modules"
	"github.com/musterfleet/muster/proto/enrolment"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

const day = 24 * time.Hour

// rig is a running server on loopback, whose clock moves only when it is told to.
type rig struct {
	*Server
	t       *testing.T
	began   time.Time
	elapsed atomic.Int64
	admin   string
	stop    func()
	nodes   apiv1.NodeServiceClient
	tokens  apiv1.AccessServiceClient
	// browsers are the transports of its visitors.
	browsers []*http.Transport
}

// emptyDatabase spares each test the migrations, which take seconds under the race detector.
var emptyDatabase = sync.OnceValue(func() []byte {
	dir := must(os.MkdirTemp("", "muster-test-"))
	defer os.RemoveAll(dir)
	s := must(Open(context.Background(), Config{Data: dir, Listen: "127.0.0.1:0"}))
	must(s.Store.DB.Exec(`DELETE FROM tokens; DELETE FROM audit`))
	must(s, s.close())
	return must(os.ReadFile(filepath.Join(dir, "muster.db")))
})

func newRig(t *testing.T, adjust ...func(*Config)) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, began: time.Now()}
	config := Config{
		Data:           filepath.Join(t.TempDir(), "data"),
		Listen:         "127.0.0.1:0",
		UpkeepInterval: 100 * time.Millisecond,
		Now:            r.now,
	}
	config.Database = storetest.Database(t)
	if config.Database == "" {
		wantError(
			t,
			errors.Join(os.Mkdir(config.Data, 0o755),
				os.WriteFile(filepath.Join(config.Data, "muster.db"), emptyDatabase(), 0o600)),
			"",
		)
	}
	for _, change := range adjust {
		change(&config)
	}
	r.start(config)
	return r
}

func (r *rig) now() time.Time          { return r.began.Add(time.Duration(r.elapsed.Load())) }
func (r *rig) advance(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) start(config Config) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	s := must(Open(ctx, config))
	r.Server = s
	if r.admin == "" {
		r.admin = s.FirstToken
	}
	ended := make(chan error, 1)
	go func() { ended <- s.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			r.t.Errorf("the server ended with: %v", err)
		}
	})
	r.t.Cleanup(r.stop)
	conn := r.dial(r.admin)
	r.nodes = apiv1.NewNodeServiceClient(conn)
	r.tokens = apiv1.NewAccessServiceClient(conn)
}

// restart starts a new server on the same port.
func (r *rig) restart(data string) {
	config := r.Config
	config.Listen = r.Address()
	config.Data = data
	r.stop()
	// A client may not have seen yet that its connection has closed, and would not repeat a POST that it sent there.
	for _, browser := range r.browsers {
		browser.CloseIdleConnections()
	}
	r.start(config)
}

// must is for steps that are not under test. Its panic shows which one failed.
func must[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func (r *rig) dial(token string, certificates ...tls.Certificate) *grpc.ClientConn {
	config := r.authority.Fingerprint().ClientTLS(r.now)
	config.Certificates = certificates
	var options []grpc.DialOption
	if token != "" {
		options = append(options, grpc.WithPerRPCCredentials(enrolment.Bearer(token)))
	}
	conn := must(enrolment.DialServer(r.Address(), config, options...))
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r *rig) token(name, role string) string {
	return must(r.tokens.CreateToken(r.t.Context(), &apiv1.CreateTokenRequest{Name: name, Role: role})).GetSecret()
}

func (r *rig) joinToken(request *apiv1.CreateJoinTokenRequest) string {
	request.Lifetime, request.Uses = durationpb.New(time.Hour), max(1, request.GetUses())
	return must(r.nodes.CreateJoinToken(r.t.Context(), request)).GetSecret()
}

func (r *rig) newAgent() agent.Agent {
	return agent.Agent{
		Dir:        r.t.TempDir(),
		Servers:    []string{r.Address()},
		MaxBackoff: 50 * time.Millisecond,
		Now:        r.now,
	}
}

func (r *rig) enrol(name string, groups ...string) agent.Agent {
	r.t.Helper()
	a := r.newAgent()
	wantError(r.t, a.Join(r.t.Context(), name, r.joinToken(&apiv1.CreateJoinTokenRequest{Groups: groups})), "")
	return a
}

// run keeps an executor connected until stop is called, or the test ends.
func (r *rig) run(a agent.Agent) (e *executor.Executor, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	e = executor.New(modules.All(), mask.NewSet())
	ended := make(chan error, 1)
	go func() { ended <- a.Run(ctx, e) }()
	stop = sync.OnceFunc(func() {
		cancel()
		wantError(r.t, <-ended, "")
		e.Close()
	})
	r.t.Cleanup(stop)
	return e, stop
}

func (r *rig) await(name string) *execstream.Client {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	return must(r.Fleet.Await(ctx, name)).(*execstream.Client)
}

// attach opens a node's stream by hand, and returns how the server took it.
func (r *rig) attach(
	certificate tls.Certificate, hello *executorv1.Hello,
) (executorv1.AgentService_AttachClient, error) {
	stream, err := executorv1.NewAgentServiceClient(r.dial("", certificate)).Attach(r.t.Context())
	if err != nil {
		return nil, err
	}
	_ = stream.Send(
		&executorv1.AgentFrame{Node: &executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Hello{Hello: hello}}})
	if header, _ := stream.Header(); header == nil {
		_, err = stream.Recv()
	}
	return stream, err
}

func validHello() *executorv1.Hello {
	return &executorv1.Hello{ProtocolVersion: execstream.ProtocolVersion, Os: "linux", Arch: "amd64"}
}

func certificateOf(a agent.Agent) tls.Certificate {
	return must(tls.LoadX509KeyPair(filepath.Join(a.Dir, "node.crt"), filepath.Join(a.Dir, "node.key")))
}

// metric returns the sum of a counter's or a gauge's series.
func (r *rig) metric(name string) (sum float64) {
	for _, family := range must(r.Metrics.Gather()) {
		for _, series := range family.GetMetric() {
			if family.GetName() == name {
				sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
			}
		}
	}
	return sum
}

func shellCall(id, script string, secrets ...string) *executorv1.Call {
	call := &executorv1.Call{
		Id:        id,
		Module:    "shell",
		Reply:     executorv1.Reply_REPLY_DISPLAY,
		Arguments: value.MapToProto(value.NewMap(1).Set("cmd", value.Text(script))),
	}
	for _, secret := range secrets {
		call.Secrets = append(call.Secrets, []byte(secret))
	}
	return call
}

func (r *rig) stdout(client *execstream.Client, call *executorv1.Call) string {
	return value.MapFromProto(must(client.Call(r.t.Context(), call, execstream.Hooks{})).GetDisplay()).Text("stdout")
}

// wantError wants no error when part is empty.
func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if (err == nil) != (part == "") || err != nil && !strings.Contains(err.Error(), part) {
		t.Fatalf("want an error with %q, got %v", part, err)
	}
}

func wantCode(t *testing.T, err error, code codes.Code) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("want %v, got %v", code, err)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func second[T any](_ T, err error) error { return err }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
