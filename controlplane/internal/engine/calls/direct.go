package calls

import (
	"context"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// Stream leads to one executor.
type Stream interface {
	Greeting() *executorv1.Hello
	Call(context.Context, *executorv1.Call, execstream.Hooks) (*executorv1.Result, error)
	Acknowledge(id string)
	// Lost reports whether it has broken of itself.
	Lost() bool
	// Release ends this use of it. Only Acknowledge and Lost may follow.
	Release()
}

// Streams opens the streams that this process holds itself.
type Streams interface {
	Open(context.Context, transport.Target) (Stream, error)
	Reset(transport.Target)
}

// Direct is the [Nodes] that lie at the end of this process's own streams.
type Direct struct {
	Streams Streams
	// Journal may be nil.
	Journal Journal
}

// Greet implements [Nodes].
func (d Direct) Greet(ctx context.Context, target transport.Target) (*executorv1.Hello, error) {
	stream, err := d.Streams.Open(ctx, target)
	if err != nil {
		return nil, err
	}
	defer stream.Release()
	return stream.Greeting(), nil
}

// Reset implements [Nodes].
func (d Direct) Reset(target transport.Target) { d.Streams.Reset(target) }

// Deliver implements [Nodes].
func (d Direct) Deliver(ctx context.Context, delivery Delivery) (Answer, error) {
	stream, err := d.Streams.Open(ctx, delivery.Target)
	if err != nil {
		return Answer{}, &UnsentError{err}
	}
	defer stream.Release()
	record := delivery.Record
	instance := stream.Greeting().GetInstance()
	if record.Instance != "" && record.Instance != instance {
		return Answer{}, ErrExecutorGone
	}
	if record.Instance == "" && d.Journal != nil {
		record.Instance = instance
		if err := d.Journal.RecordCall(delivery.Key, record); err != nil {
			return Answer{}, &JournalError{err}
		}
	}
	result, err := stream.Call(ctx, delivery.Call, delivery.Hooks)
	if err != nil {
		return Answer{}, err
	}
	id := delivery.Call.GetId()
	return Answer{Result: result, Acknowledge: func() { stream.Acknowledge(id) }, Lost: stream.Lost}, nil
}
