package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/musterfleet/muster/proto/enrolment"
	executorv1 "github.com/musterfleet/muster/proto/muster/executor/v1"
)

var (
	errQuiet = errors.New("the node has been quiet")
	errEnded = errors.New("the server ended the stream")
)

// stream gives the executor its frames, and keeps for itself the certificates among them.
type stream struct {
	ctx      context.Context
	attached executorv1.AgentService_AttachClient
	dir      string
	log      *slog.Logger
	// accepted belongs to the goroutine that receives.
	accepted bool

	mu sync.Mutex
	// unsaved is a certificate that the server will not send again on this stream.
	unsaved []byte
}

func (s *stream) Context() context.Context { return s.ctx }

func (s *stream) Send(frame *executorv1.NodeFrame) error {
	return s.attached.Send(&executorv1.AgentFrame{Node: frame})
}

func (s *stream) Recv() (*executorv1.ControlFrame, error) {
	if !s.accepted {
		if header, _ := s.attached.Header(); header != nil {
			s.accepted = true
			s.log.Info("connected")
			_ = os.Remove(filepath.Join(s.dir, TrialFile)) // There is one only during an upgrade.
		}
	}
	for {
		frame, err := s.attached.Recv()
		if frame.GetCertificate() == nil {
			return frame.GetControl(), err
		}
		s.mu.Lock()
		s.unsaved = frame.GetCertificate()
		s.mu.Unlock()
		s.save()
	}
}

func (s *stream) save() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsaved == nil {
		return
	}
	if err := enrolment.WriteCertificate(filepath.Join(s.dir, certificateFile), s.unsaved); err != nil {
		s.log.Error("the renewed certificate was not saved, and will be tried again", "error", err)
		return
	}
	s.unsaved = nil
	s.log.Info("renewed the certificate")
}

// watch ends the stream once the executor has been quiet.
func (s *stream) watch(e Executor, quiet time.Duration, end context.CancelCauseFunc) {
	for ticks := time.Tick(quiet / 2); ; {
		select {
		case <-s.ctx.Done():
			return
		case <-ticks:
			s.save()
			if e.Idle(quiet) {
				end(errQuiet)
			}
		}
	}
}
