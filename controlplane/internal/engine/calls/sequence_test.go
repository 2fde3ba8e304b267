package calls

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/execstream"
	"github.com/musterfleet/muster/proto/module"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// world is a journal and one executor, which outlive the sequences that use them. It notes all that happens.
type world struct {
	instance string
	held     map[string]*executorv1.Result
	records  map[int]Record
	full     bool
	happened []string
}

func newWorld() *world {
	return &world{instance: "first", held: map[string]*executorv1.Result{}, records: map[int]Record{}}
}

func (w *world) note(format string, args ...any) {
	w.happened = append(w.happened, fmt.Sprintf(format, args...))
}

func (w *world) Calls(string) map[int]Record { return w.records }

func (w *world) RecordCall(key Key, record Record) error {
	if w.full {
		return errors.New("the disk is full")
	}
	record.Node = "web1"
	w.records[key.Number] = record
	w.note("record %d", key.Number)
	return nil
}

func (w *world) RecordResult(key Key, result *executorv1.Result) error {
	record := w.records[key.Number]
	record.Result = result
	w.records[key.Number] = record
	w.note("result %d", key.Number)
	return nil
}

func (w *world) Open(context.Context, transport.Target) (Stream, error) { return w, nil }
func (w *world) Lost() bool                                             { return false }
func (w *world) Release()                                               {}
func (w *world) Reset(transport.Target)                                 {}

func (w *world) Greeting() *executorv1.Hello { return &executorv1.Hello{Instance: w.instance} }

func (w *world) Call(_ context.Context, call *executorv1.Call, _ execstream.Hooks) (*executorv1.Result, error) {
	if result := w.held[call.GetId()]; result != nil {
		return result, nil
	}
	if call.GetModule() == noModule {
		return module.Refuse(call, fmt.Errorf("this node's executor has no module %q", noModule)), nil
	}
	w.note("run %s", call.GetModule())
	w.held[call.GetId()] = &executorv1.Result{CallId: call.GetId(), Changed: true}
	return w.held[call.GetId()], nil
}

func (w *world) Acknowledge(id string) {
	delete(w.held, id)
	w.note("forget %s", id)
}

func (w *world) begin() *Sequence {
	layer := &Layer{Nodes: Direct{Streams: w, Journal: w}, Journal: w}
	return layer.Begin("a")
}

func (w *world) want(t *testing.T, happened string) {
	t.Helper()
	if got := strings.Join(w.happened, ", "); got != happened {
		t.Errorf("want %s\n got %s", happened, got)
	}
	w.happened = nil
}

func send(t *testing.T, s *Sequence, name string, last bool) (*executorv1.Result, error) {
	return s.Send(t.Context(), Request{Call: &executorv1.Call{Module: name}, Last: last})
}

func mustSend(t *testing.T, s *Sequence, name string, last bool) {
	t.Helper()
	if result, err := send(t, s, name, last); err != nil || !result.GetChanged() {
		t.Fatalf("got %v, %v", result, err)
	}
}

func TestACallIsRecordedBeforeItIsSentAndItsResultBeforeItIsForgotten(t *testing.T) {
	w := newWorld()
	s := w.begin()
	mustSend(t, s, "stat", false)
	mustSend(t, s, "copy", true)
	w.want(t, "record 1, run stat, result 1, forget a#1, record 2, run copy")
	s.Finish()
	w.want(t, "forget a#2")
}

func TestAResultThatWasNotTheLastAfterAllIsRecorded(t *testing.T) {
	w := newWorld()
	s := w.begin()
	mustSend(t, s, "copy", true)
	mustSend(t, s, "file", true)
	w.want(t, "record 1, run copy, result 1, forget a#1, record 2, run file")
}

func TestAResumedAttemptRunsNothingTwice(t *testing.T) {
	w := newWorld()
	first := w.begin()
	mustSend(t, first, "stat", false)
	mustSend(t, first, "copy", true)
	w.happened = nil

	resumed := w.begin()
	if record, ok := resumed.Interrupted(); !ok || record.Module != "stat" {
		t.Errorf("got %v, %t", record, ok)
	}
	mustSend(t, resumed, "stat", false)
	mustSend(t, resumed, "copy", true)
	w.want(t, "")
}

func TestTheOutcomeIsUnknownIfTheCallCannotBeMatched(t *testing.T) {
	for name, c := range map[string]struct{ instance, module string }{
		"another executor": {"second", "copy"},
		"another module":   {"first", "file"},
	} {
		w := newWorld()
		mustSend(t, w.begin(), "copy", true)
		w.happened = nil
		w.instance = c.instance
		_, err := send(t, w.begin(), c.module, true)
		if err == nil || !strings.HasPrefix(err.Error(), "outcome unknown") {
			t.Errorf("%s: got %v", name, err)
		}
		w.want(t, "")
	}
}

func TestACallThatTheResumedAttemptDoesNotMakeIsStillCollected(t *testing.T) {
	w := newWorld()
	mustSend(t, w.begin(), "command", true)
	w.records[2] = Record{Module: "command", Node: "web1", Instance: "first"} // It was recorded, and never sent.
	w.happened = nil

	results, err := w.begin().CollectRest(t.Context())
	if err != nil || len(results) != 1 || !results[0].GetChanged() {
		t.Errorf("got %v, %v", results, err)
	}
	w.want(t, "result 1, forget a#1, forget a#2")
}

func TestNothingIsSentThatCouldNotBeRecorded(t *testing.T) {
	w := newWorld()
	w.full = true
	s := w.begin()
	if _, err := send(t, s, "command", true); err == nil || s.Broken() == nil {
		t.Errorf("got %v, and the sequence is broken by %v", err, s.Broken())
	}
	w.want(t, "")
}

func TestAnActionThatCannotBeResumedDoesNotBeginTwice(t *testing.T) {
	w := newWorld()
	if err := w.begin().BeginUnrepeatable("acme.deploy", Record{}); err != nil {
		t.Fatal(err)
	}
	if err := w.begin().BeginUnrepeatable("acme.deploy", Record{}); err == nil {
		t.Error("it began again")
	}
}

func TestANodeCanReadOnlyWhatItsCallOffers(t *testing.T) {
	large := []byte(strings.Repeat("x", module.ChunkSize) + "end")
	content, offers, err := (&Layer{}).Offer(&action.Content{Data: large})
	if err != nil || content.GetInline() != nil {
		t.Fatalf("got %v", err)
	}
	if tail, err := offers.read(t.Context(), content.GetSha256(), module.ChunkSize, 100); string(tail) != "end" {
		t.Errorf("got %q, %v", tail, err)
	}
	if _, err := offers.read(t.Context(), []byte("another"), 0, 100); err == nil {
		t.Error("it has read other content")
	}
}
