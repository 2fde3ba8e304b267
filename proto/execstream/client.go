package execstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"

	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// cancelGrace is how long a cancelled call has to report how it ended.
const cancelGrace = 3 * time.Second

// Sender carries frames to an executor, whichever side dialled.
type Sender interface {
	Send(*executorv1.ControlFrame) error
}

// Stream also carries them back.
type Stream interface {
	Sender
	Recv() (*executorv1.NodeFrame, error)
}

// ErrDetached, as the cause of a context's end, makes a call return at once and
// leaves it running on the node, for whoever asks for it again.
var ErrDetached = errors.New("the call was left running")

// Client makes calls on one executor's stream.
type Client struct {
	// Hello is how the executor introduced itself.
	Hello *executorv1.Hello

	stream Sender
	// release closes the connection, and returns what the peer said of its end.
	release func() string
	sending sync.Mutex

	mu           sync.Mutex
	pending      map[string]*pendingCall
	acknowledged []string
	// fence is the highest fencing number so far.
	fence uint64

	broken chan struct{}
	err    error
	// closed is set if the stream was sound when this side ended it.
	closed atomic.Bool
}

// Hooks serve an executor during one call. Any may be nil.
type Hooks struct {
	// Read returns one range of the call's content or program.
	Read   func(ctx context.Context, sha256 []byte, offset int64, length int) ([]byte, error)
	Output func(*executorv1.Output)
	// Sent is told when the call is on its way, ahead of any that is made from then on.
	Sent func()
}

type pendingCall struct {
	hooks    Hooks
	result   chan *executorv1.Result
	requests chan *executorv1.ContentRequest
	// displaced is closed when somebody else asks for the same call, and so gets its frames.
	displaced chan struct{}
}

// BrokenError says that the stream ended, or no longer carries a call's frames to its caller.
type BrokenError struct {
	// Sent is set when the call may have reached the executor.
	Sent   bool
	Reason string
}

func (e *BrokenError) Error() string { return e.Reason }

// Connect opens the stream on conn, and takes charge of it. Release, which may
// be nil, is called once conn has closed, and returns the peer's last words.
func Connect(ctx context.Context, conn net.Conn, secrets *mask.Set, release func() string) (*Client, error) {
	var dialled atomic.Bool
	channel, err := grpc.NewClient("passthrough:///executor",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if dialled.Swap(true) {
				return nil, net.ErrClosed
			}
			return conn, nil
		}),
		// The pipe is local, or inside ssh.
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStreamInterceptor(secrets.StreamClientInterceptor()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxFrameSize)),
		grpc.WithStaticStreamWindowSize(WindowSize),
		grpc.WithStaticConnWindowSize(WindowSize),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: PingInterval, Timeout: 2 * PingInterval}),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
	)
	c := newClient(func() string {
		if channel != nil {
			_ = channel.Close()
		}
		_ = conn.Close()
		if release == nil {
			return ""
		}
		return release()
	})
	var stream Stream
	if err == nil {
		stop := context.AfterFunc(ctx, func() { c.release() })
		stream, err = executorv1.NewExecutorServiceClient(channel).Session(context.WithoutCancel(ctx))
		if err == nil {
			err = c.greet(stream)
		}
		stop()
	}
	if err != nil {
		return nil, errors.New(withLastWords("the executor did not answer: "+err.Error(), c.release()))
	}
	go c.receive(stream)
	return c, nil
}

// Accept returns the client of a stream that an executor has opened with this frame. Whoever reads the stream passes
// on the rest with [Client.Deliver], and its end with [Client.Break]. End must bring that about.
func Accept(first *executorv1.NodeFrame, stream Sender, end func()) (*Client, error) {
	c := newClient(func() string {
		end()
		return ""
	})
	c.stream = stream
	return c, c.takeHello(first)
}

func newClient(release func() string) *Client {
	return &Client{release: sync.OnceValue(release), pending: map[string]*pendingCall{}, broken: make(chan struct{})}
}

func (c *Client) greet(stream Stream) error {
	c.stream = stream
	frame, err := stream.Recv()
	if err != nil {
		return err
	}
	return c.takeHello(frame)
}

func (c *Client) takeHello(frame *executorv1.NodeFrame) error {
	c.Hello = frame.GetHello()
	if c.Hello.GetProtocolVersion() != ProtocolVersion {
		return fmt.Errorf("it speaks protocol %d, not %d; build it from the same release", c.Hello.GetProtocolVersion(),
			ProtocolVersion)
	}
	return nil
}

func withLastWords(message, lastWords string) string {
	if lastWords == "" {
		return message
	}
	return message + ": " + lastWords
}

func (c *Client) receive(stream Stream) {
	for frame, err := stream.Recv(); err == nil; frame, err = stream.Recv() {
		c.Deliver(frame)
	}
	c.Break()
}

// Break fails the calls that wait, and all later ones. It follows the stream's last frame.
func (c *Client) Break() {
	c.err = errors.New(withLastWords("the connection to the executor was lost", c.release()))
	close(c.broken)
}

// Deliver hands a frame to its call. It drops what no call is waiting for: a node is not trusted to behave.
func (c *Client) Deliver(frame *executorv1.NodeFrame) {
	switch frame := frame.GetFrame().(type) {
	case *executorv1.NodeFrame_Result:
		if call := c.find(frame.Result.GetCallId()); call != nil {
			offer(call.result, frame.Result)
		}
	case *executorv1.NodeFrame_ContentRequest:
		if call := c.find(frame.ContentRequest.GetCallId()); call != nil {
			offer(call.requests, frame.ContentRequest)
		}
	case *executorv1.NodeFrame_Output:
		if call := c.find(frame.Output.GetCallId()); call != nil && call.hooks.Output != nil {
			call.hooks.Output(frame.Output)
		}
	}
}

func offer[T any](to chan<- T, item T) {
	select {
	case to <- item:
	default:
	}
}

func (c *Client) find(id string) *pendingCall {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[id]
}

// Greeting returns the hello.
func (c *Client) Greeting() *executorv1.Hello { return c.Hello }

// Call sends a call and waits for its result. When ctx ends, the call is
// cancelled on the node, and its result is still returned if it comes soon.
// The executor holds the result until [Client.Acknowledge].
func (c *Client) Call(ctx context.Context, call *executorv1.Call, hooks Hooks) (*executorv1.Result, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if c.Broken() {
		return nil, &BrokenError{Reason: c.err.Error()}
	}
	if proto.Size(call) > MaxFrameSize-1<<20 {
		return module.Refuse(call,
			fmt.Errorf("the task's arguments are larger than the limit of %d MiB", MaxFrameSize>>20)), nil
	}
	pending := &pendingCall{hooks: hooks, result: make(chan *executorv1.Result, 1), displaced: make(chan struct{})}
	if hooks.Read != nil {
		pending.requests = make(chan *executorv1.ContentRequest, 2*module.ChunksAhead)
	}
	if err := c.expect(call, pending); err != nil {
		return module.Refuse(call, err), nil
	}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pending[call.GetId()] == pending {
			delete(c.pending, call.GetId())
		}
	}()
	c.send(&executorv1.ControlFrame{Frame: &executorv1.ControlFrame_Call{Call: call}})
	if hooks.Sent != nil {
		hooks.Sent()
	}
	return c.await(ctx, call.GetId(), pending)
}

// expect makes pending the one who waits for a call. The executor would refuse a
// fenced one too, but its refusal would go to the successor, whose call has the same id.
func (c *Client) expect(call *executorv1.Call, pending *pendingCall) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := CheckFence(call, &c.fence); err != nil {
		return err
	}
	if earlier := c.pending[call.GetId()]; earlier != nil {
		close(earlier.displaced)
	}
	c.pending[call.GetId()] = pending
	return nil
}

// CheckFence refuses a call whose fencing number is below the highest so far, and else raises that.
func CheckFence(call *executorv1.Call, highest *uint64) error {
	if call.GetFence() < *highest {
		return fmt.Errorf("the call's fencing number %d is older than %d: another control plane has taken over",
			call.GetFence(), *highest)
	}
	*highest = call.GetFence()
	return nil
}

func (c *Client) await(ctx context.Context, id string, pending *pendingCall) (*executorv1.Result, error) {
	cancelled := ctx.Done()
	var abandoned <-chan time.Time
	for {
		select {
		case result := <-pending.result:
			return result, nil
		case request := <-pending.requests:
			// A caller that is leaving must not fail the transfer for whoever asks next.
			if chunk := pending.hooks.Chunk(ctx, request); !errors.Is(context.Cause(ctx), ErrDetached) {
				c.send(&executorv1.ControlFrame{Frame: &executorv1.ControlFrame_Content{Content: chunk}})
			}
		case <-cancelled:
			if errors.Is(context.Cause(ctx), ErrDetached) {
				return nil, ErrDetached
			}
			cancelled = nil
			abandoned = time.After(cancelGrace)
			// A stalled stream must not hold up the caller.
			go c.send(&executorv1.ControlFrame{
				Frame: &executorv1.ControlFrame_Cancel{Cancel: &executorv1.Cancel{CallId: id}},
			})
		case <-abandoned:
			return nil, context.Cause(ctx)
		case <-pending.displaced:
			// The other may be a stale repeat that soon leaves, so this caller must ask again and not wait.
			return nil, &BrokenError{Sent: true, Reason: "the call was asked for again on this connection"}
		case <-c.broken:
			if len(pending.result) > 0 {
				return <-pending.result, nil
			}
			return nil, &BrokenError{Sent: true, Reason: c.err.Error()}
		}
	}
}

// Chunk answers a request for content.
func (h Hooks) Chunk(ctx context.Context, request *executorv1.ContentRequest) *executorv1.ContentChunk {
	chunk := &executorv1.ContentChunk{CallId: request.GetCallId(), Offset: request.GetOffset()}
	data, err := h.Read(ctx, request.GetSha256(), int64(request.GetOffset()),
		int(min(request.GetLength(), module.ChunkSize)))
	chunk.Data = data
	if err != nil {
		chunk.Error = err.Error()
	}
	return chunk
}

// send leaves failures to the reading side, which learns their cause.
func (c *Client) send(frame *executorv1.ControlFrame) {
	c.mu.Lock()
	frame.Acknowledged = c.acknowledged
	c.acknowledged = nil
	c.mu.Unlock()
	c.sending.Lock()
	defer c.sending.Unlock()
	_ = c.stream.Send(frame)
}

// Acknowledge lets the executor forget a result. It is told with the next frame.
func (c *Client) Acknowledge(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.acknowledged = append(c.acknowledged, id)
}

// Flush sends the acknowledgements that no frame has come to carry.
func (c *Client) Flush() {
	c.mu.Lock()
	waiting := len(c.acknowledged) > 0
	c.mu.Unlock()
	if waiting {
		c.send(&executorv1.ControlFrame{})
	}
}

// Broken reports whether the stream has ended.
func (c *Client) Broken() bool {
	select {
	case <-c.broken:
		return true
	default:
		return false
	}
}

// Lost reports whether the stream has ended otherwise than by [Client.Close].
func (c *Client) Lost() bool { return c.Broken() && !c.closed.Load() }

// Close ends the stream, and waits for the process behind it.
func (c *Client) Close() {
	if !c.Broken() {
		c.closed.Store(true)
	}
	c.release()
	<-c.broken
}
