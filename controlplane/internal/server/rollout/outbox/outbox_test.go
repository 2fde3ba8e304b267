package outbox

import (
	"errors"
	"io"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

func TestMessagesShareFramesAndKeepTheirOrder(t *testing.T) {
	const count = 1000
	o := New[*wrapperspb.BytesValue]()
	for i := range count {
		o.Put(wrapperspb.Bytes(make([]byte, i)))
	}
	var frames, next int
	err := o.Run(func(frame []*wrapperspb.BytesValue) error {
		frames++
		for _, message := range frame {
			if len(message.GetValue()) != next {
				t.Fatalf("message %d came in the place of %d", len(message.GetValue()), next)
			}
			next++
		}
		if next == count {
			return io.EOF
		}
		return nil
	})
	if !errors.Is(err, io.EOF) || frames != 2 {
		t.Errorf("%d frames, and then %v", frames, err)
	}
	// A broken stream must not hold up a sender.
	for range 3 {
		o.Put(wrapperspb.Bytes(make([]byte, backlog)))
	}
}
