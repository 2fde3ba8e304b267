package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/musterfleet/muster/executor/agent"
)

// trialPatience is how long the new executor has to connect. It must leave the old one time to return within a
// rollout's grace period.
const trialPatience = time.Minute

// resultLead lets the result of the task that asked for the swap leave the node first.
const resultLead = time.Second

// swap leaves the new executor running and connected, or else the old one.
func (s *service) swap(ctx context.Context) error {
	trial := filepath.Join(s.Dir, agent.TrialFile)
	defer os.Remove(trial)
	s.observe()
	time.Sleep(resultLead)
	// The file at the program's path may have been replaced since it started; what runs is what is known to work.
	if err := copyProgram(procPath(s.pid, "exe"), s.previous()); err != nil {
		return fmt.Errorf("the old executor stays, because no copy of it could be kept: %w", err)
	}
	if err := s.install(s.staged()); err != nil {
		return fmt.Errorf("the old executor stays: %w", err)
	}
	// It comes first, since a supervisor may have the new executor connected before the old is seen to have gone.
	err := os.WriteFile(trial, nil, 0o600)
	if err == nil {
		err = s.restart(ctx)
	}
	if err == nil {
		err = s.awaitConnection(ctx, trial)
	}
	if err == nil {
		return nil
	}
	if slices.Contains(s.processes(), s.pid) {
		return errors.Join(fmt.Errorf("the old executor stays, because it could not be restarted: %w", err),
			s.install(s.previous()))
	}
	if undone := errors.Join(s.install(s.previous()), s.restart(context.WithoutCancel(ctx))); undone != nil {
		return fmt.Errorf("the new executor failed (%w), and the old one could not be put back: %w", err, undone)
	}
	return fmt.Errorf("the old executor was put back, because the new one failed: %w", err)
}

func (s *service) awaitConnection(ctx context.Context, trial string) error {
	connected := func() bool {
		_, err := os.Stat(trial)
		return errors.Is(err, fs.ErrNotExist)
	}
	if !await(ctx, trialPatience, func() bool { return connected() || len(s.ended) > 0 }) {
		if ctx.Err() != nil {
			return errors.New("a signal ended the upgrade before it had connected")
		}
		return fmt.Errorf("it did not connect within %s", trialPatience)
	} else if !connected() {
		return fmt.Errorf("it ended before it had connected (%s)", <-s.ended)
	}
	return nil
}

// install gives a file the program's name as well, which is never missing meanwhile.
func (s *service) install(path string) error {
	partial := s.program + ".partial"
	if err := errors.Join(removeIfThere(partial), os.Link(path, partial)); err != nil {
		return err
	}
	defer os.Remove(partial) // Renaming does nothing if both names are of one file.
	return os.Rename(partial, s.program)
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	mode := renameio.WithStaticPermissions(info.Mode())
	partial, err := renameio.NewPendingFile(to, renameio.WithTempDir(filepath.Dir(to)), mode)
	if err != nil {
		return err
	}
	defer partial.Cleanup()
	if _, err := io.Copy(partial, source); err != nil {
		return err
	}
	return partial.CloseAtomicallyReplace()
}

func await(ctx context.Context, patience time.Duration, holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return false
		}
	}
	return true
}
