package install

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/gocmd"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/kit"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/progress"
	"github.com/musterfleet/muster/proto/execstream"
)

// assemble lays out in out the package of the plugin in dir. Go code is
// built for each platform. Anything else brings its binaries in bin/.
func assemble(
	ctx context.Context, dir string, platforms []execstream.Platform, out string, display *progress.Display,
) (err error) {
	isGo := holdsGoCode(dir)
	names, _ := fs.Glob(os.DirFS(dir), "*") // The patterns are sound.
	nested, _ := fs.Glob(os.DirFS(dir), "*/*")
	for _, name := range append(names, nested...) {
		switch {
		case isGo && strings.HasPrefix(name, bundle.BinaryDir):
		case bundle.IsPackageFile(name):
			if err := copyInto(out, name, filepath.Join(dir, name)); err != nil {
				return err
			}
		case strings.HasPrefix(name, bundle.ResourceDir) && !strings.HasPrefix(filepath.Base(name), "."):
			return source.Errorf(source.Pos{}, "%s cannot be shipped as a custom resource", filepath.Join(dir, name)).
				WithHint("call it NAME.yml; " + bundle.WordRule)
		}
	}
	for _, platform := range platforms {
		target := filepath.Join(out, bundle.BinaryFile(platform))
		if isGo {
			err = goBuild(ctx, dir, platform, target, display)
		} else if _, err = os.Stat(target); err != nil {
			err = fmt.Errorf("%s has neither Go code to build nor a %s", dir, bundle.BinaryFile(platform))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func holdsGoCode(dir string) bool {
	files, _ := fs.Glob(os.DirFS(dir), "*.go") // The pattern is sound.
	return len(files) > 0
}

// goBuild leaves out paths and revisions, so that one toolchain always gives one digest.
func goBuild(
	ctx context.Context, dir string, platform execstream.Platform, target string, display *progress.Display,
) error {
	name := dir
	if manifest, err := bundle.ReadManifest(dir); err == nil {
		name = manifest.FullName()
	}
	step := display.Begin("Building %s for %s", name, platform)
	defer step.End()
	environment := []string{"CGO_ENABLED=0", "GOOS=" + platform.OS, "GOARCH=" + platform.Arch}
	err := gocmd.Run(ctx, step, dir, environment, "build", "-v", "-trimpath", "-buildvcs=false", "-tags=grpcnotrace",
		"-ldflags=-s", "-o", target, ".")
	if err != nil {
		return cmp.Or(kit.MissingSDK(dir), fmt.Errorf("the plugin does not build for %s: %w", platform, err))
	}
	return nil
}

func copyInto(out, name, from string) error {
	if info, err := os.Stat(from); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", from)
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return writePackageFile(out, name, file)
}

// writePackageFile makes one new file, whose name has passed IsPackageFile.
func writePackageFile(out, name string, content io.Reader) error {
	path := filepath.Join(out, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, packageMode(name))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func packageMode(name string) fs.FileMode {
	if strings.HasPrefix(name, bundle.BinaryDir) {
		return 0o755
	}
	return 0o644
}

// measure gives the SHA-256 of each file of the package in dir.
func measure(dir string) (map[string]string, error) {
	digests := map[string]string{}
	return digests, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !bundle.IsPackageFile(name) {
			return err
		}
		file, err := execstream.ReadBinary(filepath.Join(dir, name))
		digests[name] = hex.EncodeToString(file.SHA256)
		return err
	})
}
