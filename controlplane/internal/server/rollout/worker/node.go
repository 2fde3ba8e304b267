package worker

import (
	"context"
	"errors"

	"github.com/musterfleet/muster/controlplane/internal/engine"
	"github.com/musterfleet/muster/controlplane/internal/transport"
	"github.com/musterfleet/muster/proto/link"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// world adds the enrolled nodes to what a run can reach by itself.
type world struct {
	engine.World
	*worker
}

func (w world) Open(ctx context.Context, target transport.Target) (engine.Node, error) {
	if target.Kind != transport.Enrolled {
		return w.World.Open(ctx, target)
	}
	if known, ok := w.greeted.Load(target.Address); ok {
		return known.(journalingNode), nil
	}
	answer, err := w.exchange(ctx, &apiv1.WorkerReport{Report: &apiv1.WorkerReport_Greet{Greet: target.Address}}, nil)
	if err != nil {
		return nil, err
	}
	greeted := &node{worker: w.worker, name: target.Address, hello: answer.GetHello()}
	if !w.assignment.GetRecordsCalls() {
		return greeted, nil
	}
	w.greeted.Store(target.Address, journalingNode{node: greeted, remembered: true})
	return journalingNode{node: greeted}, nil
}

func (w world) Reset(target transport.Target) {
	if target.Kind == transport.Enrolled {
		w.greeted.Delete(target.Address)
	} else {
		w.World.Reset(target)
	}
}

// exchange returns a request's last answer, and hands those before it to meanwhile.
func (w *worker) exchange(ctx context.Context, report *apiv1.WorkerReport, meanwhile func(*apiv1.WorkerOrder)) (*apiv1.WorkerOrder, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	answers, done, err := w.server.ask(report)
	defer done()
	if err != nil {
		return nil, err
	}
	for cancelled := ctx.Done(); ; {
		var answer *apiv1.WorkerOrder
		select {
		case answer = <-answers:
		case <-cancelled:
			cancelled = nil
			// Not from here: the server may be waiting for this request's answers to be read.
			go w.server.tell(&apiv1.WorkerReport{Request: report.GetRequest(), Report: &apiv1.WorkerReport_Cancel{Cancel: true}})
			continue
		}
		switch refusal := answer.GetRefusal(); {
		case answer.GetOutput() != nil || answer.GetContentRequest() != nil:
			meanwhile(answer)
		case refusal == nil:
			return answer, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case refusal.GetStale():
			return nil, engine.ErrStale
		case refusal.GetUnreachable():
			return nil, &transport.UnreachableError{Err: errors.New(refusal.GetMessage())}
		default:
			return nil, errors.New(refusal.GetMessage())
		}
	}
}

// node is an enrolled node's executor, reached through the server.
type node struct {
	*worker
	name  string
	hello *executorv1.Hello
}

// journalingNode sends each call together with its record.
type journalingNode struct {
	*node
	// remembered is set when the hello is from before an earlier call.
	remembered bool
}

// Journals implements [engine.JournalingNode].
func (journalingNode) Journals() {}

func (n journalingNode) Call(ctx context.Context, call *executorv1.Call, hooks link.Hooks) (*executorv1.Result, error) {
	record, err := encodeCall(call.GetId(), engine.CallRecord{Instance: n.hello.GetInstance()})
	if err != nil {
		return nil, err
	}
	result, err := n.send(ctx, &apiv1.WorkerReport_NodeCall{Call: call, Record: record, Remembered: n.remembered}, hooks)
	if errors.Is(err, engine.ErrStale) {
		n.greeted.Delete(n.name)
	} else {
		n.journal.noteCall(call.GetId())
	}
	return result, err
}

func (n *node) Greeting() *executorv1.Hello { return n.hello }

func (n *node) Call(ctx context.Context, call *executorv1.Call, hooks link.Hooks) (*executorv1.Result, error) {
	return n.send(ctx, &apiv1.WorkerReport_NodeCall{Call: call}, hooks)
}

func (n *node) send(ctx context.Context, call *apiv1.WorkerReport_NodeCall, hooks link.Hooks) (*executorv1.Result, error) {
	output := &liveOutput{secrets: n.secrets, show: hooks.Output}
	defer output.close()
	call.Node, call.Instance = n.name, n.hello.GetInstance()
	report := &apiv1.WorkerReport{Report: &apiv1.WorkerReport_Call{Call: call}}
	answer, err := n.exchange(ctx, report, func(order *apiv1.WorkerOrder) {
		wanted := order.GetContentRequest()
		if wanted == nil {
			output.write(order.GetOutput())
			return
		}
		chunk := &executorv1.ContentChunk{Error: "the call offers no such content"}
		if hooks.Read != nil {
			data, err := hooks.Read(ctx, wanted.GetSha256(), int64(wanted.GetOffset()), int(min(wanted.GetLength(), module.ChunkSize)))
			if chunk = (&executorv1.ContentChunk{Data: data}); err != nil {
				chunk.Error = valid(n.secrets.Text(err.Error()))
			}
		}
		n.server.tell(&apiv1.WorkerReport{Request: report.GetRequest(), Report: &apiv1.WorkerReport_Content{Content: chunk}})
	})
	for _, secret := range answer.GetResult().GetSecrets() {
		n.secrets.Add(string(secret))
	}
	return answer.GetResult(), err
}

func (n *node) Acknowledge(id string) {
	n.server.tell(&apiv1.WorkerReport{Report: &apiv1.WorkerReport_Acknowledgement_{Acknowledgement: &apiv1.WorkerReport_Acknowledgement{Node: n.name, CallId: id}}})
}

// liveOutput masks each channel as a stream, since only the worker knows every secret.
type liveOutput struct {
	secrets *mask.Set
	show    func(*executorv1.Output)
	writers map[executorv1.Channel]*mask.Writer
}

func (o *liveOutput) write(output *executorv1.Output) {
	channel := min(max(output.GetChannel(), executorv1.Channel_CHANNEL_STDOUT), executorv1.Channel_CHANNEL_STDERR)
	if o.show == nil {
		return
	} else if o.writers == nil {
		o.writers = map[executorv1.Channel]*mask.Writer{}
	}
	if o.writers[channel] == nil {
		o.writers[channel] = o.secrets.NewWriter(channelWriter{channel, o.show})
	}
	_, _ = o.writers[channel].Write(output.GetText()) // A channelWriter never fails.
}

func (o *liveOutput) close() {
	for _, writer := range o.writers {
		_ = writer.Close()
	}
}

type channelWriter struct {
	channel executorv1.Channel
	show    func(*executorv1.Output)
}

func (w channelWriter) Write(text []byte) (int, error) {
	w.show(&executorv1.Output{Channel: w.channel, Text: text})
	return len(text), nil
}
