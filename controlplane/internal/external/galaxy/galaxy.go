// Package galaxy installs roles and collections from git, archives and Galaxy
// servers, in the layout that Ansible uses. It runs nothing that it fetches.
package galaxy

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/musterfleet/muster/proto/mask"
)

// Installer installs into the first directory of each path. What any of them holds counts as installed.
type Installer struct {
	RolesPath, CollectionsPath []string
	// Servers are asked in order.
	Servers []Server
	// Insecure accepts any certificate, and Timeout bounds each wait for a server.
	Insecure bool
	Timeout  time.Duration

	// Force replaces what is asked for, and ForceDependencies what that needs too.
	Force, ForceDependencies bool
	// Upgrade prefers the newest collection to the one installed.
	Upgrade, Prereleases, NoDependencies bool
	// KeepGoing reports what cannot be installed, and goes on with the rest.
	KeepGoing bool
	// Unsupported, if set, is why no collection may be installed.
	Unsupported error

	Secrets   *mask.Set
	Say, Warn func(format string, args ...any)
}

// job is one use of an [Installer].
type job struct {
	Installer
	// scratch holds downloads and clones until the job ends.
	scratch string
	apis    []*api
}

// Install fetches the requirements, and what they depend on. A role or a
// collection that is replaced stays whole until its successor is.
func (in Installer) Install(ctx context.Context, wanted Requirements) error {
	if in.Unsupported != nil && len(wanted.Collections) > 0 {
		return in.Unsupported
	}
	scratch, err := os.MkdirTemp("", "muster-galaxy-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	in.Force = in.Force || in.ForceDependencies
	j := &job{Installer: in, scratch: scratch}
	for _, server := range in.Servers {
		j.apis = append(j.apis, j.newAPI(server))
	}
	if err := j.installRoles(ctx, wanted.Roles); err != nil {
		return err
	}
	if !in.KeepGoing {
		return j.installCollections(ctx, wanted.Collections)
	}
	for _, one := range wanted.Collections {
		if err := j.installCollections(ctx, []Collection{one}); !j.ignoresError(ctx, err) {
			return err
		}
	}
	return nil
}

func (j *job) ignoresError(ctx context.Context, err error) bool {
	if err != nil && j.KeepGoing && ctx.Err() == nil {
		j.Warn("%s", err)
		return true
	}
	return err == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// place copies a tree beside its destination, and then swaps the two.
func place(tree, destination string) error {
	if err := os.MkdirAll(filepath.Dir(destination), 0o777); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(destination), ".muster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	fresh := filepath.Join(staging, "fresh")
	former := filepath.Join(staging, "former")
	if err := errors.Join(os.CopyFS(fresh, os.DirFS(tree)), os.RemoveAll(filepath.Join(fresh, ".git"))); err != nil {
		return err
	}
	if err := checkLinks(fresh); err != nil {
		return err
	}
	if err := os.Rename(destination, former); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(fresh, destination); err != nil {
		return errors.Join(err, os.Rename(former, destination))
	}
	return nil
}

// checkLinks refuses a link through which a task could copy the control plane's own files to a node.
func checkLinks(tree string) error {
	root, err := os.OpenRoot(tree)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() != fs.ModeSymlink {
			return err
		}
		if _, err := root.Stat(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return errors.New("the link " + name + " leads outside it")
		}
		return nil
	})
}
