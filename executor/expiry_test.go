package executor

import (
	"strings"
	"testing"
	"time"

	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

// sentFrames is a stream that only sends.
type sentFrames struct {
	execstream.NodeStream
	frames chan *executorv1.NodeFrame
}

func (s sentFrames) Send(frame *executorv1.NodeFrame) error {
	s.frames <- frame
	return nil
}

func TestAResultExpiresAndItsCallNeverRunsAgain(t *testing.T) {
	e := New(nil, mask.NewSet())
	held := &executorv1.Result{CallId: "1", Changed: true}
	e.calls["1"] = &call{id: "1", result: held, finished: time.Now()}
	ask := func() *executorv1.Result {
		stream := sentFrames{frames: make(chan *executorv1.NodeFrame)}
		e.accept(&session{stream: stream}, &executorv1.Call{Id: "1"})
		return (<-stream.frames).GetResult()
	}
	e.expire(time.Now().Add(resultLife / 2))
	if ask() != held {
		t.Fatal("the result went early")
	}
	e.expire(time.Now().Add(resultLife))
	answer := ask()
	if said := value.MapFromProto(answer.GetDisplay()).Text("msg"); !strings.HasPrefix(said, "outcome unknown") {
		t.Errorf("the answer is %v", answer)
	}
}
