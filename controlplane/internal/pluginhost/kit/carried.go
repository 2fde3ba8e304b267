package kit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/musterfleet/muster"
	"github.com/musterfleet/muster/controlplane/internal/lang/source"
	"github.com/musterfleet/muster/controlplane/internal/release"
)

// SDKDir is where a plugin's module holds its copy of the SDK.
const SDKDir = "muster-sdk"

// copyNotice tells a reader of the copy what it is, and tells muster that the directory is its own to replace.
const (
	copyNoticeFile = "README.md"
	copyNoticeHead = "# muster's plugin SDK\n"
	copyNotice     = copyNoticeHead + "\nThis is a copy from muster " + release.Version + ". " +
		"Commit it, and do not edit it: `muster plugin sdk` replaces the whole directory.\n"
)

// carried returns the source that this binary holds, without its tests.
func carried() map[string][]byte {
	files := map[string][]byte{}
	// Reading what is compiled in cannot fail.
	_ = fs.WalkDir(muster.Source, ".", func(name string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() && !strings.HasSuffix(name, "_test.go") {
			files[name], _ = muster.Source.ReadFile(name)
		}
		return nil
	})
	return files
}

// writeCopy puts the SDK in the module in dir. An earlier copy stays until the new one is whole.
func writeCopy(dir string) error {
	target := filepath.Join(dir, SDKDir)
	if err := checkReplaceable(target); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(dir, "."+SDKDir+"-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	files := carried()
	files[copyNoticeFile] = []byte(copyNotice)
	// An author's own rules for git must neither drop a package, such as one called cache, nor alter a digest.
	files[".gitignore"] = []byte("!*\n")
	files[".gitattributes"] = []byte("* -text linguist-vendored\n")
	fresh := filepath.Join(staging, "new")
	if err := writeFiles(fresh, files); err != nil {
		return err
	}
	if err := os.Rename(target, filepath.Join(staging, "old")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(fresh, target)
}

func checkReplaceable(target string) error {
	if _, err := os.Lstat(target); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	notice, _ := os.ReadFile(filepath.Join(target, copyNoticeFile)) // Without one, it is refused.
	if !strings.HasPrefix(string(notice), copyNoticeHead) {
		return source.Errorf(source.Pos{}, "%s is not a copy of the SDK that muster wrote", target).
			WithHint("move it away, and try again")
	}
	return nil
}

// MissingSDK explains a module in dir whose go.mod leads to no SDK on this machine. For any other it returns nil.
func MissingSDK(dir string) error {
	module, err := readGoMod(dir)
	if err != nil {
		return nil // The go command has more to say of that.
	}
	for _, replace := range module.Replace {
		place := replace.New.Path
		if replace.Old.Path != musterModule || !modfile.IsDirectoryPath(place) {
			continue
		}
		if !filepath.IsAbs(place) {
			place = filepath.Join(dir, place)
		}
		if _, err := os.Stat(filepath.Join(place, "go.mod")); err != nil {
			return source.Errorf(source.Pos{}, "the plugin's go.mod takes the SDK from %s, where there is none",
				replace.New.Path).
				WithHint(fmt.Sprintf("run `muster plugin sdk` in the plugin's directory, and commit %s/", SDKDir))
		}
	}
	return nil
}
