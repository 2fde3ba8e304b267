package nodeport

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	echoMethod     = "/test.Echo/Echo"
	testWindow     = 128 << 10
	largestMessage = 2 << 20
)

// echo answers each message with itself, and ends its stream at one that begins with "!".
type echo struct {
	*Server
	address string
	client  *tls.Config
	// hold keeps handlers waiting while it is locked.
	hold        sync.RWMutex
	open, ended atomic.Int64
	received    atomic.Int64
}

type echoStream struct {
	echo   *echo
	stream *Stream
}

func (e echoStream) Receive() error {
	e.echo.hold.RLock()
	defer e.echo.hold.RUnlock()
	e.echo.received.Add(1)
	var message wrapperspb.BytesValue
	if err := e.stream.RecvMsg(&message); err != nil {
		return err
	}
	if text, ends := strings.CutPrefix(string(message.GetValue()), "!"); ends {
		return status.Error(codes.Aborted, text)
	}
	return e.stream.SendMsg(&message)
}

func (e echoStream) Ended() { e.echo.ended.Add(1) }

func startEcho(t testing.TB) *echo {
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	lender.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", lender.TLS)
	if err != nil {
		t.Fatal(err)
	}
	e := &echo{address: listener.Addr().String()}
	e.client = &tls.Config{RootCAs: x509.NewCertPool(), NextProtos: []string{"h2"}}
	e.client.RootCAs.AddCert(lender.Certificate())
	e.Server = New(Config{
		Method: echoMethod,
		Admit:  func(net.Addr, tls.ConnectionState, string) (context.Context, error) { return context.Background(), nil },
		Open: func(s *Stream) (Handler, error) {
			e.open.Add(1)
			return echoStream{e, s}, nil
		},
		Public:         func(_ context.Context, _ string, err error) error { return err },
		Window:         testWindow,
		LargestMessage: largestMessage,
		Metrics:        NewMetrics(echoMethod),
	})
	var serving sync.WaitGroup
	serving.Go(func() { e.Serve(listener) })
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
		if e.open.Load() != e.ended.Load() {
			t.Errorf("%d streams were opened, and %d ended", e.open.Load(), e.ended.Load())
		}
	})
	return e
}

// dial uses gRPC's own client, which is what nodes have.
func (e *echo) dial(t *testing.T) *grpc.ClientConn {
	conn, err := grpc.NewClient(e.address, grpc.WithTransportCredentials(credentials.NewTLS(e.client)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func openStream(ctx context.Context, t *testing.T, conn *grpc.ClientConn, method string) grpc.ClientStream {
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func exchange(stream grpc.ClientStream, data []byte) ([]byte, error) {
	_ = stream.SendMsg(wrapperspb.Bytes(data)) // The reply has the cause.
	var reply wrapperspb.BytesValue
	err := stream.RecvMsg(&reply)
	return reply.GetValue(), err
}

func TestMessagesOfAnySizeComeBackWholeAndInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	messages := make([][]byte, 300)
	for i := range messages {
		messages[i] = bytes.Repeat([]byte{'a' + byte(i%26)}, random.IntN(1<<random.IntN(21)))
	}
	stream := openStream(t.Context(), t, startEcho(t).dial(t), echoMethod)
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		for _, message := range messages {
			_ = stream.SendMsg(wrapperspb.Bytes(message)) // The reader finds a broken stream.
		}
		_ = stream.CloseSend()
	})
	var reply wrapperspb.BytesValue
	for i, message := range messages {
		if err := stream.RecvMsg(&reply); err != nil || !bytes.Equal(reply.GetValue(), message) {
			t.Fatalf("message %d of %d bytes came back with %d: %v", i, len(message), len(reply.GetValue()), err)
		}
	}
	if err := stream.RecvMsg(&reply); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func TestOneConnectionServesStreamAfterStream(t *testing.T) {
	e := startEcho(t)
	conn := e.dial(t)
	const reason = "100% «sûr»\r\nx: y"
	for range 50 {
		_, err := exchange(openStream(t.Context(), t, conn, echoMethod), []byte("!"+reason))
		if status.Code(err) != codes.Aborted || status.Convert(err).Message() != reason {
			t.Fatalf("a handler's error came as %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		if reply, err := exchange(openStream(ctx, t, conn, echoMethod), []byte("hello")); string(reply) != "hello" {
			t.Fatalf("got %q, %v", reply, err)
		}
		cancel()
	}
	_, err := exchange(openStream(t.Context(), t, conn, "/test.Echo/Other"), nil)
	if status.Code(err) != codes.Unimplemented {
		t.Errorf("another method: %v", err)
	}
	_, err = exchange(openStream(t.Context(), t, conn, echoMethod), make([]byte, largestMessage))
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a message past the limit: %v", err)
	}
	if len(e.all()) != 1 {
		t.Errorf("the client has made %d connections", len(e.all()))
	}
}

// rawPeer writes frames as it likes.
type rawPeer struct {
	*http2.Framer
	conn *tls.Conn
}

func (e *echo) dialRaw(t testing.TB) rawPeer {
	conn, err := tls.Dial("tcp", e.address, e.client)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.NetConn().Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, http2.ClientPreface)
	p := rawPeer{http2.NewFramer(conn, conn), conn}
	_ = p.WriteSettings()
	p.open(1)
	return p
}

func (p rawPeer) open(id uint32) {
	f := spareFrames.New().(*frames)
	f.writeHeaders(id, false, ":method", "POST", ":scheme", "https", ":path", echoMethod)
	_, _ = f.buffer.WriteTo(p.conn)
}

// until reads up to a frame of some type, and reports whether that came before the connection's end.
func (p rawPeer) until(t testing.TB, wanted http2.FrameType) bool {
	for {
		frame, err := p.ReadFrame()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("neither a frame of type %v came, nor the end", wanted)
		}
		if err != nil || frame.Header().Type == wanted {
			return err == nil
		}
	}
}

// emptyMessages fill a frame with 3,000 of them.
var emptyMessages = make([]byte, 3000*prefixLength)

func TestASlowHandlerSlowsItsPeerWhosePingsAreStillAnswered(t *testing.T) {
	e := startEcho(t)
	e.hold.Lock()
	defer e.hold.Unlock()
	p := e.dialRaw(t)
	for range testWindow / len(emptyMessages) {
		_ = p.WriteData(1, false, emptyMessages)
	}
	_ = p.WritePing(false, [8]byte{})
	if !p.until(t, http2.FramePing) {
		t.Fatal("a peer that kept to its window was dropped")
	}
	for range 3 * testWindow / len(emptyMessages) {
		_ = p.WriteData(1, false, emptyMessages)
	}
	_ = p.WritePing(false, [8]byte{})
	if p.until(t, http2.FramePing) {
		t.Error("a peer has made the server hold more than two windows")
	}
}

func TestAPeerHasOneStreamAndCannotQueueMany(t *testing.T) {
	e := startEcho(t)
	e.hold.Lock()
	defer e.hold.Unlock()
	p := e.dialRaw(t)
	_ = p.WriteData(1, false, emptyMessages)
	p.open(3)
	if !p.until(t, http2.FrameRSTStream) {
		t.Fatal("a second stream was not refused")
	}
	_ = p.WriteRSTStream(1, http2.ErrCodeCancel)
	for id := uint32(5); id < 5+4*mostStreamsQueued; id += 2 {
		p.open(id)
		_ = p.WriteRSTStream(id, http2.ErrCodeCancel)
	}
	_ = p.WritePing(false, [8]byte{})
	if p.until(t, http2.FramePing) {
		t.Error("a peer that resets stream after stream is still served")
	}
}

func TestAHandlerThatHasEndedIsGivenNoMessage(t *testing.T) {
	e := startEcho(t)
	p := e.dialRaw(t)
	_ = p.WritePing(false, [8]byte{})
	p.until(t, http2.FramePing)
	c := e.all()[0]
	c.checkAlive()
	var frame bytes.Buffer
	_ = http2.NewFramer(&frame, nil).WriteData(1, false, make([]byte, prefixLength))
	_, _ = p.conn.Write(frame.Next(frame.Len() - 1))
	for heard := false; !heard; runtime.Gosched() {
		c.mu.Lock()
		heard = c.silent == 0
		c.mu.Unlock()
	}
	c.current().End(errReset)
	p.until(t, http2.FrameRSTStream)
	_, _ = frame.WriteTo(p.conn)

	// The next stream's message is taken after the late one.
	p.open(3)
	_ = p.WriteData(3, false, make([]byte, prefixLength))
	if !p.until(t, http2.FrameData) || e.received.Load() != 1 {
		t.Errorf("handlers were given %d messages, and not just the second stream's", e.received.Load())
	}
}

func TestASilentPeerIsPingedAndThenDropped(t *testing.T) {
	e := startEcho(t)
	p := e.dialRaw(t)
	look := func(times int) {
		for range times {
			e.all()[0].checkAlive()
		}
	}
	for range 3 {
		_ = p.WritePing(false, [8]byte{})
		p.until(t, http2.FramePing)
		look(pingAfter + 1)
		if !p.until(t, http2.FramePing) {
			t.Fatal("a peer that answers was dropped")
		}
	}
	look(1)
	if p.until(t, http2.FramePing) {
		t.Error("a peer that has not answered is still connected")
	}
}

// Whatever a peer sends, the server lives, and lets go of its connection and its stream.
func FuzzFrames(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var seed bytes.Buffer
		framer := http2.NewFramer(&seed, nil)
		framer.AllowIllegalWrites = true
		for range 1 + random.IntN(4) {
			payload := make([]byte, []int{0, 4, 5, 6, 8, 20}[random.IntN(6)])
			for i := range payload {
				payload[i] = []byte{0, 0, 0, 1, 4, 0x7f, 0xff}[random.IntN(7)]
			}
			kind, flags := http2.FrameType(random.IntN(10)), http2.Flags(random.IntN(16))
			_ = framer.WriteRawFrame(kind, flags, uint32(random.IntN(4)), payload)
		}
		f.Add(seed.Bytes())
	}
	e := startEcho(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		p := e.dialRaw(t)
		_, _ = p.conn.Write(data)
		_ = p.conn.CloseWrite()
		if _, err := io.Copy(io.Discard, p.conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Error("the server has kept the connection")
		}
	})
}
