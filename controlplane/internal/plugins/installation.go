package plugins

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/musterfleet/muster/controlplane/internal/source"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/link"
)

const (
	// installDir is under a project, and holds a directory for each plugin.
	installDir = ".muster/plugins"
	// descriptionFile holds the plugin's answer to Describe, from when it was installed.
	descriptionFile = "description.binpb"
)

// installation is a locked plugin in a project.
type installation struct {
	project string
	Locked
}

func (in installation) path(name string) string {
	return filepath.Join(in.project, installDir, in.Name, name)
}

func (in installation) mend(format string, args ...any) error {
	return source.Errorf(source.Pos{}, format, args...).WithHint("run `muster plugin install` in " + in.project)
}

// verify measures one file of the package, and refuses it if the lock says otherwise.
func (in installation) verify(name string) (link.Binary, error) {
	file, err := link.ReadBinary(in.path(name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return file, in.mend("the plugin %s is in %s, but %s is not installed", in.Name, LockFile, in.path(name))
	case err != nil:
		return file, err
	case hex.EncodeToString(file.SHA256) != in.Files[name]:
		return file, in.mend("the plugin %s is refused: %s has the SHA-256 %x, and %s records %s", in.Name, file.Path, file.SHA256, LockFile, in.Files[name])
	}
	return file, nil
}

func (in installation) binary(platform link.Platform) (link.Binary, error) {
	if in.Files[binaryFile(platform)] == "" {
		return link.Binary{}, source.Errorf(source.Pos{}, "the plugin %s has no binary for %s, only for %s", in.Name, platform, strings.Join(in.Platforms(), ", ")).
			WithHint(fmt.Sprintf("run `muster plugin install --platform %s %s` in %s, or install an archive that has one", platform, in.Source, in.project))
	}
	return in.verify(binaryFile(platform))
}

// load verifies all that this machine will use, so that a run stops before its first task.
func (in installation) load() (*Manifest, action.Description, error) {
	var description action.Description
	for _, name := range slices.Sorted(maps.Keys(in.Files)) {
		if !strings.HasPrefix(name, binaryDir) {
			if _, err := in.verify(name); err != nil {
				return nil, description, err
			}
		}
	}
	if _, err := in.binary(thisPlatform()); err != nil {
		return nil, description, err
	}
	manifest, err := readManifest(in.path(""))
	if err != nil {
		return nil, description, err
	}
	data, err := source.ReadBytes(in.path(descriptionFile))
	if err != nil || description.UnmarshalBinary(data) != nil || description.Name != in.Name {
		return nil, description, in.mend("the installation of the plugin %s is damaged", in.Name)
	}
	return manifest, description, nil
}

// program must follow load, whose measurement of the binary holds until the file changes.
func (in installation) program(manifest *Manifest) program {
	path := in.path(binaryFile(thisPlatform()))
	var mu sync.Mutex
	measured, _ := os.Stat(path) // Without it, each start measures again.
	return program{plugin: in.Name, argv: []string{path}, environment: manifest.Environment, verify: func() error {
		mu.Lock()
		defer mu.Unlock()
		now, err := os.Stat(path)
		if err == nil && measured != nil && os.SameFile(measured, now) && now.ModTime().Equal(measured.ModTime()) && now.Size() == measured.Size() {
			measured = nil // A restart is rare, and follows a fault.
			return nil
		}
		_, err = in.binary(thisPlatform())
		return err
	}}
}
