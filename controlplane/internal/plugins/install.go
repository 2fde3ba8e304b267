package plugins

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

	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/link"
	"github.com/musterfleet/muster/proto/mask"
)

// Project is a directory of playbooks, with the plugins that they use.
type Project struct{ Dir string }

// Installed is a locked plugin, as it is found on this machine.
type Installed struct {
	Locked
	Manifest    *Manifest
	Description action.Description
	// Err says why it cannot be used. If it is set, only Locked is.
	Err error
}

// List verifies each plugin in the lock file.
func (p Project) List() (all []Installed, _ error) {
	l, err := readLock(p.Dir)
	for _, locked := range l.Plugins {
		installed := Installed{Locked: locked}
		installed.Manifest, installed.Description, installed.Err = installation{p.Dir, locked}.load()
		all = append(all, installed)
	}
	return all, err
}

// Install installs from a directory, an archive or a git URL, and pins what it
// got in the lock file. Source code is built for this machine and for platforms.
func (p Project) Install(ctx context.Context, from string, platforms []link.Platform) (Installed, error) {
	o := parseOrigin(".", from)
	recorded, err := o.recorded(p.Dir)
	if err != nil {
		return Installed{}, err
	}
	if !slices.Contains(platforms, thisPlatform()) {
		platforms = append(slices.Clip(platforms), thisPlatform())
	}
	return p.install(ctx, o, platforms, func(got *Locked) error {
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
		if digests, _ := measure(installation{p.Dir, want.Locked}.path("")); want.Err == nil && maps.Equal(digests, want.Files) {
			continue
		}
		o := parseOrigin(p.Dir, want.Source)
		o.revision = cmp.Or(want.Commit, o.revision)
		platforms, _ := ParsePlatforms(want.Platforms()) // The lock file has been checked.
		if all[i], err = p.install(ctx, o, platforms, want.admit); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// admit refuses a package that is not the one that l pins.
func (l Locked) admit(got *Locked) error {
	got.Source = l.Source
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(l.Files)), slices.Sorted(maps.Keys(got.Files))) {
		if got.Files[name] != l.Files[name] {
			return source.Errorf(source.Pos{}, "the plugin %s is refused: its %s has the SHA-256 %s, and %s records %s",
				l.Name, name, cmp.Or(got.Files[name], "of no file"), LockFile, cmp.Or(l.Files[name], "none")).
				WithHint("if the change is yours, or comes from another Go toolchain, accept it with `muster plugin install " + l.Source + "`")
		}
	}
	return nil
}

// install runs nothing of the package until admit has passed it, and changes nothing unless all is well.
func (p Project) install(ctx context.Context, o origin, platforms []link.Platform, admit func(*Locked) error) (Installed, error) {
	if _, err := readLock(p.Dir); err != nil {
		return Installed{}, err
	}
	staging, err := newStaging(p.Dir, ".muster-install-")
	if err != nil {
		return Installed{}, err
	}
	defer os.RemoveAll(staging)
	dir := filepath.Join(staging, "package")
	var got Installed
	if got.Commit, err = o.fetch(ctx, platforms, filepath.Join(staging, "source"), dir); err != nil {
		return Installed{}, err
	}
	file, err := source.Read(filepath.Join(dir, ManifestFile))
	if err != nil {
		return Installed{}, fmt.Errorf("%s is not a plugin: it has no %s", o.path, ManifestFile)
	}
	file.Path = ManifestFile
	if got.Manifest, err = parseManifest(file); err != nil {
		return Installed{}, err
	}
	got.Name, got.Version = got.Manifest.FullName(), got.Manifest.Version
	if got.Files, err = measure(dir); err == nil {
		err = admit(&got.Locked)
	}
	if err == nil {
		got.Description, err = describe(ctx, got, dir)
	}
	if err != nil {
		return Installed{}, err
	}
	return got, p.commit(got.Locked, staging, dir)
}

// describe starts the package in dir, and stores its description there.
func describe(ctx context.Context, got Installed, dir string) (description action.Description, err error) {
	if got.Files[binaryFile(thisPlatform())] == "" {
		return description, source.Errorf(source.Pos{}, "the plugin %s has no binary for this machine, which is %s", got.Name, thisPlatform()).
			WithHint("install it from its source, or from an archive packed with --platform " + thisPlatform().String())
	}
	processes := newProcesses(Config{Secrets: mask.NewSet()})
	defer processes.close()
	ctx, cancel := context.WithTimeout(ctx, 2*startTime)
	defer cancel()
	program := program{plugin: got.Name, argv: []string{filepath.Join(dir, binaryFile(thisPlatform()))}, environment: got.Manifest.Environment}
	err = processes.use(ctx, program, func(on *process) (err error) {
		description, err = on.client.Describe(ctx)
		return err
	})
	if fault, ok := errors.AsType[*action.Fault](err); ok {
		return description, fmt.Errorf("the plugin %s %s", got.Name, fault.What)
	} else if err != nil {
		return description, err
	}
	if description.Name != got.Name {
		return description, fmt.Errorf("the manifest is for %s, but the plugin calls itself %q; give sdk.Serve the same name", got.Name, description.Name)
	}
	if err := errors.Join(schemaFaults(description)...); err != nil {
		return description, err
	}
	data, err := description.MarshalBinary()
	if err != nil {
		return description, err
	}
	return description, os.WriteFile(filepath.Join(dir, descriptionFile), data, 0o644)
}

// commit moves the package in dir into place. Installs in one project take turns at it.
func (p Project) commit(locked Locked, staging, dir string) error {
	plugins := filepath.Join(p.Dir, installDir)
	if err := os.MkdirAll(plugins, 0o777); err != nil {
		return err
	}
	turn, err := os.Create(filepath.Join(plugins, ".gitignore"))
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
	l, err := readLock(p.Dir)
	if err != nil {
		return err
	}
	target := filepath.Join(plugins, locked.Name)
	if err := os.Rename(target, filepath.Join(staging, "replaced")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(dir, target); err != nil {
		return err
	}
	l.put(locked)
	return l.write(p.Dir, staging)
}
