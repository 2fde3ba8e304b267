package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
	"github.com/musterfleet/muster/proto/value"
)

// warmWorkers keep their grown stacks from one invocation to the next. They do
// not limit how many run at once.
const warmWorkers = 8

var errEnded = errors.New("the task has ended")

// NewServer returns a gRPC server that serves p.
func NewServer(p Plugin, options ...grpc.ServerOption) *grpc.Server {
	s := grpc.NewServer(append(options,
		grpc.MaxRecvMsgSize(MaxFrameSize), grpc.NumStreamWorkers(warmWorkers),
		grpc.StaticStreamWindowSize(windowSize), grpc.StaticConnWindowSize(windowSize),
	)...)
	pluginv1.RegisterPluginServiceServer(s, &server{plugin: p})
	return s
}

type server struct {
	listening sync.WaitGroup
	pluginv1.UnimplementedPluginServiceServer
	plugin Plugin
}

func (s *server) Describe(context.Context, *pluginv1.DescribeRequest) (*pluginv1.Description, error) {
	return s.plugin.Describe().toProto(), nil
}

func (s *server) Invoke(stream pluginv1.PluginService_InvokeServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	host := &remoteHost{stream: stream, open: map[uint64]chan *pluginv1.Answer{}}
	s.listening.Go(func() { host.listen(cancel) })

	outcome := &pluginv1.Outcome{}
	err = s.run(ctx, host, first.GetStart(), outcome)
	if err == nil {
		err = fits("the result", outcome)
	}
	if err != nil {
		outcome.Result = nil
		outcome.Value = nil
		outcome.Error = []byte(cmp.Or(err.Error(), "the plugin gave no reason"))
		outcome.Cancelled = ctx.Err() != nil && err.Error() == context.Canceled.Error()
		if refused, ok := errors.AsType[*refusal](err); ok && refused.text == err.Error() {
			outcome.ErrorOfRequest = refused.id
		}
	}
	return host.send(&pluginv1.PluginFrame{Frame: &pluginv1.PluginFrame_Outcome{Outcome: outcome}})
}

func (s *server) run(
	ctx context.Context, host *remoteHost, start *pluginv1.Start, outcome *pluginv1.Outcome,
) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			fmt.Fprintf(os.Stderr, "panic in %s: %v\n%s", start.GetName(), fault, debug.Stack())
			outcome.Crashed = true
			err = fmt.Errorf("%v", fault)
		}
	}()
	args := value.MapFromProto(start.GetArguments())
	for _, a := range s.plugin.Actions {
		if a.Name == start.GetName() && start.GetKind() == KindAction.toProto() {
			result, err := a.Run(ctx, host, Invocation{
				Host:       string(start.GetHost()),
				TaskID:     string(start.GetTaskId()),
				Args:       args,
				Check:      start.GetCheck(),
				Diff:       start.GetDiff(),
				Verbosity:  int(start.GetVerbosity()),
				CleaningUp: host.cleaningUp,
			})
			outcome.Result = result.toProto()
			return err
		}
	}
	for _, f := range s.plugin.Functions {
		if f.Name == start.GetName() && start.GetKind() == f.Kind.toProto() {
			v, err := f.Run(ctx, host, value.FromProto(start.GetInput()), args)
			outcome.Value = value.ToProto(v)
			return err
		}
	}
	return fmt.Errorf("the plugin %s does not offer %q", s.plugin.Name, start.GetName())
}

// fits refuses a message that would end its stream.
func fits(what string, message proto.Message) error {
	const envelope = 1 << 10
	if size := proto.Size(message); size > MaxFrameSize-envelope {
		return fmt.Errorf("%s takes %d MiB, and the limit between muster and a plugin is %d MiB", what, size>>20,
			MaxFrameSize>>20)
	}
	return nil
}

// refusal is the error that a request was answered with.
type refusal struct {
	id      uint64
	text    string
	missing bool
}

func (r *refusal) Error() string        { return r.text }
func (r *refusal) Is(target error) bool { return r.missing && target == fs.ErrNotExist }

// remoteHost is the [Host] at the other end of one stream.
type remoteHost struct {
	stream pluginv1.PluginService_InvokeServer

	sending sync.Mutex
	ended   bool

	mu     sync.Mutex
	lastID uint64
	open   map[uint64]chan *pluginv1.Answer
}

func (h *remoteHost) listen(cancel context.CancelFunc) {
	defer cancel()
	for {
		frame, err := h.stream.Recv()
		if err != nil {
			return
		}
		if frame.GetCancel() != nil {
			cancel()
			continue
		}
		h.mu.Lock()
		if waiting, ok := h.open[frame.GetAnswer().GetId()]; ok {
			delete(h.open, frame.GetAnswer().GetId())
			waiting <- frame.GetAnswer()
		}
		h.mu.Unlock()
	}
}

func (h *remoteHost) send(frame *pluginv1.PluginFrame) error {
	h.sending.Lock()
	defer h.sending.Unlock()
	if h.ended {
		return errEnded
	}
	h.ended = frame.GetOutcome() != nil
	return h.stream.Send(frame)
}

func (h *remoteHost) cleaningUp() {
	// A broken stream shows in the next request.
	_ = h.send(&pluginv1.PluginFrame{Frame: &pluginv1.PluginFrame_CleaningUp{CleaningUp: &pluginv1.CleaningUp{}}})
}

// ask waits for its answer even when ctx ends, so that a clean-up never starts
// while the call that it undoes is still running.
func (h *remoteHost) ask(ctx context.Context, request *pluginv1.Request) (*pluginv1.Answer, error) {
	if err := cmp.Or(ctx.Err(), fits("the request", request)); err != nil {
		return nil, err
	}
	answered := make(chan *pluginv1.Answer, 1)
	h.mu.Lock()
	h.lastID++
	request.Id = h.lastID
	h.open[h.lastID] = answered
	h.mu.Unlock()
	if err := h.send(&pluginv1.PluginFrame{Frame: &pluginv1.PluginFrame_Request{Request: request}}); err != nil {
		return nil, err
	}
	for cancelled := ctx.Done(); ; cancelled = nil {
		select {
		case <-cancelled:
			_ = h.send(
				&pluginv1.PluginFrame{Frame: &pluginv1.PluginFrame_Withdraw{Withdraw: request.GetId()}}) // A broken stream ends the wait.
		case <-h.stream.Context().Done():
			return nil, errEnded
		case answer := <-answered:
			if len(answer.GetError()) > 0 {
				return nil, cmp.Or[error](ctx.Err(),
					&refusal{answer.GetId(), string(answer.GetError()), answer.GetMissing()})
			}
			return answer, nil
		}
	}
}

func (h *remoteHost) askText(ctx context.Context, request *pluginv1.Request) (string, error) {
	answer, err := h.ask(ctx, request)
	return string(answer.GetValue().GetText()), err
}

func (h *remoteHost) Var(ctx context.Context, name string) (value.Value, bool, error) {
	answer, err := h.ask(ctx, &pluginv1.Request{Of: &pluginv1.Request_Variable{Variable: []byte(name)}})
	return value.FromProto(answer.GetValue()), err == nil && !answer.GetMissing(), err
}

func (h *remoteHost) Render(ctx context.Context, template Template) (string, error) {
	return h.askText(ctx, &pluginv1.Request{Of: &pluginv1.Request_Render{Render: &pluginv1.Render{
		File: []byte(template.File), Text: []byte(template.Text), Variables: value.MapToProto(template.Vars),
	}}})
}

func (h *remoteHost) FindFile(ctx context.Context, subdirectory, name string) (string, error) {
	return h.askText(ctx, &pluginv1.Request{Of: &pluginv1.Request_FindFile{FindFile: &pluginv1.FindFile{
		Subdirectory: []byte(subdirectory), Name: []byte(name),
	}}})
}

func (h *remoteHost) ReadFile(ctx context.Context, path string) ([]byte, error) {
	answer, err := h.ask(ctx, &pluginv1.Request{Of: &pluginv1.Request_ReadFile{ReadFile: []byte(path)}})
	return answer.GetValue().GetBinary(), err
}

func (h *remoteHost) Run(ctx context.Context, call Call) (Result, error) {
	answer, err := h.ask(ctx, &pluginv1.Request{Of: &pluginv1.Request_Run{Run: &pluginv1.Run{
		Name: []byte(call.Name), Arguments: value.MapToProto(call.Args), ValidateOnly: call.ValidateOnly,
	}}})
	return resultFromProto(answer.GetResult()), err
}

// RegisterSecret and Log outlast ctx: a cancelled action still has things to hide and to say.
func (h *remoteHost) RegisterSecret(ctx context.Context, secret string) error {
	_, err := h.ask(context.WithoutCancel(ctx), &pluginv1.Request{Of: &pluginv1.Request_Secret{Secret: []byte(secret)}})
	return err
}

func (h *remoteHost) Log(ctx context.Context, level Level, message string) error {
	log := &pluginv1.Log{Message: []byte(message), Warning: level == Warning, Notice: level == Notice}
	_, err := h.ask(context.WithoutCancel(ctx), &pluginv1.Request{Of: &pluginv1.Request_Log{Log: log}})
	return err
}

func (h *remoteHost) TempDir(ctx context.Context) (string, error) {
	return h.askText(ctx, &pluginv1.Request{Of: &pluginv1.Request_TempDir{TempDir: &pluginv1.TempDir{}}})
}

// Query implements [Querier].
func (h *remoteHost) Query(ctx context.Context, question value.Value) (value.Value, error) {
	answer, err := h.ask(ctx, &pluginv1.Request{Of: &pluginv1.Request_Query{Query: value.ToProto(question)}})
	return value.FromProto(answer.GetValue()), err
}
