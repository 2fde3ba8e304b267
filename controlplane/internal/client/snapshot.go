package client

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// staysBehind keeps a server's or a node's keys from travelling with a project that happens to lie around them.
func staysBehind(dir string) bool {
	holds := func(name string) bool { return exists(filepath.Join(dir, name)) }
	// A replica has no database file, and its keys are copied about by themselves.
	return filepath.Base(dir) == ".git" || holds("muster.db") || holds("node.key") || holds(rollout.KeyFile)
}

func newPacker(root string) *snapshot.Packer { return &snapshot.Packer{Root: root, Skip: staysBehind} }

// packerAround chooses the project's directory: root if it is given, or else the current one if that holds the
// playbook, or else the playbook's.
func packerAround(playbook, root string) (*snapshot.Packer, error) {
	if _, err := source.ReadBytes(playbook); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	packer := newPacker(dir)
	if packer.Holds(playbook) {
		return packer, nil
	}
	if root != "" {
		return nil, ArgumentError{fmt.Errorf("--project %s does not hold %s", root, playbook)}
	}
	packer.Root, err = filepath.Abs(filepath.Dir(playbook))
	return packer, err
}

// placeFiles points the arguments that may name files into the snapshot.
func placeFiles(run runner.Request, packer *snapshot.Packer) runner.Request {
	run.ExtraVars = placeArguments(run.ExtraVars, packer)
	run.LimitPattern = strings.Join(placeArguments(strings.Split(run.LimitPattern, ","), packer), ",")
	run.Inventories = slices.Clone(run.Inventories)
	for i, name := range run.Inventories {
		run.Inventories[i] = placeInventory(name, packer)
	}
	lists := []*[]string{&run.RolesPath, &run.CollectionsPath}
	for _, dirs := range slices.AppendSeq(lists, maps.Values(run.PluginPaths.ByKind())) {
		*dirs = slices.DeleteFunc(*dirs, func(dir string) bool { return !exists(dir) })
	}
	return run
}

// placeArguments places those that are written as @FILE.
func placeArguments(arguments []string, packer *snapshot.Packer) []string {
	placed := slices.Clone(arguments)
	for i, argument := range arguments {
		if path, isFile := strings.CutPrefix(strings.TrimSpace(argument), "@"); isFile {
			placed[i] = "@" + packer.Place(project.ExpandHome(path))
		}
	}
	return placed
}

// placeInventory also takes the variables beside an inventory. A list of hosts stays as it is.
func placeInventory(name string, packer *snapshot.Packer) string {
	// Where ansible.cfg names the enrolled nodes, the word has been made into a path.
	if name == worker.EnrolledSource || filepath.Base(name) == worker.EnrolledSource && !exists(name) {
		return worker.EnrolledSource
	}
	if !exists(name) {
		return name
	}
	placed := "./" + packer.Place(name)
	for _, beside := range []string{"group_vars", "host_vars"} {
		if dir := filepath.Join(filepath.Dir(name), beside); exists(dir) {
			packer.Place(dir)
		}
	}
	return placed
}

// takeKey reads a private key, and keeps it out of the snapshot, which the server unpacks on its disk.
func takeKey(path string, packer *snapshot.Packer) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	path = project.ExpandHome(path)
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	packer.Omit = info
	return source.ReadBytes(path)
}
