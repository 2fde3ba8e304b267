// Package install packs plugins, and installs them in a project.
package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/progress"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/execstream"
)

// Project is a directory of playbooks, with the plugins that they use.
type Project struct {
	Dir string
	// Progress, unless nil, shows the slow steps of an installation.
	Progress *progress.Display
}

// Installed is a locked plugin, as it is found on this machine.
type Installed struct {
	bundle.Locked
	Manifest    *bundle.Manifest
	Description action.Description
	// Err says why it cannot be used. If it is set, only Locked is.
	Err error
}

// List verifies each plugin in the lock file.
func (p Project) List() (all []Installed, _ error) {
	l, err := bundle.ReadLock(p.Dir)
	for _, locked := range l.Plugins {
		installed := Installed{Locked: locked}
		installed.Manifest, installed.Description, installed.Err = bundle.Installation{
			Project: p.Dir,
			Locked:  locked,
		}.Load()
		all = append(all, installed)
	}
	return all, err
}

// Install installs from a directory, an archive or a git URL, and pins what it
// got in the lock file. Source code is built for this machine and for platforms.
func (p Project) Install(ctx context.Context, from string, platforms []execstream.Platform) (Installed, error) {
	o := parseOrigin(".", from)
	recorded, err := o.recorded(p.Dir)
	if err != nil {
		return Installed{}, err
	}
	if !slices.Contains(platforms, bundle.ThisPlatform()) {
		platforms = append(slices.Clip(platforms), bundle.ThisPlatform())
	}
	return p.install(ctx, o, platforms, func(got *bundle.Locked) error {
		got.Source = recorded
		return nil
	})
}

// Restore installs what the lock file pins and this machine lacks, and refuses anything that differs.
func (p Project) Restore(ctx context.Context) ([]Installed, error) {
	all, err := p.List()
	if err != nil {
		return nil, err
	}
	for i, want := range all {
		digests, _ := measure(bundle.Installation{Project: p.Dir, Locked: want.Locked}.Path(""))
		if want.Err == nil && maps.Equal(digests, want.Files) {
			continue
		}
		o := parseOrigin(p.Dir, want.Source)
		o.revision = cmp.Or(want.Commit, o.revision)
		platforms, _ := bundle.ParsePlatforms(want.Platforms()) // The lock file has been checked.
		all[i], err = p.install(ctx, o, platforms, func(got *bundle.Locked) error { return admit(want.Locked, got) })
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// admit refuses a package that is not the one that l pins.
func admit(l bundle.Locked, got *bundle.Locked) error {
	got.Source = l.Source
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(l.Files)), slices.Sorted(maps.Keys(got.Files))) {
		if got.Files[name] != l.Files[name] {
			return source.Errorf(source.Pos{}, "the plugin %s is refused: its %s has the SHA-256 %s, and %s records %s",
				l.Name, name, cmp.Or(got.Files[name], "of no file"), bundle.LockFile, cmp.Or(l.Files[name], "none")).
				WithHint("if the change is yours, or comes from another Go toolchain, accept it with `muster plugin install " + l.Source + "`")
		}
	}
	return nil
}

// install runs nothing of the package until admit has passed it, and changes nothing unless all is well.
func (p Project) install(
	ctx context.Context, o origin, platforms []execstream.Platform, admit func(*bundle.Locked) error,
) (Installed, error) {
	if _, err := bundle.ReadLock(p.Dir); err != nil {
		return Installed{}, err
	}
	staging, err := newStaging(p.Dir, ".muster-install-")
	if err != nil {
		return Installed{}, err
	}
	defer os.RemoveAll(staging)
	dir := filepath.Join(staging, "package")
	var got Installed
	got.Commit, err = o.fetch(ctx, platforms, filepath.Join(staging, "source"), dir, p.Progress)
	if err != nil {
		return Installed{}, err
	}
	file, err := source.Read(filepath.Join(dir, bundle.ManifestFile))
	if err != nil {
		return Installed{}, fmt.Errorf("%s is not a plugin: it has no %s", o.path, bundle.ManifestFile)
	}
	file.Path = bundle.ManifestFile
	got.Manifest, err = bundle.ParseManifest(file)
	if err != nil {
		return Installed{}, err
	}
	got.Name, got.Version = got.Manifest.FullName(), got.Manifest.Version
	got.Files, err = measure(dir)
	if err == nil {
		err = admit(&got.Locked)
	}
	if err == nil {
		step := p.Progress.Begin("Asking %s what it offers", got.Name)
		got.Description, err = describe(ctx, got, dir)
		step.End()
	}
	if err != nil {
		return Installed{}, err
	}
	return got, p.commit(got.Locked, staging, dir)
}

// describe starts the package in dir, and stores its description there.
func describe(ctx context.Context, got Installed, dir string) (description action.Description, err error) {
	if got.Files[bundle.BinaryFile(bundle.ThisPlatform())] == "" {
		return description, source.Errorf(source.Pos{}, "the plugin %s has no binary for this machine, which is %s",
			got.Name, bundle.ThisPlatform()).
			WithHint("install it from its source, or from an archive packed with --platform " +
				bundle.ThisPlatform().String())
	}
	description, err = pluginhost.Describe(ctx, got.Manifest,
		filepath.Join(dir, bundle.BinaryFile(bundle.ThisPlatform())))
	if err != nil {
		return description, err
	}
	if description.Name != got.Name {
		return description, fmt.Errorf(
			"the manifest is for %s, but the plugin calls itself %q; give sdk.Serve the same name", got.Name,
			description.Name)
	}
	if err := errors.Join(SchemaFaults(description)...); err != nil {
		return description, err
	}
	data, err := description.MarshalBinary()
	if err != nil {
		return description, err
	}
	return description, os.WriteFile(filepath.Join(dir, bundle.DescriptionFile), data, 0o644)
}

// commit moves the package in dir into place. Installs in one project take turns at it.
func (p Project) commit(locked bundle.Locked, staging, dir string) error {
	parent := filepath.Join(p.Dir, bundle.InstallDir)
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return err
	}
	turn, err := os.Create(filepath.Join(parent, ".gitignore"))
	if err != nil {
		return err
	}
	defer turn.Close()
	if err := syscall.Flock(int(turn.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := turn.WriteString("*\n"); err != nil {
		return err
	}
	l, err := bundle.ReadLock(p.Dir)
	if err != nil {
		return err
	}
	target := filepath.Join(parent, locked.Name)
	if err := os.Rename(target, filepath.Join(staging, "replaced")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(dir, target); err != nil {
		return err
	}
	l.Put(locked)
	return l.Write(p.Dir, staging)
}
