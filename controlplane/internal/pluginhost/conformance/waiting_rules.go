package conformance

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/musterfleet/muster/proto/action"
	pluginv1 "github.com/musterfleet/muster/proto/muster/plugin/v1"
)

// crowd is more calls than the usual pool of threads holds.
const crowd = 64

// whileWaiting calls try when a call of offer waits for the answer to a request.
func (t *trial) whileWaiting(ctx context.Context, offer action.Offer, try func(*call, *pluginv1.Request) error) error {
	c, err := t.begin(ctx, goodStart(offer))
	if err != nil {
		return err
	}
	defer c.close()
	held, err := c.hold()
	if err != nil {
		return err
	}
	if held == nil {
		return errNoRequests
	}
	return try(c, held)
}

func (t *trial) servesManyAtOnce(ctx context.Context) error {
	return t.eachOffer(func(offer action.Offer) error {
		return t.whileWaiting(ctx, offer, func(first *call, held *pluginv1.Request) error {
			first.timer.Stop() // It is the check that keeps it waiting, and so the others.
			calls := []*call{first}
			for len(calls) < crowd {
				c, err := t.begin(ctx, goodStart(offer))
				if err != nil {
					return fmt.Errorf("with %d calls open, %w", len(calls), err)
				}
				defer c.close()
				c.timer.Stop()
				calls = append(calls, c)
			}
			// The calls of one action may take turns, so the one that must get past them is another.
			if err := t.serves(ctx); err != nil {
				return fmt.Errorf("while %d of its calls waited, another was not served: %w", crowd, err)
			}
			var finishing errgroup.Group
			for _, c := range calls {
				c.allow(t.subject.CallTime, fmt.Sprintf("one of %d calls gave no Outcome", crowd))
			}
			first.reply(t.standIn(held))
			for _, c := range calls {
				finishing.Go(c.finish)
			}
			return finishing.Wait()
		})
	})
}

// serves reports whether the process takes up a new call. How it ends that one is another rule's business.
func (t *trial) serves(ctx context.Context) error {
	c, err := t.begin(ctx, unknownStart())
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.finish(); err != nil && c.ctx.Err() != nil {
		return err
	}
	return t.knock(ctx, t.plugin.conn)
}

func (t *trial) obeysCancel(ctx context.Context) error {
	return t.eachOffer(func(offer action.Offer) error {
		c, err := t.begin(ctx, goodStart(offer))
		if err != nil {
			return err
		}
		defer c.close()
		return c.cancel(nil)
	})
}

func (t *trial) withdraws(ctx context.Context) error {
	return t.eachOffer(func(offer action.Offer) error { return t.whileWaiting(ctx, offer, (*call).cancel) })
}

// cancel ends the call as an interrupted run does. Held, unless nil, is answered only once it is withdrawn.
func (c *call) cancel(held *pluginv1.Request) error {
	within := c.trial.limits
	overall, stop := context.WithTimeout(c.ctx, within.cleanUp)
	defer stop()
	defer context.AfterFunc(overall, func() {
		c.end(fmt.Errorf("it was still cleaning up %s after the Cancel", within.cleanUp))
	})()
	c.send(&pluginv1.HostFrame{Frame: &pluginv1.HostFrame_Cancel{Cancel: &pluginv1.Cancel{}}})
	for c.outcome == nil {
		switch {
		case held != nil:
			c.allow(within.patience, "after the Cancel, it did not withdraw its request")
		case c.cleaningUp:
			c.timer.Stop()
		default:
			c.allow(within.patience, "after the Cancel, it sent nothing")
		}
		request, err := c.receive()
		if err != nil {
			return err
		}
		if request != nil {
			c.reply(c.answer(request))
		}
		if held != nil && c.withdrawn[held.GetId()] {
			c.reply(refusal(held))
			held = nil
		}
	}
	return nil
}

func (t *trial) outlivesDroppedCalls(ctx context.Context) error {
	return t.eachOffer(func(offer action.Offer) error {
		return t.whileWaiting(ctx, offer, func(c *call, _ *pluginv1.Request) error {
			c.close()
			if t.plugin.exitsWithin(t.limits.exit / 20) {
				return errors.New("it did not outlive the dropped stream")
			}
			if _, err := t.complete(ctx, goodStart(offer)); err != nil {
				return fmt.Errorf("in the next call, %w", err)
			}
			return nil
		})
	})
}
