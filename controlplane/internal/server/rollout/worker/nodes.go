package worker

import (
	"cmp"
	"context"
	"errors"

	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// nodes implements [calls.Nodes]. It adds the enrolled nodes, behind the server, to those that the worker logs in to.
type nodes struct {
	server  *server
	secrets *mask.Set
	direct  calls.Direct
	// owner marks the background jobs that the run starts, and undoes those that must not go on beside it.
	owner, undoes string
}

func (n *nodes) Reset(target transport.Target) {
	if target.Kind != transport.Enrolled {
		n.direct.Reset(target)
	}
}

func (n *nodes) Greet(ctx context.Context, target transport.Target) (*executorv1.Hello, error) {
	if target.Kind != transport.Enrolled {
		return n.direct.Greet(ctx, target)
	}
	reply, err := n.server.client.Greet(ctx, &workerv1.GreetRequest{Node: target.Address})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if refusal := must(reply, err).GetRefusal(); refusal != nil {
		return nil, refused(ctx, refusal)
	}
	return reply.GetHello(), nil
}

func refused(ctx context.Context, refusal *workerv1.Refusal) (err error) {
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case refusal.GetUnreachable():
		err = &transport.UnreachableError{Err: errors.New(refusal.GetMessage())}
	default:
		err = errors.New(refusal.GetMessage())
	}
	if !refusal.GetSent() {
		return &calls.UnsentError{Err: err}
	}
	return err
}

// Deliver leaves the record of a call to an enrolled node to the server, which knows the instance, and saves a round
// trip.
func (n *nodes) Deliver(ctx context.Context, delivery calls.Delivery) (calls.Answer, error) {
	delivery.Call.EndsJobsOf = n.undoes
	if job := cmp.Or(delivery.Call.GetJob(), delivery.Call.GetPolledJob()); job != nil {
		job.Owner = n.owner
	}
	if delivery.Target.Kind != transport.Enrolled {
		return n.direct.Deliver(ctx, delivery)
	}
	node := delivery.Target.Address
	id := delivery.Call.GetId()
	delivery.Record.Node = node
	losses := n.server.lossesOf(node)
	answers, done := n.server.call(&workerv1.NodeCall{
		Call:      delivery.Call,
		Attempt:   delivery.Key.Attempt,
		Record:    encodeCall(delivery.Key, delivery.Record),
		Impatient: delivery.Impatient,
	})
	defer done()
	// From a goroutine of its own: the server may be waiting for this call's answers to be read.
	defer context.AfterFunc(ctx,
		func() { n.server.report(&workerv1.Report{Report: &workerv1.Report_Cancel{Cancel: id}}) })()
	output := &liveOutput{secrets: n.secrets, show: delivery.Hooks.Output}
	defer output.close()
	for {
		switch answer := (<-answers).GetOrder().(type) {
		case *workerv1.Order_Output:
			output.write(answer.Output)
		case *workerv1.Order_ContentRequest:
			chunk := n.chunk(ctx, delivery.Hooks, answer.ContentRequest)
			chunk.CallId = id
			n.server.report(&workerv1.Report{Report: &workerv1.Report_Content{Content: chunk}})
		case *workerv1.Order_Refusal:
			return calls.Answer{}, refused(ctx, answer.Refusal)
		case *workerv1.Order_Result:
			// Before the last of the output is let through.
			for _, secret := range answer.Result.GetSecrets() {
				n.secrets.Add(string(secret))
			}
			return calls.Answer{
				Result:      answer.Result,
				Acknowledge: func() { n.acknowledge(node, id) },
				Lost:        func() bool { return n.server.lossesOf(node) != losses },
			}, nil
		}
	}
}

func (n *nodes) chunk(
	ctx context.Context, hooks execstream.Hooks, wanted *executorv1.ContentRequest,
) *executorv1.ContentChunk {
	if hooks.Read == nil {
		return &executorv1.ContentChunk{Error: "the call offers no such content"}
	}
	length := int(min(wanted.GetLength(), module.ChunkSize))
	data, err := hooks.Read(ctx, wanted.GetSha256(), int64(wanted.GetOffset()), length)
	if err != nil {
		return &executorv1.ContentChunk{Error: valid(n.secrets.Text(err.Error()))}
	}
	return &executorv1.ContentChunk{Data: data}
}

func (n *nodes) acknowledge(node, id string) {
	acknowledgement := &workerv1.Acknowledgement{Node: node, CallId: id}
	n.server.report(&workerv1.Report{Report: &workerv1.Report_Acknowledgement{Acknowledgement: acknowledgement}})
}
