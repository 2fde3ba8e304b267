package executor

import (
	"strings"
	"testing"
	"time"

	"github.com/musterfleet/muster/proto/mask"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
	"github.com/musterfleet/muster/proto/value"
)

func TestAResultExpiresAndItsCallNeverRunsAgain(t *testing.T) {
	e := New(nil, mask.NewSet())
	held := &executorv1.Result{CallId: "1", Changed: true}
	e.calls["1"] = &call{id: "1", result: held, finished: time.Now()}
	e.expire(time.Now().Add(resultLife / 2))
	if e.accept(nil, &executorv1.Call{Id: "1"}) != held {
		t.Fatal("the result went early")
	}
	e.expire(time.Now().Add(resultLife))
	answer := e.accept(nil, &executorv1.Call{Id: "1"})
	if said := value.MapFromProto(answer.GetDisplay()).Text("msg"); !strings.HasPrefix(said, "outcome unknown") {
		t.Errorf("the answer is %v", answer)
	}
}
