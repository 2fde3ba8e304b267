package calls

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/engine/transport"
	"github.com/musterfleet/muster/proto/execstream"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

// Sequence holds the calls of one attempt. An action may make them from several goroutines.
type Sequence struct {
	layer   *Layer
	attempt string
	// rehearsal is set, in place of the layer, for an attempt that is evaluated ahead of its turn.
	rehearsal *Rehearsal
	guessed   bool

	mu    sync.Mutex
	count int
	// sent is set once a call may have reached a node.
	sent bool
	// earlier holds the journaled calls that this process has yet to collect.
	earlier map[int]Record
	// held is the last result of a task that ends with its call. The outcome takes its place in the journal.
	held *heldAnswer
	// broken is the first write to the journal that failed.
	broken error
}

type heldAnswer struct {
	key    Key
	answer Answer
}

// Request is a call, and all that it takes to deliver it.
type Request struct {
	// Call gets its id from the sequence.
	Call   *executorv1.Call
	Target transport.Target
	// Delegate is recorded with it.
	Delegate string
	// Offers holds the content that the node may ask for.
	Offers *Offers
	// Program, if set, finds the plugin's binary that holds the module.
	Program func(execstream.Platform) (execstream.Binary, error)
	Output  func(*executorv1.Output)
	// Slot is set for an item of a loop, and Followable if the next item's call may be sent at once after it.
	Slot       *Slot
	Followable bool
	// Last is set if the task's outcome is expected to follow this call at once.
	Last      bool
	Impatient bool
	// Observable is set if the call has no effect unless its result says so.
	Observable bool
	Ahead      Ahead
}

// Begin starts the calls of an attempt, or resumes them.
func (l *Layer) Begin(attempt string) *Sequence {
	s := &Sequence{layer: l, attempt: attempt}
	if l.Journal != nil {
		s.earlier = maps.Clone(l.Journal.Calls(attempt))
		s.sent = len(s.earlier) > 0
	}
	return s
}

// Interrupted returns the first call that an earlier process made in this attempt, if it made any.
func (s *Sequence) Interrupted() (Record, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.earlier) == 0 {
		return Record{}, false
	}
	first := slices.Min(slices.Collect(maps.Keys(s.earlier)))
	return s.earlier[first], true
}

// Count is how many calls have been made.
func (s *Sequence) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}

// Sent reports whether any call may have reached a node.
func (s *Sequence) Sent() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent
}

// Broken returns the error of a write to the journal that failed.
func (s *Sequence) Broken() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.broken
}

// ID is the name under which an executor knows the call.
func (k Key) ID() string { return k.Attempt + "#" + strconv.Itoa(k.Number) }

// next numbers a call, and returns its record if an earlier process has made it.
func (s *Sequence) next() (key Key, record Record, journaled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count++
	record, journaled = s.earlier[s.count]
	return Key{Attempt: s.attempt, Number: s.count}, record, journaled
}

func (s *Sequence) collected(key Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.earlier, key.Number)
}

// BeginUnrepeatable notes that an action which cannot be resumed is about to run, and fails if it had begun before.
func (s *Sequence) BeginUnrepeatable(name string, record Record) error {
	if s.layer.Journal == nil {
		return nil
	}
	key, _, journaled := s.next()
	if journaled {
		s.collected(key)
		return fmt.Errorf("outcome unknown: %s was interrupted, and is not resumable", name)
	}
	if err := s.layer.Journal.RecordCall(key, record); err != nil {
		return s.note(&JournalError{err})
	}
	return nil
}

// NoteBegun journals that the attempt has been decided on, ahead of work whose calls are made in attempts of their own.
func (s *Sequence) NoteBegun(record Record) error {
	if s.layer.Journal == nil {
		return nil
	}
	key, _, journaled := s.next()
	if journaled {
		s.collected(key)
		return nil
	}
	record.Result = &executorv1.Result{}
	if err := s.layer.Journal.RecordCall(key, record); err != nil {
		return s.note(&JournalError{err})
	}
	return nil
}

// Send makes the next call, or collects it if it has been made before.
func (s *Sequence) Send(ctx context.Context, request Request) (*executorv1.Result, error) {
	key, record, journaled := s.next()
	if s.rehearsal != nil {
		return s.sendRehearsed(key, request)
	}
	call := request.Call
	call.Id = key.ID()
	switch {
	case journaled && record.Module != call.GetModule():
		return nil, errors.New("outcome unknown: the task was interrupted, and does not go on as it began")
	case record.Result != nil:
		s.collected(key)
		return record.Result, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	if err := s.recordHeld(); err != nil {
		return nil, err
	}

	delivery := Delivery{Key: key, Record: record, Target: request.Target, Call: call, Impatient: request.Impatient}
	var rehearsal *Rehearsal
	if !journaled {
		if result := request.Ahead.Outlook.take(s.layer, key, request); result != nil {
			s.noteSent()
			return result, nil
		}
		rehearsal = s.layer.rehearse(key, request)
		delivery.Record = Record{Delegate: request.Delegate, Module: call.GetModule()}
	} else if record.Node != "" {
		delivery.Target = transport.Target{Kind: transport.Enrolled, Address: record.Node}
	}
	if err := s.offerProgram(ctx, request, delivery.Target); err != nil {
		return nil, err
	}
	delivery.Hooks.Output = request.Output
	delivery.Hooks.Sent = request.Slot.queue(call, request.Followable, delivery.Target)
	if request.Offers.pending() {
		delivery.Hooks.Read = request.Offers.read
	}

	answer, observed, err := s.deliver(ctx, delivery)
	voided := s.layer.endCall(request, answer.Result)
	rehearsal.end(observed, voided, answer.Lost)
	if err != nil {
		return nil, err
	}
	if request.Last && s.layer.Journal != nil {
		s.mu.Lock()
		s.held = &heldAnswer{key, answer}
		s.mu.Unlock()
		return answer.Result, nil
	}
	return answer.Result, s.record(key, answer)
}

func (s *Sequence) offerProgram(ctx context.Context, request Request, target transport.Target) error {
	if request.Program == nil {
		return nil
	}
	hello, err := s.layer.Nodes.Greet(ctx, target)
	if err != nil {
		return err
	}
	binary, err := request.Program(execstream.Platform{OS: hello.GetOs(), Arch: hello.GetArch()})
	if err != nil {
		return err
	}
	request.Call.Program = request.Offers.addFile(binary)
	return nil
}

// deliver takes what was observed out of the result, since the journal must not hold it.
func (s *Sequence) deliver(ctx context.Context, delivery Delivery) (Answer, [][]byte, error) {
	s.collected(delivery.Key)
	answer, err := s.layer.Nodes.Deliver(ctx, delivery)
	if _, unsent := errors.AsType[*UnsentError](err); !unsent {
		s.noteSent()
	}
	if broken, ok := errors.AsType[*execstream.BrokenError](err); ok && broken.Sent {
		return Answer{}, nil, fmt.Errorf("outcome unknown: %w", err)
	}
	observed := answer.Result.GetObserved()
	if observed != nil {
		answer.Result.Observed = nil
	}
	return answer, observed, s.note(err)
}

func (s *Sequence) noteSent() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = true
}

// note returns err, and remembers it if it is the journal's.
func (s *Sequence) note(err error) error {
	if failed, ok := errors.AsType[*JournalError](err); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.broken = failed.Err
	}
	return err
}

// record journals a result, and lets its node forget it.
func (s *Sequence) record(key Key, answer Answer) error {
	if s.layer.Journal != nil {
		if err := s.layer.Journal.RecordResult(key, answer.Result); err != nil {
			return s.note(&JournalError{err})
		}
	}
	answer.Acknowledge()
	return nil
}

func (s *Sequence) takeHeld() *heldAnswer {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.held
	s.held = nil
	return held
}

// recordHeld journals a result that turned out not to be the task's last.
func (s *Sequence) recordHeld() error {
	held := s.takeHeld()
	if held == nil {
		return nil
	}
	return s.record(held.key, held.answer)
}

// Finish follows the journaling of the attempt's outcome, and lets the node forget the last result.
func (s *Sequence) Finish() {
	if held := s.takeHeld(); held != nil {
		held.answer.Acknowledge()
	}
}
