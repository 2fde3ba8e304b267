package outbox

import (
	"errors"
	"io"
	"testing"

	"google.golang.org/protobuf/proto"

	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

type streamFunc func(frame any) error

func (f streamFunc) SendMsg(frame any) error { return f(frame) }

func record(size int) *workerv1.Report {
	return &workerv1.Report{Report: &workerv1.Report_Record{Record: make([]byte, size)}}
}

func TestMessagesShareFramesAndKeepTheirOrder(t *testing.T) {
	const count = 1000
	o := New[*workerv1.Report]()
	for i := range count {
		o.Put(record(i))
	}
	var frames, next int
	err := o.Run(streamFunc(func(sent any) error {
		frames++
		var frame workerv1.WorkerFrame
		encoded, err := proto.Marshal(sent.(proto.Message))
		if err := errors.Join(err, proto.Unmarshal(encoded, &frame)); err != nil {
			return err
		}
		for _, report := range frame.GetReports() {
			if len(report.GetRecord()) != next {
				t.Fatalf("message %d came in the place of %d", len(report.GetRecord()), next)
			}
			next++
		}
		if next == count {
			return io.EOF
		}
		return nil
	}))
	if !errors.Is(err, io.EOF) || frames != 2 {
		t.Errorf("%d frames, and then %v", frames, err)
	}
	// A broken stream must not hold up a sender.
	for range 3 {
		o.Put(record(backlog))
	}
}

func TestNothingFollowsAMessageThatCannotBeEncoded(t *testing.T) {
	o := New[*workerv1.Report]()
	o.Put(&workerv1.Report{Report: &workerv1.Report_Cancel{Cancel: "not UTF-8: \xff"}})
	o.Put(record(1))
	err := o.Run(streamFunc(func(any) error {
		t.Error("a frame was sent")
		return nil
	}))
	if err == nil {
		t.Error("the message was lost without an error")
	}
}
