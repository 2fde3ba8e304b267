package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/musterfleet/muster/proto/mask"
	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
	"github.com/musterfleet/muster/proto/value"
)

const (
	// Patience is how long a cancelled invocation may neither ask for anything nor end.
	Patience = 2 * time.Second
	// maxOpenRequests bounds what one invocation has the control plane do at once.
	maxOpenRequests = 1000
)

// Fault says that a plugin process should take no more work.
type Fault struct {
	// What completes a sentence about the plugin: "panicked: …".
	What string
	// Broken says that the stream failed, and Unsent that it did before the plugin heard of the invocation.
	Broken, Unsent bool
}

func (f *Fault) Error() string { return "the plugin " + f.What }

// ErrCancelled is the error of an invocation that stopped because it was told to.
var ErrCancelled = errors.New("cancelled")

// DialOptions are for the connection of a [Client]. They mask what the plugin sends for display.
func DialOptions(secrets *mask.Set) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithChainStreamInterceptor(onlyInvoke(secrets.StreamClientInterceptor())),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxFrameSize)),
		grpc.WithStaticStreamWindowSize(windowSize), grpc.WithStaticConnWindowSize(windowSize), grpc.WithIdleTimeout(0),
	}
}

// onlyInvoke spares go-plugin's own streams, whose fields declare no kinds.
func onlyInvoke(intercept grpc.StreamClientInterceptor) grpc.StreamClientInterceptor {
	return func(
		ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption,
	) (grpc.ClientStream, error) {
		if method != pluginv1.PluginService_Invoke_FullMethodName {
			return open(ctx, desc, conn, method, options...)
		}
		return intercept(ctx, desc, conn, method, open, options...)
	}
}

// Client calls one plugin process. It is safe for concurrent use.
type Client struct {
	service pluginv1.PluginServiceClient
}

// NewClient takes a connection that was made with [DialOptions].
func NewClient(conn grpc.ClientConnInterface) *Client {
	return &Client{service: pluginv1.NewPluginServiceClient(conn)}
}

// Describe asks what the plugin offers.
func (c *Client) Describe(ctx context.Context) (Description, error) {
	wire, err := c.service.Describe(ctx, &pluginv1.DescribeRequest{})
	if err != nil {
		return Description{}, broken(err)
	}
	return descriptionFromProto(wire), nil
}

// Run runs an action. When ctx ends, the action is told, and is served for up to [CleanUpTime] more.
func (c *Client) Run(ctx context.Context, name string, host Host, invocation Invocation) (Result, error) {
	outcome, err := c.invoke(ctx, host, &pluginv1.Start{
		Kind: KindAction.toProto(), Name: name, Arguments: value.MapToProto(invocation.Args),
		Host: []byte(invocation.Host), TaskId: []byte(invocation.TaskID),
		Check: invocation.Check, Diff: invocation.Diff, Verbosity: uint32(invocation.Verbosity),
	})
	return resultFromProto(outcome.GetResult()), err
}

// Apply runs a [Function].
func (c *Client) Apply(
	ctx context.Context, kind Kind, name string, scope Scope, input value.Value, args *value.Map,
) (value.Value, error) {
	outcome, err := c.invoke(ctx, scope, &pluginv1.Start{
		Kind:      kind.toProto(),
		Name:      name,
		Input:     value.ToProto(input),
		Arguments: value.MapToProto(args),
	})
	return value.FromProto(outcome.GetValue()), err
}

func broken(err error) *Fault {
	if errors.Is(err, io.EOF) {
		return &Fault{What: "ended the call without a result"}
	}
	return &Fault{What: "broke off the call: " + status.Convert(err).Message(), Broken: true}
}

// session is the control plane's side of one invocation.
type session struct {
	scope  Scope
	stream pluginv1.PluginService_InvokeClient
	// ctx outlasts the caller's, and ends with the invocation.
	ctx      context.Context
	end      context.CancelCauseFunc
	sending  sync.Mutex
	serving  sync.WaitGroup
	cleaning atomic.Bool

	mu   sync.Mutex
	open map[uint64]context.CancelFunc
	// lastAnswer is when the plugin last had a reason to be silent.
	lastAnswer time.Time
	// refused keeps the last error, whose place in a source file the wire would lose.
	refusedID uint64
	refused   error
}

func (c *Client) invoke(ctx context.Context, scope Scope, start *pluginv1.Start) (*pluginv1.Outcome, error) {
	if ctx.Err() != nil {
		return nil, ErrCancelled
	}
	if err := fits("the input", start); err != nil {
		return nil, err
	}
	s := &session{scope: scope, open: map[uint64]context.CancelFunc{}}
	s.ctx, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	defer s.serving.Wait()
	defer s.end(nil)

	s.sending.Lock() // A Cancel must follow the Start.
	defer context.AfterFunc(ctx, s.windDown)()
	var err error
	s.stream, err = c.service.Invoke(s.ctx)
	if err == nil {
		_ = s.stream.Send(
			&pluginv1.HostFrame{Frame: &pluginv1.HostFrame_Start{Start: start}}) // Recv tells why it failed.
	}
	s.sending.Unlock()
	if err != nil {
		fault := broken(err)
		fault.Unsent = true
		return nil, cmp.Or[error](context.Cause(s.ctx), fault)
	}
	return s.converse()
}

func (s *session) converse() (*pluginv1.Outcome, error) {
	for {
		frame, err := s.stream.Recv()
		if err != nil {
			return nil, cmp.Or[error](context.Cause(s.ctx), broken(err))
		}
		switch frame := frame.GetFrame().(type) {
		case *pluginv1.PluginFrame_Request:
			s.accept(frame.Request)
		case *pluginv1.PluginFrame_Withdraw:
			s.mu.Lock()
			if cancel, ok := s.open[frame.Withdraw]; ok {
				cancel()
			}
			s.mu.Unlock()
		case *pluginv1.PluginFrame_CleaningUp:
			s.cleaning.Store(true)
		case *pluginv1.PluginFrame_Outcome:
			return frame.Outcome, s.errorOf(frame.Outcome)
		}
	}
}

func (s *session) errorOf(outcome *pluginv1.Outcome) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch text := string(outcome.GetError()); {
	case outcome.GetCrashed():
		return &Fault{What: "panicked: " + text}
	case text == "":
		return nil
	case outcome.GetCancelled():
		return ErrCancelled
	case s.refused != nil && outcome.GetErrorOfRequest() == s.refusedID:
		return s.refused
	default:
		return errors.New(text)
	}
}

func (s *session) send(frame *pluginv1.HostFrame) {
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.stream != nil {
		_ = s.stream.Send(frame) // Recv tells why it failed.
	}
}

// windDown tells the plugin to stop, and ends the invocation if it does not.
func (s *session) windDown() {
	go s.send(&pluginv1.HostFrame{Frame: &pluginv1.HostFrame_Cancel{Cancel: &pluginv1.Cancel{}}})
	began := time.Now()
	ticker := time.NewTicker(Patience / 8)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		silent := len(s.open) == 0 && min(time.Since(began), time.Since(s.lastAnswer)) >= Patience
		s.mu.Unlock()
		if silent && !s.cleaning.Load() {
			s.end(&Fault{What: "hung, and did not stop when it was cancelled"})
		} else if time.Since(began) >= CleanUpTime {
			s.end(&Fault{
				What: fmt.Sprintf("was still cleaning up %g seconds after it was cancelled", CleanUpTime.Seconds()),
			})
		}
	}
}

func (s *session) accept(request *pluginv1.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := request.GetId()
	if s.open[id] != nil || len(s.open) >= maxOpenRequests {
		s.end(&Fault{
			What: fmt.Sprintf("reused the id of an open request, or opened more than the limit of %d", maxOpenRequests),
		})
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	s.open[id] = cancel
	s.serving.Go(func() {
		defer cancel()
		answer := &pluginv1.Answer{Id: id}
		err := s.serve(ctx, request, answer)
		if err == nil {
			err = fits("the answer", answer)
		}
		s.mu.Lock()
		if err != nil {
			s.refusedID, s.refused = id, err
			answer = &pluginv1.Answer{Id: id, Error: []byte(err.Error()), Missing: errors.Is(err, fs.ErrNotExist)}
		}
		delete(s.open, id)
		s.lastAnswer = time.Now()
		s.mu.Unlock()
		s.send(&pluginv1.HostFrame{Frame: &pluginv1.HostFrame_Answer{Answer: answer}})
	})
}

func (s *session) serve(ctx context.Context, request *pluginv1.Request, answer *pluginv1.Answer) error {
	switch of := request.GetOf().(type) {
	case *pluginv1.Request_Variable:
		v, defined, err := s.scope.Var(ctx, string(of.Variable))
		answer.Missing = !defined
		if defined {
			answer.Value = value.ToProto(v)
		}
		return err
	case *pluginv1.Request_Secret:
		return s.scope.RegisterSecret(ctx, string(of.Secret))
	case *pluginv1.Request_Log:
		level := Info
		if of.Log.GetWarning() {
			level = Warning
		} else if of.Log.GetNotice() {
			level = Notice
		}
		return s.scope.Log(ctx, level, string(of.Log.GetMessage()))
	case *pluginv1.Request_Query:
		querier, ours := s.scope.(Querier)
		if !ours {
			return errors.New("only muster's own host of Python plugins may send a query")
		}
		v, err := querier.Query(ctx, value.FromProto(of.Query))
		answer.Value = value.ToProto(v)
		return err
	}
	host, isAction := s.scope.(Host)
	if !isAction {
		return errors.New("a filter, a test or a lookup may only read variables, register secrets and log")
	}
	return serveAction(ctx, host, request, answer)
}

func serveAction(ctx context.Context, host Host, request *pluginv1.Request, answer *pluginv1.Answer) error {
	text := func(text string, err error) error {
		answer.Value = value.ToProto(value.Text(text))
		return err
	}
	switch of := request.GetOf().(type) {
	case *pluginv1.Request_Render:
		return text(host.Render(ctx, Template{
			File: string(of.Render.GetFile()),
			Text: string(of.Render.GetText()),
			Vars: value.MapFromProto(of.Render.GetVariables()),
		}))
	case *pluginv1.Request_FindFile:
		return text(host.FindFile(ctx, string(of.FindFile.GetSubdirectory()), string(of.FindFile.GetName())))
	case *pluginv1.Request_TempDir:
		return text(host.TempDir(ctx))
	case *pluginv1.Request_ReadFile:
		data, err := host.ReadFile(ctx, string(of.ReadFile))
		answer.Value = value.ToProto(value.Bytes(data))
		return err
	case *pluginv1.Request_Run:
		result, err := host.Run(ctx, Call{
			Name:         string(of.Run.GetName()),
			Args:         value.MapFromProto(of.Run.GetArguments()),
			ValidateOnly: of.Run.GetValidateOnly(),
		})
		answer.Result = result.toProto()
		return err
	}
	return errors.New("this muster does not know that kind of request; the plugin needs a newer one")
}
