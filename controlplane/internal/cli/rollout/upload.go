package rollout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/cli/command"

	"github.com/musterfleet/muster/controlplane/internal/compile/project"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/runner"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/snapshot"
	"github.com/musterfleet/muster/controlplane/internal/server/rollout/worker"
	apiv1 "github.com/musterfleet/muster/proto/muster/api/v1"
)

const uploadChunk = 1 << 20

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// StaysBehind keeps a server's or a node's keys from travelling with a project that happens to lie around them.
func StaysBehind(dir string) bool {
	holds := func(name string) bool { return exists(filepath.Join(dir, name)) }
	// A replica has no database file, and its keys are copied about by themselves.
	return filepath.Base(dir) == ".git" || holds("muster.db") || holds("node.key") || holds(rollout.KeyFile)
}

func newPacker(root, playbook string) (*snapshot.Packer, error) {
	if _, err := source.ReadBytes(playbook); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(root)
	packer := &snapshot.Packer{Root: dir, Skip: StaysBehind}
	if err != nil || packer.Holds(playbook) {
		return packer, err
	} else if root != "" {
		return nil, command.Exit(command.ExitUsage, fmt.Errorf("--project %s does not hold %s", root, playbook))
	}
	packer.Root, err = filepath.Abs(filepath.Dir(playbook))
	return packer, err
}

// placeFiles points the arguments that may name files into the snapshot.
func placeFiles(run runner.Request, packer *snapshot.Packer) runner.Request {
	named := func(arguments []string) []string {
		placed := slices.Clone(arguments)
		for i, argument := range arguments {
			if path, isFile := strings.CutPrefix(strings.TrimSpace(argument), "@"); isFile {
				placed[i] = "@" + packer.Place(project.ExpandHome(path))
			}
		}
		return placed
	}
	run.ExtraVars, run.LimitPattern = named(run.ExtraVars), strings.Join(named(strings.Split(run.LimitPattern, ",")), ",")
	run.Inventories = slices.Clone(run.Inventories)
	for i, name := range run.Inventories {
		switch {
		case filepath.Base(name) == worker.EnrolledSource && (name == worker.EnrolledSource || !exists(name)): // ansible.cfg makes a path of it.
			run.Inventories[i] = worker.EnrolledSource
		case exists(name):
			run.Inventories[i] = "./" + packer.Place(name)
			for _, beside := range []string{"group_vars", "host_vars"} {
				if dir := filepath.Join(filepath.Dir(name), beside); exists(dir) {
					packer.Place(dir)
				}
			}
		}
	}
	missing := func(path string) bool { return !exists(path) }
	run.RolesPath, run.CollectionsPath = slices.DeleteFunc(run.RolesPath, missing), slices.DeleteFunc(run.CollectionsPath, missing)
	for _, dirs := range []*[]string{&run.Bridge.Library, &run.Bridge.ModuleUtils, &run.Bridge.FilterPlugins, &run.Bridge.TestPlugins} {
		*dirs = slices.DeleteFunc(*dirs, missing)
	}
	return run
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

func Upload(ctx context.Context, api apiv1.RolloutServiceClient, archive []byte) (id string, err error) {
	stream, err := api.UploadProject(ctx)
	if err != nil {
		return "", err
	}
	for chunk := range slices.Chunk(archive, uploadChunk) {
		if err := stream.Send(&apiv1.UploadProjectRequest{Chunk: chunk}); errors.Is(err, io.EOF) {
			break // The reply says why.
		} else if err != nil {
			return "", err
		}
	}
	reply, err := stream.CloseAndRecv()
	return reply.GetProjectId(), err
}

func UploadDirectory(ctx context.Context, api apiv1.RolloutServiceClient, dir string) (id string, err error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	root, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	archive, err := (&snapshot.Packer{Root: root, Skip: StaysBehind}).Pack()
	if err != nil {
		return "", err
	}
	return Upload(ctx, api, archive)
}
