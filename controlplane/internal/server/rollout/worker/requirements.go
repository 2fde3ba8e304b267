package worker

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/external/galaxy"
	"github.com/musterfleet/muster/controlplane/internal/lang/config"
	"github.com/musterfleet/muster/controlplane/internal/report/event"
	"github.com/musterfleet/muster/controlplane/internal/runner"
)

// installedDir holds what a project requires. It lasts as long as the rollout, so every wave has the same versions.
const installedDir = ".muster-galaxy"

// prepareProject reads the project's ansible.cfg, and installs its requirements.
func (w *worker) prepareProject(ctx context.Context, r *runner.Request) (err error) {
	r.Settings, err = config.Load()
	if err != nil {
		return err
	}
	if err := r.Settings.ApplyCarried(w.assignment.GetOptions().GetSettings()); err != nil {
		return err
	}
	w.history.useFormat(r.Settings)
	return w.installRequirements(ctx, r)
}

// installRequirements fetches the roles and collections that the project lists and does not hold.
func (w *worker) installRequirements(ctx context.Context, r *runner.Request) error {
	var wanted galaxy.Requirements
	for _, dir := range []string{".", "roles", "collections"} {
		for _, name := range []string{"requirements.yml", "requirements.yaml"} {
			path := filepath.Join(dir, name)
			if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
				continue
			}
			more, err := galaxy.Read(path)
			if err != nil {
				return err
			}
			wanted.Roles = append(wanted.Roles, more.Roles...)
			wanted.Collections = append(wanted.Collections, more.Collections...)
		}
	}
	if len(wanted.Roles)+len(wanted.Collections) == 0 {
		return nil
	}
	root, err := filepath.Abs(installedDir)
	if err != nil {
		return err
	}
	r.RolesPath = slices.Insert(r.RolesPath, 0, filepath.Join(root, "roles"))
	r.CollectionsPath = slices.Insert(r.CollectionsPath, 0, filepath.Join(root, "collections"))
	in := galaxy.Configured(r.Settings)
	in.RolesPath = slices.Clone(r.RolesPath)
	in.CollectionsPath = slices.Clone(r.CollectionsPath)
	for _, playbook := range r.Playbooks {
		in.RolesPath = append(in.RolesPath, filepath.Join(filepath.Dir(playbook), "roles"))
		in.CollectionsPath = append(in.CollectionsPath, filepath.Join(filepath.Dir(playbook), "collections"))
	}
	at := func(level event.Level) func(string, ...any) {
		return func(format string, args ...any) {
			r.Sink.Emit(event.Message{Level: level, Text: w.secrets.Textf(format, args...)})
		}
	}
	in.Secrets = w.secrets
	in.Say = at(event.Detail)
	in.Warn = at(event.Warning)
	return in.Install(ctx, wanted)
}
