package client

import (
	"path/filepath"
	"slices"

	"github.com/musterfleet/muster/controlplane/internal/compile/playbook"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
)

// inCollection reports whether a playbook is named by its collection. The worker then finds it the same way.
func (r Rollout) inCollection(name string) bool {
	roots := slices.Concat([]string{filepath.Join(r.Project, "collections")}, r.Run.CollectionsPath)
	_, found := playbook.FindInCollection(name, roots)
	return found && !exists(name)
}

// packer takes the project to be around the first playbook that is a file, or else to be the current directory.
func (r Rollout) packer() (*snapshot.Packer, error) {
	for _, name := range r.Run.Playbooks {
		if !r.inCollection(name) {
			return packerAround(name, r.Project)
		}
	}
	dir, err := filepath.Abs(r.Project)
	return newPacker(dir), err
}

func (r Rollout) placePlaybooks(packer *snapshot.Packer) []string {
	placed := slices.Clone(r.Run.Playbooks)
	for i, name := range placed {
		if !r.inCollection(name) {
			placed[i] = packer.Place(name)
		}
	}
	return placed
}
