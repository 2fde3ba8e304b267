package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/musterfleet/muster/controlplane/internal/catalog"
	"github.com/musterfleet/muster/controlplane/internal/playbook"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/link"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// answer is a result that its node holds until the journal has it.
type answer struct {
	node   Node
	callID string
	record CallRecord
}

// exchange sends a call so that it runs at most once, however often the run is resumed.
func (t *turn) exchange(ctx context.Context, conn *connection, entry *catalog.Entry, request action.Call, call *executorv1.Call, offers *offers) (*executorv1.Result, error) {
	a := answer{callID: call.GetId()}
	if t.Journal != nil {
		if a.record, _ = t.Journal.Call(a.callID); a.record.Result != nil {
			for _, secret := range a.record.Result.GetSecrets() {
				t.Secrets.Add(string(secret))
			}
			return a.record.Result, nil
		}
	}
	if earlier := t.unrecorded; earlier != nil {
		t.unrecorded = nil
		if err := t.keep(earlier); err != nil {
			return nil, err
		}
	}
	err := ErrStale
	for errors.Is(err, ErrStale) {
		if a.node, err = t.World.Open(ctx, conn.target); err == nil {
			err = t.send(ctx, &a, conn, entry, request, call, offers)
		}
	}
	switch broken, ok := errors.AsType[*link.BrokenError](err); {
	case ok && broken.Sent:
		return nil, fmt.Errorf("outcome unknown: %w", err)
	case err != nil:
		return nil, err
	case t.Journal != nil && endsWithItsCall(t.task):
		t.unrecorded = &answer{a.node, a.callID, a.record}
		return a.record.Result, nil
	}
	return a.record.Result, t.keep(&a)
}

// endsWithItsCall reports whether a task, as a rule, makes one call and waits for nothing after it.
func endsWithItsCall(task *playbook.Task) bool {
	entry := task.Entry
	return entry != nil && task.Kind == playbook.Ordinary && task.Async == nil && (entry.Action == nil || entry.Name == "copy" || entry.Name == "template")
}

// send fills in the answer.
func (t *turn) send(ctx context.Context, a *answer, conn *connection, entry *catalog.Entry, request action.Call, call *executorv1.Call, offers *offers) error {
	hello := a.node.Greeting()
	if a.record.Instance != "" && a.record.Instance != hello.GetInstance() {
		return errors.New("outcome unknown: the executor that was running the task has gone")
	}
	if entry.Program != nil {
		binary, err := entry.Program(link.Platform{OS: hello.GetOs(), Arch: hello.GetArch()})
		if err != nil {
			return err
		}
		call.Program = offers.addFile(binary)
	}
	if _, journals := a.node.(JournalingNode); !journals {
		if err := t.recordCall(a.callID, CallRecord{Instance: hello.GetInstance()}); err != nil {
			return err
		}
	}
	hooks, endOutput := t.hooks(call, offers)
	defer endOutput()
	hooks.Sent = t.place.queue(call, request, conn.target, hello)
	result, err := a.node.Call(ctx, call, hooks)
	if err == nil {
		a.record = CallRecord{Instance: hello.GetInstance(), Result: result}
	}
	return err
}

// keep journals a result, and lets its node forget it.
func (t *turn) keep(a *answer) error {
	err := t.recordCall(a.callID, a.record)
	if err == nil {
		a.node.Acknowledge(a.callID)
	}
	return err
}

func (t *turn) recordCall(id string, record CallRecord) error {
	if t.Journal == nil {
		return nil
	}
	err := t.Journal.RecordCall(id, record)
	if err != nil {
		t.abort(err)
	}
	return err
}
