package mask

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	valuev1 "github.com/musterfleet/muster/proto/muster/value/v1"
	"github.com/musterfleet/muster/proto/value"
)

type nodeStream = grpc.BidiStreamingServer[executorv1.ControlFrame, executorv1.NodeFrame]

type scriptedNode struct {
	executorv1.UnimplementedExecutorServiceServer
	script func(nodeStream) error
}

func (n scriptedNode) Session(stream nodeStream) error { return n.script(stream) }

// connect joins two ends over gRPC. An end without a set has no interceptor.
func connect(t *testing.T, control, node *Set, script func(nodeStream) error) executorv1.ExecutorService_SessionClient {
	t.Helper()
	listener := bufconn.Listen(1 << 20)
	var serverOptions []grpc.ServerOption
	if node != nil {
		serverOptions = append(serverOptions, grpc.StreamInterceptor(node.StreamServerInterceptor()))
	}
	server := grpc.NewServer(serverOptions...)
	executorv1.RegisterExecutorServiceServer(server, scriptedNode{script: script})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	options := []grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(
			func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }),
	}
	if control != nil {
		options = append(options, grpc.WithStreamInterceptor(control.StreamClientInterceptor()))
	}
	conn, err := grpc.NewClient("passthrough:///node", options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	stream, err := executorv1.NewExecutorServiceClient(conn).Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func resultFrame(result *executorv1.Result) *executorv1.NodeFrame {
	return &executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Result{Result: result}}
}

func outputFrame(call string, channel executorv1.Channel, text string, last bool) *executorv1.NodeFrame {
	output := &executorv1.Output{CallId: call, Channel: channel, Text: []byte(text), Last: last}
	return &executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Output{Output: output}}
}

func sendAll(frames ...*executorv1.NodeFrame) func(nodeStream) error {
	return func(stream nodeStream) error {
		for _, frame := range frames {
			if err := stream.Send(frame); err != nil {
				return err
			}
		}
		return nil
	}
}

// eachEnd runs a test with the interceptor at one end only, and then at the other.
func eachEnd(t *testing.T, secrets []string, test func(t *testing.T, control, node *Set)) {
	t.Run("control plane", func(t *testing.T) { test(t, setOf(secrets...), nil) })
	t.Run("node", func(t *testing.T) { test(t, nil, setOf(secrets...)) })
}

func TestDisplayIsMaskedAndDataIsNot(t *testing.T) {
	result := func(shown string) *executorv1.NodeFrame {
		values := func(text string) *valuev1.Map {
			return value.MapToProto(value.NewMap(1).Set(text, value.List{value.Bytes(text), value.Int(1)}))
		}
		const both = "sent-secret-4471 born-secret-4471"
		return resultFrame(&executorv1.Result{
			CallId: both, Data: values(both), Secrets: [][]byte{[]byte("born-secret-4471")},
			Display: values(shown), Warnings: []string{"plain", shown},
			Diffs:  []*executorv1.Diff{{Before: []byte(both), AfterHeader: shown}},
			Guards: []*executorv1.GuardReport{{Output: shown}},
		})
	}
	eachEnd(t, nil, func(t *testing.T, control, node *Set) {
		stream := connect(t, control, node, func(stream nodeStream) error {
			if _, err := stream.Recv(); err != nil {
				return err
			}
			if err := stream.Send(result("sent-secret-4471 born-secret-4471")); err != nil {
				return err
			}
			return status.Error(codes.Aborted, "because of born-secret-4471")
		})
		call := &executorv1.Call{Secrets: [][]byte{[]byte("sent-secret-4471")}}
		if err := stream.Send(&executorv1.ControlFrame{Frame: &executorv1.ControlFrame_Call{Call: call}}); err != nil {
			t.Fatal(err)
		}
		if got, err := stream.Recv(); !proto.Equal(got, result(marked("§ §"))) {
			t.Errorf("got %v, %v", got, err)
		}
		_, err := stream.Recv()
		if status.Code(err) != codes.Aborted || status.Convert(err).Message() != marked("because of §") {
			t.Errorf("got %v", err)
		}
	})
}

func TestChunksAreMaskedPerKey(t *testing.T) {
	const stdout, stderr = executorv1.Channel_CHANNEL_STDOUT, executorv1.Channel_CHANNEL_STDERR
	eachEnd(t, []string{"example-token", "EOF"}, func(t *testing.T, control, node *Set) {
		stream := connect(t, control, node, sendAll(outputFrame("1", stdout, "a exam", false),
			outputFrame("1", stderr, "ple-token exa", false), outputFrame("2", stdout, "e", false),
			outputFrame("1", stdout, "ple-token", true), outputFrame("1", stderr, "", true),
			outputFrame("2", stdout, "xample-token\n", false)))
		got := map[string]string{}
		for {
			frame, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatal(err)
			}
			got[fmt.Sprintf("%s/%d", frame.GetOutput().GetCallId(), frame.GetOutput().GetChannel())] += string(
				frame.GetOutput().GetText())
		}
		if want := marked("map[1/1:a § 1/2:ple-token exa 2/1:§\n]"); fmt.Sprint(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestDisplayStringsBecomeUTF8(t *testing.T) {
	for want, set := range map[string]*Set{"a\uFFFDb-secret \uFFFD": NewSet(), marked("§ \uFFFD"): setOf("a\xffb-secret")} {
		stream := connect(t, nil, set,
			sendAll(resultFrame(&executorv1.Result{Warnings: []string{"a\xffb-secret \xfe"}})))
		if got, err := stream.Recv(); err != nil || got.GetResult().GetWarnings()[0] != want {
			t.Errorf("got %v, %v, want %q", got, err, want)
		}
	}
}

func TestPeerLimits(t *testing.T) {
	exhausted := func(d *direction, frame *executorv1.NodeFrame) bool {
		return status.Code(d.mask(frame)) == codes.ResourceExhausted
	}
	announce := func(secret string) *executorv1.NodeFrame {
		return resultFrame(&executorv1.Result{Secrets: [][]byte{[]byte(secret)}})
	}
	full := &direction{set: setOf("known"), fromPeer: true, secrets: maxPeerSecrets}
	if exhausted(full, announce("known")) || !exhausted(full, announce("one more")) {
		t.Error("the limit on the count is not kept")
	}
	d := &direction{set: setOf("known"), fromPeer: true}
	if !exhausted(d, announce(strings.Repeat("x", maxPeerSecretBytes+1))) {
		t.Error("the limit on the size is not kept")
	}
	for i := range maxOpenTexts {
		if exhausted(d, outputFrame(fmt.Sprint(i), 0, "", false)) {
			t.Fatalf("output %d is refused", i)
		}
	}
	if exhausted(d, outputFrame("0", 0, "", true)) || exhausted(d, outputFrame("a", 0, "", false)) ||
		!exhausted(d, outputFrame("b", 0, "", false)) {
		t.Error("the limit on open outputs is not kept")
	}
}
