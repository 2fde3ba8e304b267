package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/musterfleet/muster/proto/action"
	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
	"github.com/musterfleet/muster/proto/value"
)

// startOf makes the first frame of a call, in a task of its own.
func startOf(offer action.Offer, args *value.Map) *pluginv1.Start {
	kind := pluginv1.OfferKind_value["OFFER_KIND_"+strings.ToUpper(string(offer.Kind))]
	start := &pluginv1.Start{Kind: pluginv1.OfferKind(kind), Name: offer.Name, Arguments: value.MapToProto(args)}
	if offer.Kind == action.KindAction {
		start.Host = []byte(sampleText)
		start.TaskId = []byte(rand.Text())
		start.Check = true
	} else {
		setInput(start, value.Text(sampleText))
	}
	return start
}

func goodStart(offer action.Offer) *pluginv1.Start {
	return startOf(offer, goodArguments(offer.Schema))
}

// setInput gives a filter or a test its operand, and a lookup its one term.
func setInput(start *pluginv1.Start, input value.Value) {
	if start.GetKind() == pluginv1.OfferKind_OFFER_KIND_LOOKUP {
		input = value.List{input}
	}
	start.Input = value.ToProto(input)
}

// call is one Invoke stream. Whatever it waits for, its timer ends the wait.
type call struct {
	trial  *trial
	kind   pluginv1.OfferKind
	stream pluginv1.PluginService_InvokeClient
	ctx    context.Context
	end    context.CancelCauseFunc
	timer  *time.Timer
	answer func(*pluginv1.Request) *pluginv1.Answer

	// What follows is what the plugin has sent so far.
	asked, withdrawn map[uint64]bool
	cleaningUp       bool
	outcome          *pluginv1.Outcome
	// misuse is the first request that broke the rules.
	misuse error
}

// begin sends start. Whoever gets the call closes it.
func (t *trial) begin(ctx context.Context, start *pluginv1.Start) (*call, error) {
	c := &call{
		trial:     t,
		kind:      start.GetKind(),
		answer:    t.standIn,
		asked:     map[uint64]bool{},
		withdrawn: map[uint64]bool{},
	}
	c.ctx, c.end = context.WithCancelCause(ctx)
	c.allow(t.subject.CallTime, "it gave no Outcome")
	stream, err := pluginv1.NewPluginServiceClient(t.plugin.conn).Invoke(c.ctx)
	if err != nil {
		defer c.close()
		return nil, c.explain(err)
	}
	c.stream = stream
	c.send(&pluginv1.HostFrame{Frame: &pluginv1.HostFrame_Start{Start: start}})
	return c, nil
}

// complete makes a whole call, with the stand-in answering.
func (t *trial) complete(ctx context.Context, start *pluginv1.Start) (*call, error) {
	c, err := t.begin(ctx, start)
	if err != nil {
		return nil, err
	}
	defer c.close()
	return c, c.finish()
}

func (c *call) close() {
	c.timer.Stop()
	c.end(nil)
}

// allow replaces the time limit, and says what passing it would mean.
func (c *call) allow(limit time.Duration, otherwise string) {
	if c.timer != nil {
		c.timer.Stop()
	}
	c.timer = time.AfterFunc(limit, func() { c.end(fmt.Errorf("%s within %s", otherwise, limit)) })
}

func (c *call) explain(err error) error {
	switch {
	case c.ctx.Err() != nil:
		return context.Cause(c.ctx)
	case errors.Is(err, io.EOF):
		return errors.New("it ended the stream without an Outcome")
	}
	return explain(err)
}

func (c *call) send(frame *pluginv1.HostFrame) {
	_ = c.stream.Send(frame) // Recv tells why it failed.
}

func (c *call) reply(answer *pluginv1.Answer) {
	c.send(&pluginv1.HostFrame{Frame: &pluginv1.HostFrame_Answer{Answer: answer}})
}

// receive notes one frame, and returns the request in it, if any, unanswered.
func (c *call) receive() (*pluginv1.Request, error) {
	frame, err := c.stream.Recv()
	if err != nil {
		return nil, c.explain(err)
	}
	switch frame := frame.GetFrame().(type) {
	case *pluginv1.PluginFrame_Request:
		if c.misuse == nil {
			c.misuse = c.judge(frame.Request)
		}
		c.asked[frame.Request.GetId()] = true
	case *pluginv1.PluginFrame_Withdraw:
		c.withdrawn[frame.Withdraw] = true
	case *pluginv1.PluginFrame_CleaningUp:
		c.cleaningUp = true
	case *pluginv1.PluginFrame_Outcome:
		c.outcome = frame.Outcome
		if c.outcome.GetCrashed() {
			return nil, fmt.Errorf("it crashed: %s", shorten(string(c.outcome.GetError())))
		}
	}
	return frame.GetRequest(), nil
}

func (c *call) judge(request *pluginv1.Request) error {
	_, isVariable := request.GetOf().(*pluginv1.Request_Variable)
	switch {
	case request.GetId() == 0:
		return errors.New("a request has the id 0")
	case c.asked[request.GetId()]:
		return fmt.Errorf("two requests have the id %d", request.GetId())
	case request.GetOf() == nil:
		return errors.New("a request asks for nothing that this muster knows")
	case c.kind != pluginv1.OfferKind_OFFER_KIND_ACTION && !isVariable && !isNotice(request):
		return errors.New("it made a request that only an action may make")
	}
	return nil
}

// isNotice reports whether a request only tells muster something, which a cancelled call may still do.
func isNotice(request *pluginv1.Request) bool {
	_, isSecret := request.GetOf().(*pluginv1.Request_Secret)
	return isSecret || request.GetLog() != nil
}

// finish answers every request until the Outcome.
func (c *call) finish() error {
	for c.outcome == nil {
		request, err := c.receive()
		if err != nil {
			return err
		}
		if request != nil {
			c.reply(c.answer(request))
		}
	}
	return nil
}

// hold leaves unanswered the first request that a Cancel should withdraw. It returns nil if the call ends without one.
func (c *call) hold() (*pluginv1.Request, error) {
	for c.outcome == nil {
		request, err := c.receive()
		switch {
		case err != nil:
			return nil, err
		case request == nil:
		case isNotice(request) || c.cleaningUp:
			c.reply(c.answer(request))
		default:
			return request, nil
		}
	}
	return nil, nil
}

func (c *call) failed() bool {
	return len(c.outcome.GetError()) > 0 || c.outcome.GetResult().GetFailed()
}
