package execstream

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

type silentStream struct{}

func (silentStream) Send(*executorv1.ControlFrame) error { return nil }

// A replica that wakes from a pause may relay a request that its sender has long given up and repeated.
func TestACallerIsToldToAskAgainWhenARepeatTakesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(func() string { return "" })
		c.stream = silentStream{}
		ask := func(ctx context.Context) <-chan error {
			ended := make(chan error, 1)
			go func() {
				_, err := c.Call(ctx, &executorv1.Call{Id: "one", Fence: 7}, Hooks{})
				ended <- err
			}()
			synctest.Wait()
			return ended
		}

		live := ask(t.Context())
		ctx, leave := context.WithCancelCause(t.Context())
		stale := ask(ctx)
		leave(ErrDetached)
		if err := <-stale; !errors.Is(err, ErrDetached) {
			t.Errorf("the repeat ended with %v", err)
		}
		if broken, ok := errors.AsType[*BrokenError](<-live); !ok || !broken.Sent {
			t.Fatalf("want an error that makes the caller ask again, got %v", broken)
		}

		again := ask(t.Context())
		c.Deliver(&executorv1.NodeFrame{Frame: &executorv1.NodeFrame_Result{Result: &executorv1.Result{CallId: "one"}}})
		if err := <-again; err != nil {
			t.Error(err)
		}
	})
}
