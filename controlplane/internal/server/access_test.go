package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/musterfleet/muster/controlplane/internal/server/authz"
	"github.com/musterfleet/muster/controlplane/internal/server/pki"
	"github.com/musterfleet/muster/controlplane/internal/server/store/storetest"
	"github.com/musterfleet/muster/proto/enrolment"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

// callEmpty calls any kind of method with an empty message.
func callEmpty(ctx context.Context, conn *grpc.ClientConn, method string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	_ = stream.SendMsg(&emptypb.Empty{})
	_ = stream.CloseSend()
	return stream.RecvMsg(&emptypb.Empty{})
}

func TestEveryMethodWithEveryKindOfCaller(t *testing.T) {
	r := newRig(t)
	revoked := r.token("gone", "admin")
	must(r.tokens.RevokeToken(t.Context(), &apiv1.RevokeTokenRequest{Name: "gone"}))
	node := certificateOf(r.enrol("web1"))
	callers := []struct {
		name string
		conn *grpc.ClientConn
		may  []authz.Role
	}{
		{"nobody", r.dial(""), nil},
		{"a made-up token", r.dial(enrolment.APIToken.New(r.authority.Fingerprint())), nil},
		{"a made-up join token", r.dial(enrolment.JoinToken.New(r.authority.Fingerprint())), nil},
		{"a revoked token", r.dial(revoked), nil},
		{"a join token", r.dial(r.joinToken(&apiv1.CreateJoinTokenRequest{})), []authz.Role{authz.Joiner}},
		{"a node", r.dial("", node), []authz.Role{authz.Node}},
		{"a node with an admin's token", r.dial(r.admin, node), []authz.Role{authz.Node}},
		{"a viewer", r.dial(r.token("v", "viewer")), []authz.Role{authz.Viewer}},
		{"an operator", r.dial(r.token("o", "operator")), []authz.Role{authz.Viewer, authz.Operator}},
		{"an admin", r.dial(r.admin), []authz.Role{authz.Viewer, authz.Operator, authz.Admin}},
	}
	policy := authz.NewPolicy()
	methods := []string{"/muster.api.v1.NodeService/NotInThePolicy"}
	for service, info := range r.grpc.api.GetServiceInfo() {
		for _, method := range info.Methods {
			methods = append(methods, "/"+service+"/"+method.Name)
			if policy[methods[len(methods)-1]] == "" {
				t.Errorf("%s.%s is not in the policy, so nobody can call it", service, method.Name)
			}
		}
	}
	for method, role := range policy {
		if role == authz.Replica {
			methods = append(methods, method)
		}
	}
	wantEqual(t, "rows in the policy", len(policy), len(methods)-1)

	allowed := r.metric("grpc_server_started_total")
	for _, method := range methods {
		r.advance(10 * time.Second) // Past the limit on refusals.
		for _, caller := range callers {
			err := callEmpty(t.Context(), caller.conn, method)
			want := codes.PermissionDenied
			if caller.may == nil {
				want = codes.Unauthenticated
			}
			if slices.Contains(caller.may, policy[method]) {
				allowed++
			} else if status.Code(err) != want {
				t.Errorf("%s by %s: got %v, want %v", method, caller.name, err, want)
			}
			if status.Code(err) == codes.Internal {
				t.Errorf("%s faults on an empty request: %v", method, err)
			}
		}
		wantEqual(t, "calls that had reached a handler after "+method, r.metric("grpc_server_started_total"), allowed)
	}
}

func TestThePolicyGivesTheLesserRolesLittle(t *testing.T) {
	may := map[authz.Role]string{
		authz.Viewer: `^(List|Get|Watch|Stream|Follow|Read|ChangePassword$)`,
		authz.Node:   `^Attach$`,
		authz.Joiner: `^Join$`,
	}
	for method, role := range authz.NewPolicy() {
		if role == authz.Replica { // No token has it.
			continue
		}
		if !regexp.MustCompile(may[role]).MatchString(path.Base(method)) ||
			role != authz.Admin && strings.Contains(method, "Token") {
			t.Errorf("%s is open to the role %s", method, role)
		}
	}
}

func TestTokensExpireAndAreNeverStored(t *testing.T) {
	r := newRig(t)
	brief := must(r.tokens.CreateToken(t.Context(),
		&apiv1.CreateTokenRequest{Name: "ci", Role: "viewer", Lifetime: durationpb.New(time.Hour)})).GetSecret()
	join := r.joinToken(&apiv1.CreateJoinTokenRequest{})
	var stored string
	for _, file := range must(filepath.Glob(filepath.Join(r.Data, "muster.db*"))) {
		stored += string(must(os.ReadFile(file)))
	}
	if r.Database != "" {
		stored = storetest.Dump(t, r.Database)
	}
	for _, token := range []string{r.admin, brief, join} {
		if strings.Contains(stored, token[strings.LastIndex(token, ".")+1:]) ||
			!strings.Contains(stored, authz.Hash(token)) {
			t.Error("the database must hold a token's hash, and not the token")
		}
	}
	nodes := apiv1.NewNodeServiceClient(r.dial(brief))
	wantCode(t, second(nodes.ListNodes(t.Context(), &apiv1.ListNodesRequest{})), codes.OK)
	r.advance(time.Hour)
	wantCode(t, second(nodes.ListNodes(t.Context(), &apiv1.ListNodesRequest{})), codes.Unauthenticated)

	for part, request := range map[string]*apiv1.CreateTokenRequest{
		"is taken":         {Name: "ci", Role: "viewer"},
		`no role "node"`:   {Name: "n", Role: "node"},
		"a token's name":   {Name: "node:web1", Role: "viewer"},
		"must be more tha": {Name: "n", Role: "viewer", Lifetime: durationpb.New(-time.Second)},
	} {
		wantError(t, second(r.tokens.CreateToken(t.Context(), request)), part)
	}
}

func TestRevokingATokenEndsItsStreams(t *testing.T) {
	r := newRig(t)
	const method = "/test.Logs/Follow"
	following := make(chan struct{})
	guard := authz.NewGuard(r.Trail, authz.Policy{method: authz.Viewer}, r.Log, nil)
	logs := grpc.NewServer(append(guard.ServerOptions(), grpc.Creds(handshaken{}))...)
	logs.RegisterService(&grpc.ServiceDesc{ServiceName: "test.Logs", Streams: []grpc.StreamDesc{{
		StreamName: "Follow", ServerStreams: true,
		Handler: func(_ any, stream grpc.ServerStream) error {
			close(following)
			<-stream.Context().Done()
			return stream.Context().Err()
		},
	}}}, nil)
	p := newPort(must(net.Listen("tcp", "127.0.0.1:0")), r.authority, r.Fleet.Size, r.Log)
	go p.serve(t.Context())
	go func() { _ = logs.Serve(p.api) }()
	defer p.listener.Close()
	defer logs.Stop()

	conn := must(enrolment.DialServer(p.listener.Addr().String(), r.authority.Fingerprint().ClientTLS(r.now),
		grpc.WithPerRPCCredentials(enrolment.Bearer(r.token("v", "viewer")))))
	defer conn.Close()
	ended := make(chan error)
	go func() { ended <- callEmpty(t.Context(), conn, method) }()
	<-following
	must(r.tokens.RevokeToken(t.Context(), &apiv1.RevokeTokenRequest{Name: "v"}))
	wantCode(t, <-ended, codes.Unauthenticated)
}

func TestTheAuditTrailSaysWhoDidWhat(t *testing.T) {
	r := newRig(t, func(c *Config) { c.AuditRetention = 7 * day })
	r.enrol("web1")
	operator := apiv1.NewNodeServiceClient(r.dial(r.token("olga", "operator")))
	must(operator.HoldNode(t.Context(),
		&apiv1.HoldNodeRequest{Name: "web1", Reason: "disk", Lifetime: durationpb.New(time.Hour)}))
	wantCode(t, second(operator.HoldNode(t.Context(), &apiv1.HoldNodeRequest{Name: "web9", Reason: "disk"})),
		codes.NotFound)
	wantCode(t, second(operator.RevokeNode(t.Context(), &apiv1.RevokeNodeRequest{Name: "web1"})),
		codes.PermissionDenied)

	list := func(request *apiv1.ListAuditRequest) (lines string) {
		for more := true; more; more = request.GetPageToken() != "" {
			page := must(r.tokens.ListAudit(t.Context(), request))
			for _, e := range page.GetEntries() {
				actor, _, _ := strings.Cut(e.GetActor(), ":")
				lines += fmt.Sprintf("%s %s %s; ", actor, e.GetAddress(), e.GetAction())
			}
			request.PageToken = page.GetNextPageToken()
		}
		return lines
	}
	wantEqual(
		t,
		"the trail",
		list(&apiv1.ListAuditRequest{PageSize: 2}),
		"olga 127.0.0.1 access.deny; olga 127.0.0.1 node.hold; "+
			"admin 127.0.0.1 token.create; joiner 127.0.0.1 node.join; admin 127.0.0.1 join-token.create; muster  token.create; ",
	)
	wantEqual(t, "the filtered trail", list(&apiv1.ListAuditRequest{Actor: "olga", Subject: "web1"}),
		"olga 127.0.0.1 node.hold; ")

	r.advance(8 * day)
	r.token("late", "viewer")
	eventually(t, "old entries are deleted",
		func() bool { return list(&apiv1.ListAuditRequest{}) == "admin 127.0.0.1 token.create; " })
}

func TestRefusalsAndRequestsAreLimited(t *testing.T) {
	r := newRig(t)
	r.run(r.enrol("web1"))
	stranger := apiv1.NewNodeServiceClient(r.dial("wrong"))
	for range 100 {
		wantCode(t, second(stranger.ListNodes(t.Context(), &apiv1.ListNodesRequest{})), codes.Unauthenticated)
	}
	wantCode(t, second(stranger.ListNodes(t.Context(), &apiv1.ListNodesRequest{})), codes.ResourceExhausted)
	wantCode(t, second(r.nodes.ListNodes(t.Context(), &apiv1.ListNodesRequest{})),
		codes.OK) // An admin at the same address.
	r.await("web1").Close()
	wantEqual(t, "a node at the same address", r.stdout(r.await("web1"), shellCall("1", "echo back")), "back")

	r.advance(time.Second)
	large := &apiv1.GetNodeRequest{Name: strings.Repeat("x", maxRequestSize)}
	wantCode(t, second(stranger.GetNode(t.Context(), large)), codes.Unauthenticated)
	wantCode(t, second(r.nodes.GetNode(t.Context(), large)), codes.ResourceExhausted)
}

func TestConnectionsWithoutCertificatesAreLimited(t *testing.T) {
	const fleetSize = 5000
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	conn := must(net.Dial("tcp", listener.Addr().String()))
	defer conn.Close()
	p := newPort(listener, nil, func() int { return fleetSize }, nil)
	release, _ := p.count(conn)
	taken := 1
	for _, ok := p.count(conn); ok; _, ok = p.count(conn) {
		taken++
	}
	wantEqual(t, "places for one source", taken, maxStrangersPerSource+fleetSize)
	release()
	release()
	wantEqual(t, "places taken after one is released twice", p.strangers, maxStrangersPerSource+fleetSize-1)
	wantEqual(t, "one IPv6 host", authz.SourceOf("2001:db8::1"), authz.SourceOf("2001:db8::2"))
}

func TestOnlyThisAuthorityIsTrusted(t *testing.T) {
	r := newRig(t)
	node := certificateOf(r.enrol("web1"))
	dir := t.TempDir()
	other := must(pki.Open(pki.Config{KeyPath: dir + "/key", CertificatePath: dir + "/crt", Now: r.now}))

	foreign := tls.Certificate{
		PrivateKey:  node.PrivateKey,
		Certificate: [][]byte{must(other.IssueNode("web1", node.Leaf.PublicKey)).Raw},
	}
	wantCode(t, second(r.attach(foreign, validHello())), codes.Unavailable)
	wantError(t, r.newAgent().Join(t.Context(), "web2", enrolment.JoinToken.New(other.Fingerprint())),
		"authority is not the one that the token names")

	for name, leaf := range map[string]tls.Certificate{"incompatible key usage": node, "unknown authority": other.ServerTLS().Certificates[0]} {
		leaf.Certificate = [][]byte{leaf.Certificate[0], r.authority.Certificate().Raw}
		listener := must(tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{leaf}}))
		go func() { _, _ = io.Copy(io.Discard, must(listener.Accept())) }()
		wantError(t, second(tls.Dial("tcp", listener.Addr().String(), r.authority.Fingerprint().ClientTLS(r.now))),
			name)
		_ = listener.Close()
	}
}

// get fetches over HTTPS as a browser does: offering both protocols, and checking the name against the authority's
// file.
func (r *rig) get(path, token string) (int, string) {
	config := &tls.Config{RootCAs: r.authority.ServerTLS().ClientCAs, Time: r.now}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	request := must(http.NewRequestWithContext(r.t.Context(), http.MethodGet, "https://"+r.Address()+path, nil))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := transport.RoundTrip(request)
	wantError(r.t, err, "")
	defer response.Body.Close()
	return response.StatusCode, strings.TrimSpace(string(must(io.ReadAll(response.Body))))
}

func TestHTTPSSharesThePort(t *testing.T) {
	r := newRig(t)
	viewer := r.token("v", "viewer")
	token := r.joinToken(
		&apiv1.CreateJoinTokenRequest{Groups: []string{"web", "eu"}, Labels: map[string]string{"rack": "r1"}})
	wantError(t, r.newAgent().Join(t.Context(), "web1", token), "")
	r.enrol("db1", "db")
	for _, c := range []struct {
		path, token string
		code        int
		body        string
	}{
		{"/healthz", "", 200, "ok"},
		{"/readyz", "", 200, "ok"},
		{"/prometheus/targets", "", 401, "the call carries no bearer token"},
		{"/prometheus/targets", token, 403, ""},
		{"/prometheus/targets?port=x", viewer, 400, "port must be a number"},
		{"/prometheus/targets?group=none", viewer, 200, "[]"},
		{"/prometheus/targets?group=web&port=8080", viewer, 200, `[{"targets":["127.0.0.1:8080"],"labels":{"__meta_muster_connected":"false",` +
			`"__meta_muster_groups":",eu,web,","__meta_muster_held":"false","__meta_muster_label_rack":"r1","__meta_muster_platform":"","node":"web1"}}]`},
	} {
		if code, body := r.get(c.path, c.token); code != c.code || !strings.HasPrefix(body, c.body) {
			t.Errorf("%s: got %d %s, want %d %s", c.path, code, body, c.code, c.body)
		}
	}
	_ = r.Store.Reader.Close()
	code, _ := r.get("/readyz", "")
	wantEqual(t, "/readyz without a database", code, http.StatusServiceUnavailable)
	wantError(t, second(r.nodes.ListNodes(t.Context(), &apiv1.ListNodesRequest{})), "its log has the cause")
}
