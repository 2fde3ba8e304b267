package bundle

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/proto/action"
	"github.com/musterfleet/muster/proto/execstream"
)

const (
	// InstallDir is under a project, and holds a directory for each plugin.
	InstallDir = ".muster/plugins"
	// DescriptionFile holds the plugin's answer to Describe, from when it was installed.
	DescriptionFile = "description.binpb"
)

// Installation is a locked plugin in a project.
type Installation struct {
	Project string
	Locked
}

// Path locates a file of the package.
func (in Installation) Path(name string) string {
	return filepath.Join(in.Project, InstallDir, in.Name, name)
}

func (in Installation) errorWithRepairHint(format string, args ...any) error {
	return source.Errorf(source.Pos{}, format, args...).WithHint("run `muster plugin install` in " + in.Project)
}

// verify measures one file of the package, and refuses it if the lock says otherwise.
func (in Installation) verify(name string) (execstream.Binary, error) {
	file, err := execstream.ReadBinary(in.Path(name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return file, in.errorWithRepairHint("the plugin %s is in %s, but %s is not installed", in.Name, LockFile,
			in.Path(name))
	case err != nil:
		return file, err
	case hex.EncodeToString(file.SHA256) != in.Files[name]:
		return file, in.errorWithRepairHint("the plugin %s is refused: %s has the SHA-256 %x, and %s records %s",
			in.Name, file.Path,
			file.SHA256, LockFile, in.Files[name])
	}
	return file, nil
}

// Binary verifies the one for a platform.
func (in Installation) Binary(platform execstream.Platform) (execstream.Binary, error) {
	if in.Files[BinaryFile(platform)] == "" {
		return execstream.Binary{}, source.Errorf(source.Pos{}, "the plugin %s has no binary for %s, only for %s",
			in.Name, platform, strings.Join(in.Platforms(), ", ")).
			WithHint(fmt.Sprintf("run `muster plugin install --platform %s %s` in %s, or install an archive that has one", platform, in.Source, in.Project))
	}
	return in.verify(BinaryFile(platform))
}

// Load verifies all that this machine will use, so that a run stops before its first task.
func (in Installation) Load() (*Manifest, action.Description, error) {
	var description action.Description
	for _, name := range slices.Sorted(maps.Keys(in.Files)) {
		if !strings.HasPrefix(name, BinaryDir) {
			if _, err := in.verify(name); err != nil {
				return nil, description, err
			}
		}
	}
	if _, err := in.Binary(ThisPlatform()); err != nil {
		return nil, description, err
	}
	manifest, err := ReadManifest(in.Path(""))
	if err != nil {
		return nil, description, err
	}
	data, err := source.ReadBytes(in.Path(DescriptionFile))
	if err != nil || description.UnmarshalBinary(data) != nil || description.Name != in.Name {
		return nil, description, in.errorWithRepairHint("the installation of the plugin %s is damaged", in.Name)
	}
	return manifest, description, nil
}
