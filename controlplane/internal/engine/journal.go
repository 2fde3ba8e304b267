package engine

import (
	"context"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/engine/calls"
	"github.com/musterfleet/muster/controlplane/internal/engine/task"
)

// Journal stores a run as it goes. It is used from many goroutines, and never holds
// the run back. When a write fails, the run stops without acting on what it could not store.
type Journal interface {
	calls.Journal
	// Outcome returns nil unless an earlier process has recorded it.
	Outcome(task.ID) (*task.Outcome, error)
	RecordOutcome(*task.Outcome) error
}

// outcomes decides each thing once in a run, however often that is resumed.
type outcomes struct {
	run *run
	// journal may be nil.
	journal Journal

	// writing lets one outcome through at a time, so that none is stored ahead of the secrets in it.
	writing        sync.Mutex
	secretsWritten int
}

// recorded returns an outcome of an earlier process, or nil.
func (s *outcomes) recorded(id task.ID) *task.Outcome {
	if s.journal == nil {
		return nil
	}
	o, err := s.journal.Outcome(id)
	if err != nil {
		s.run.abort(err)
	}
	if o == nil {
		return nil
	}
	for _, secret := range o.Secrets {
		s.run.env.Secrets.Adopt(secret)
	}
	s.run.hosts.lockstep.noteJournaled(o.Reads)
	return o
}

// begun reports whether an earlier process has made a call in an attempt that it did not finish.
func (s *outcomes) begun(id task.ID) bool {
	return s.journal != nil && len(s.journal.Calls(id.String())) > 0
}

// record returns o once it is in the journal, and nil if the run has broken.
func (s *outcomes) record(id task.ID, o *task.Outcome) *task.Outcome {
	if o == nil || s.run.aborted() {
		return nil
	}
	o.ID = id
	if s.journal == nil {
		return o
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	o.Secrets = s.run.env.Secrets.Since(s.secretsWritten)
	o.Reads = s.run.hosts.lockstep.unjournaledReads()
	if err := s.journal.RecordOutcome(o); err != nil {
		s.run.abort(err)
		return nil
	}
	s.secretsWritten += len(o.Secrets)
	return o
}

// once returns the outcome called id: from the journal if it is there, and else
// by evaluating it. It returns nil when the run is over.
func (s *outcomes) once(ctx context.Context, id task.ID, evaluate func() *task.Outcome) *task.Outcome {
	if o := s.recorded(id); o != nil {
		return o
	}
	if s.run.over(ctx) {
		return nil
	}
	return s.record(id, evaluate())
}
