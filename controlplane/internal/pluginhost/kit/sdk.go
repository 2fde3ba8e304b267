package kit

import (
	"context"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/musterfleet/muster"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/bundle"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/gocmd"
	"github.com/musterfleet/muster/controlplane/internal/pluginhost/progress"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

const musterModule = "github.com/musterfleet/muster"

// UpdateSDK moves the plugin in dir to the SDK that this binary carries.
func UpdateSDK(ctx context.Context, dir string, display *progress.Display) error {
	// The manifest is not parsed, since its range of versions may be what the author is about to change.
	if _, err := os.Stat(filepath.Join(dir, bundle.ManifestFile)); err != nil {
		return source.Errorf(source.Pos{}, "%s is not a plugin: it has no %s", dir, bundle.ManifestFile).
			WithHint("`muster plugin new NAMESPACE.NAME` makes one")
	}
	chosen, err := chooseSDK("")
	if err != nil {
		return err
	}
	return chosen.adopt(ctx, dir, display)
}

// sdk is a tree of muster's source that a plugin can be built with.
type sdk struct {
	// checkout is an absolute path, or empty for what this binary carries.
	checkout  string
	goVersion string
	sums      string
}

func chooseSDK(checkout string) (chosen sdk, err error) {
	var tree fs.FS = muster.Source
	if checkout != "" {
		chosen.checkout, err = filepath.Abs(checkout)
		if err != nil {
			return sdk{}, err
		}
		tree = os.DirFS(chosen.checkout)
	}
	goMod, modErr := fs.ReadFile(tree, "go.mod")
	sums, sumErr := fs.ReadFile(tree, "go.sum")
	module, parseErr := modfile.ParseLax("go.mod", goMod, nil)
	if errors.Join(modErr, sumErr, parseErr) != nil || modfile.ModulePath(goMod) != musterModule || module.Go == nil {
		return sdk{}, fmt.Errorf("%s is not a checkout of muster; give --sdk the directory that holds its go.mod",
			chosen.checkout)
	}
	chosen.goVersion = module.Go.Version
	chosen.sums = string(sums)
	return chosen, nil
}

// adopt has the module in dir use s, and fetches what that depends on.
func (s sdk) adopt(ctx context.Context, dir string, display *progress.Display) error {
	if err := s.attach(dir); err != nil {
		return err
	}
	step := display.Begin("Fetching the SDK's dependencies")
	defer step.End()
	// The module may be tested on either system, and each has dependencies of its own.
	for _, system := range []string{"linux", "darwin"} {
		// Unlike `go mod tidy`, this fetches nothing for the tests of dependencies.
		environment := []string{"GOWORK=off", "GOOS=" + system, "GOARCH=arm64"}
		err := gocmd.Run(ctx, step, dir, environment, "list", "-mod=mod", "-deps", "-test", "./...")
		if err != nil {
			return source.Errorf(source.Pos{}, "%s is written, but its dependencies were not fetched: %s", dir, err).
				WithHint("mend that, then run `muster plugin sdk " + dir + "`")
		}
	}
	return nil
}

// attach keeps all that the author has put in go.mod and go.sum.
func (s sdk) attach(dir string) error {
	module, err := readGoMod(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return source.Errorf(source.Pos{}, "%s has no go.mod", dir).
			WithHint("the SDK is for Go modules; `muster plugin proto` writes the schemas for other languages")
	} else if err != nil {
		return err
	}
	ownSums, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	goMod, err := s.rewrite(module)
	if err != nil {
		return err
	}
	if s.checkout == "" {
		if err := writeCopy(dir); err != nil {
			return err
		}
	}
	return writeFiles(dir, map[string][]byte{"go.mod": goMod, "go.sum": mergeLines(string(ownSums), s.sums)})
}

func (s sdk) rewrite(module *modfile.File) ([]byte, error) {
	if module.Go == nil || version.Compare("go"+module.Go.Version, "go"+s.goVersion) < 0 {
		if err := module.AddGoStmt(s.goVersion); err != nil {
			return nil, err
		}
	}
	if err := module.AddRequire(musterModule, "v"+release.Version); err != nil {
		return nil, err
	}
	place := s.checkout
	if place == "" {
		place = "./" + SDKDir
	}
	if err := module.AddReplace(musterModule, "", place, ""); err != nil {
		return nil, err
	}
	module.Cleanup()
	return module.Format()
}

func readGoMod(dir string) (*modfile.File, error) {
	path := filepath.Join(dir, "go.mod")
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return modfile.Parse(path, text, nil)
}

func mergeLines(ours, theirs string) []byte {
	lines := strings.FieldsFunc(ours+"\n"+theirs, func(r rune) bool { return r == '\n' || r == '\r' })
	slices.Sort(lines)
	return []byte(strings.Join(slices.Compact(lines), "\n") + "\n")
}
