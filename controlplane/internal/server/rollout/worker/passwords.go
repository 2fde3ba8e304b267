package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/musterfleet/muster/controlplane/internal/engine/lookups"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/workspace"
	journalv1 "github.com/musterfleet/muster/proto/muster/journal/v1"
	workerv1 "github.com/musterfleet/muster/proto/muster/worker/v1"
)

// layPasswords puts down the files that a template has kept. One that the project holds itself comes first.
func (f *files) layPasswords() error {
	for _, password := range f.assignment.GetPasswords() {
		if _, err := os.Lstat(filepath.Join(f.dir, string(password.GetPath()))); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		file := &journalv1.File{Path: password.GetPath(), Kind: journalv1.FileKind_FILE_KIND_REGULAR, Mode: 0o600}
		line := append(bytes.Clone(password.GetLine()), '\n')
		if err := workspace.Restore(f.dir, file, bytes.NewReader(line)); err != nil {
			return fmt.Errorf("a password that the template has kept cannot be put back: %w", err)
		}
	}
	return nil
}

// keepPassword implements [lookups.KeepPassword]. It refuses a new password that the next rollout would not find.
func (f *files) keepPassword(password lookups.NewPassword) (string, error) {
	relative, inProject := beneath(f.dir, password.Path)
	// The project's directory has the temporary one beside it.
	_, endsWithRun := beneath(filepath.Dir(f.dir), password.Path)
	switch {
	case inProject && f.assignment.GetInputs() != nil:
		request := &workerv1.KeepPasswordRequest{
			Password: &journalv1.Password{Path: []byte(relative), Line: []byte(password.Line)},
			Before:   []byte(password.Before),
		}
		return string(must(f.server.client.KeepPassword(context.Background(), request)).GetLine()), nil
	case password.Before != "" || password.Seeded: // Only a salt is new, or the same can be made again.
		return password.Line, nil
	case inProject:
		return "", fmt.Errorf("%s does not exist, and nothing would keep a new password after this rollout; "+
			"make the file in your project first, or launch the playbook from a template, which keeps such files",
			relative)
	case endsWithRun || f.assignment.GetReplicated():
		return "", fmt.Errorf("%s does not exist, and the next rollout would not find a new password there; "+
			"name a file within the project, and make it first or launch the playbook from a template, which keeps such files", password.Path)
	}
	return password.Line, nil
}

func beneath(dir, path string) (relative string, ok bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, err == nil && filepath.IsLocal(relative)
}
