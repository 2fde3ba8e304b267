package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/musterfleet/muster/executor/modules/internal/fsattr"
	"github.com/musterfleet/muster/proto/module"
	"github.com/musterfleet/muster/proto/value"
)

type tempfileArgs struct {
	State  fsattr.State `arg:"state" default:"file" choices:"file,directory" doc:"What to make."`
	Path   string       `arg:"path,path" doc:"The directory to make it in. The default is TMPDIR, or /tmp."`
	Prefix string       `arg:"prefix" default:"ansible." doc:"How its name starts."`
	Suffix string       `arg:"suffix" doc:"How its name ends."`
}

// Tempfile returns the tempfile module.
func Tempfile() module.Module {
	return module.New("tempfile", planTempfile).Documented(module.Doc{
		Summary: "Make a private file or directory with a new name. Removing it is up to the playbook.",
		Examples: `- tempfile: {state: directory, suffix: .build}
  register: scratch
- file: {path: "{{ scratch.path }}", state: absent}
`,
		Returns: attributeReturns(module.Return{Name: "path", Type: value.TypeText, Doc: "What was made."}),
	})
}

func planTempfile(ctx context.Context, node *module.Node, args tempfileArgs) (module.Plan, error) {
	if strings.Contains(args.Prefix+args.Suffix, "/") {
		return module.Plan{}, errors.New("prefix and suffix cannot hold a /; name the directory in path")
	}
	dir, err := filepath.Abs(cmp.Or(args.Path, tempDirectory(node)))
	if err != nil {
		return module.Plan{}, err
	}
	path := inside(dir, args.Prefix+strings.ToLower(rand.Text()[:8])+args.Suffix)
	plan := module.Change("create a temporary %s in %s", args.State, dir).
		Unpredictable().
		By(func(context.Context) error {
			if args.State == fsattr.Directory {
				return os.Mkdir(path, 0o700)
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return err
			}
			return file.Close()
		}).
		Reporting(func(bool) (*value.Map, error) {
			// A prediction has the path too, so that the tasks that use it can be predicted.
			return fsattr.Describe(ctx, node, path, value.NewMap(8).Set("path", value.Text(path))), nil
		})
	return plan, requireParent(plan, path,
		func(string) error { return failure("[Errno 2] No such file or directory: '%s'", path) })
}

func tempDirectory(node *module.Node) string {
	for _, name := range []string{"TMPDIR", "TEMP", "TMP"} {
		if dir, _ := node.LookupEnv(name); dir != "" && module.Exists(dir) {
			return dir
		}
	}
	return "/tmp"
}
